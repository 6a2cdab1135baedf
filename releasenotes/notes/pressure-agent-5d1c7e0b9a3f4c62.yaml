---
features:
  - |
    ``rp-weigher-pressure-agent`` sets ``CUSTOM_PRESSURE_CPU``, ``_MEMORY``,
    ``_DISK`` and ``_NETWORK`` on struggling hosts, and clears them on
    recovery. It reads the kernel's pressure stall information on each compute
    node, or asks Prometheus or Aetos for the whole fleet.
  - |
    ``etc/cpu-tiers`` has provider configuration and flavors for four ways to
    sell gold, silver and bronze CPU.
