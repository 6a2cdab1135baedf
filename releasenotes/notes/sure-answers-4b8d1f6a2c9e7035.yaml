---
features:
  - |
    ``check`` finds flavors that no host could boot, aggregate keys that nothing
    reads, use above capacity, PCI aliases that Nova refuses or that miss their
    devices, and devices that are not in Placement.
  - |
    ``plan room-for --server ID`` makes room for a failed boot, and ``explain``
    says when a request could never fit.
  - |
    ``simulate`` opens with whether to turn the plugin on, and the page of
    ``capacity --report`` with what needs a decision.
upgrade:
  - |
    With the default table, ``explain`` and ``simulate`` print their verdict on
    standard output. A script that reads the rows should use another ``-f``.
  - |
    ``capacity --forecast`` gives no date for growth that fails a backward test,
    for a history with no deletions, or further ahead than the history is long.
    For a later date, take a snapshot with a longer ``--history``.
fixes:
  - |
    ``check`` and ``plan`` no longer advise ``nova-manage placement audit
    --delete``, which also deletes the allocation of a server that is moving.
