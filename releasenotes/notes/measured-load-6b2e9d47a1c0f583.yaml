---
features:
  - |
    The pressure agent gives each host one of the traits ``CUSTOM_LOAD_CPU_0``
    to ``CUSTOM_LOAD_CPU_100``, and the new rule ``load`` prefers the cooler
    hosts. ``resource_provider_load_target`` says how busy a host may be.
upgrade:
  - |
    An upgraded pressure agent publishes load at once, and the scheduler then
    ranks by it. To keep it from that, set ``[pressure] publish_load = false``.
    Give the agent ``[compute] cpu_shared_set`` for hosts that also have
    dedicated CPUs, or they get no load trait.
fixes:
  - |
    The agent no longer raises ``CUSTOM_PRESSURE_DISK`` on a host whose disks
    are idle, as it did where guests use io_uring.
