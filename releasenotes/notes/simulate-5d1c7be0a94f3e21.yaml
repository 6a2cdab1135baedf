---
features:
  - |
    ``rp-weigher simulate`` replays a flavor mix or a CSV trace on a snapshot
    or a described cloud, compares scheduler settings with stock Nova, and can
    write an HTML report. Try ``--example gpu-cloud`` or ``--example nfv``.
