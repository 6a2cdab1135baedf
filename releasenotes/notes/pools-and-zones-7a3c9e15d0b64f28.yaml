---
features:
  - |
    ``--add`` can put new hosts on one of the cloud's storage pools, and long
    commands show their progress on a terminal.
upgrade:
  - |
    A described host gives no server more than its total of a class, whatever its
    ratio. Enlarge a host whose described servers no longer fit.
  - |
    ``capacity --mix`` may count more sets, since it also boots the largest
    servers first. It is ``Exact`` only if no order could fit more.
fixes:
  - |
    ``capacity``, ``explain`` and ``plan`` agree on clouds with zones and shared
    storage, and a Ceph pool that every host reports counts once.
  - |
    A boot or a move that names its host can take its disk from a sharing
    provider. Stock Nova refuses it.
