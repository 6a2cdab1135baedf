---
features:
  - |
    A snapshot, now of version 2, has each server with its flavor, host,
    allocations, group, zone and state. Version 1 still opens.
  - |
    ``rp-weigher snapshot --from-database --config-file nova.conf`` also saves
    what no API shows: NUMA usage, PCI pools, hosts' stats and capabilities, and
    each server's pinning, devices and ports. It reads every cell, and names one
    that is down.
  - |
    ``rp-weigher snapshot --history DAYS`` also saves the servers that were
    deleted in that time.
  - |
    A cloud described in YAML may have ``servers`` and ``server_groups``, with
    ``version: 2``. Its flavors may have ``ephemeral_gb`` and ``swap_mb``.
  - |
    ``simulate --save-profile`` counts a snapshot's servers, where it used to
    estimate them.
upgrade:
  - |
    A snapshot now names servers and their projects. Use ``--anonymize`` before
    you share one. Earlier releases of rp-weigher cannot read version 2.
fixes:
  - |
    ``snapshot --anonymize`` replaces hosts' names inside extra specs, aggregate
    metadata and traits, and keeps which hosts share a rack.
  - |
    A snapshot that finds no providers or no hosts fails, and leaves the old
    file as it was. Ctrl-C no longer waits for Placement to answer.
