---
features:
  - |
    Version 3 of a cloud's description has huge pages, threads, VFs and
    physical networks, reserved amounts, disabled and dead hosts, metrics,
    racks and shared storage. A workload's requests can name a zone.
  - |
    ``check`` finds Nova's scheduling options in the wrong section, filters that
    a flavor or a server group needs, running servers that break a hard rule,
    and allocations that belong to no server. On a live cloud it now lists the
    servers.
  - |
    ``capacity --boot-from-volume`` counts servers that need no root disk.
  - |
    Every tool names, in the row itself, what the copy of the cloud lacks that
    could change its answer, and says nothing of the rest. ``capacity`` gains the
    column ``Unknown``, and ``simulate`` a row of that name.
upgrade:
  - |
    Snapshots are now version 3, which earlier releases do not read. It adds
    migrations, allocations of no server, and what limits a server's moves.
  - |
    An answer is no longer given as sure if a filter, weigher or prefilter from
    another package could change it. Give such a class a ``facts`` attribute.
  - |
    With ``capacity --without``, every Prometheus gauge has one more label,
    ``lost``.
fixes:
  - |
    ``plan`` and ``capacity --without`` no longer fail on a pinned server that
    was read with ``--from-database``.
  - |
    A plan's targets are ranked by the scheduler's weighers. Whether a server
    moves live follows from what is stored with it, and not from today's
    aliases.
  - |
    ``plan empty`` no longer calls a host empty while it has allocations. A plan
    keeps a server that is held to the default zone in that zone.
  - |
    ``capacity --without`` no longer counts on evacuating a server that is
    paused or suspended, or has a vTPM. ``Unusable`` leaves out hosts with no PCI
    device, for a flavor that needs one.
  - |
    A count is not exact, and a move is unchecked, if a filter is not installed.
    A move is also unchecked for unknown hints or image traits, and on routed
    networks. A plan says when a live migration unplugs an SR-IOV NIC.
  - |
    ``snapshot --from-database --history`` reads archived servers by an index.
