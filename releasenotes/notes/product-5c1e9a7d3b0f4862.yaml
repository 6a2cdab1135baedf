---
features:
  - |
    One line in nova.conf makes Nova's scheduler rank hosts on any resource
    class, preferred and avoided traits, pressure, measured CPU load and NUMA
    locality. It then picks the best devices on the winning host, and logs why.
    Shadow mode shows its choices while Nova goes on choosing.
  - |
    On a cloud with GPUs or other scarce devices, it learns the demand, strands
    as few devices as it can, and keeps room on the hosts that some requests
    cannot do without. The strategies ``spread``, ``balance``, ``pack`` and
    ``defragment`` can be set for the cloud or for an aggregate.
  - |
    Flavors can require or prefer that devices share a NUMA node or a PCIe
    switch, and that a group's servers are together or apart by rack. These
    rules also hold when requests overlap.
  - |
    Each scheduler worker remembers the cloud, and reads again only what has
    changed. After a fault, a request with no hard rule goes to stock Nova.
  - |
    ``rp-weigher explain`` says why a server went where it did or was refused.
    ``check`` finds mistakes in the configuration, flavors and aggregates.
    ``capacity`` counts how many more servers fit, forecasts when none will, and
    writes a review page. ``simulate`` compares settings with stock Nova on your
    own workload. ``snapshot`` saves a cloud for all of them.
  - |
    ``rp-weigher plan`` finds the migrations that empty, evacuate, service,
    relieve, balance or consolidate hosts, or make room for a flavor. ``apply``
    carries out a saved plan, and can be stopped and resumed. A systemd timer
    relieves hot hosts unattended.
  - |
    The pressure agent publishes each host's pressure and CPU load as traits,
    from the host's own counters or from Prometheus. A Cyborg driver offers the
    devices behind one PCIe switch as a group.
