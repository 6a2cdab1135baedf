---
features:
  - |
    ``rp-weigher check`` and ``rp-weigher explain``, with ``--query`` too, take
    ``--cloud FILE``: a snapshot, or a cloud described in YAML. ``--snapshot``
    still works.
  - |
    The manual lists the public interface, which later releases keep.
upgrade:
  - |
    A new report or profile follows the umask, and no longer has mode 0600.
  - |
    Snapshots and profiles must be UTF-8, as rp-weigher writes them. Convert a
    copy that was saved as UTF-16.
fixes:
  - |
    A file that rp-weigher replaces keeps its mode and, where permitted, its
    owner and group. ``simulate --save-profile`` used to leave a profile that
    nova-scheduler could not read.
  - |
    Aggregate metadata, extra specs and Prometheus labels named ``links`` are
    no longer dropped.
