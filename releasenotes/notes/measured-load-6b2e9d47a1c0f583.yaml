---
features:
  - |
    The pressure agent gives each host one of the traits ``CUSTOM_LOAD_CPU_0``
    to ``CUSTOM_LOAD_CPU_100``, and the new rule ``load`` prefers the cooler
    hosts. ``resource_provider_load_target`` says how busy a host may be.
  - |
    Every plan counts the load that it moves. ``--load-from`` reads each
    server's use from Prometheus, and ``rp-weigher apply relieve`` cools hot
    hosts from a timer. ``simulate --load`` replays servers' use of CPUs.
upgrade:
  - |
    ``plan relieve`` no longer empties a host under pressure. It takes the host
    down to the load target, or moves a fifth of its vCPUs, and exits with 0 at
    ``--max-moves``. Use ``plan empty`` to move every server.
  - |
    ``plan relieve`` and ``plan balance`` leave a server that was migrated in
    the last 24 hours. ``--min-stay 0`` lets it move.
  - |
    An upgraded pressure agent publishes load at once, and the scheduler then
    ranks by it. To keep it from that, set ``[pressure] publish_load = false``.
    Give the agent ``[compute] cpu_shared_set`` for hosts that also have
    dedicated CPUs, or they get no load trait.
fixes:
  - |
    The agent no longer raises ``CUSTOM_PRESSURE_DISK`` on a host whose disks
    are idle, as it did where guests use io_uring.
