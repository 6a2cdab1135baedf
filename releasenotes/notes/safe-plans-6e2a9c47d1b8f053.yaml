---
features:
  - |
    ``rp-weigher plan`` has ``--allow-stopped``, ``--allow-locked``,
    ``--secrets-of`` and ``--not-a-disk``. ``--exclude`` also takes
    ``project=``, ``flavor=``, ``tag=`` and ``host=``. Every row has a
    ``Project``.
  - |
    ``plan maintain --stop-in-place`` stops a server that cannot move, and
    starts it again once its host is serviced. The command prints one line for
    each wave, with the projects to warn and an estimate of the time.
  - |
    ``--enable`` counts disabled hosts as enabled, wherever ``--add`` is taken.
upgrade:
  - |
    ``plan --script`` is removed. Use ``--save FILE``, and then
    ``rp-weigher apply FILE``.
  - |
    A plan now leaves more servers where they are, and names the option that
    would move each:

    * one that an evacuation would rebuild without its local data, unless you
      give ``--allow-rebuild``;
    * one that is locked, unless you give ``--allow-locked``;
    * one with a vTPM or an encrypted volume that would be stopped or evacuated,
      unless you give ``--secrets-of``;
    * one that would move cold with a PCI device that is not known as a NIC or
      an accelerator, unless you give ``--not-a-disk``.

    A server with persistent memory or a passed-through disk never moves cold.
  - |
    A wave of ``plan maintain`` has at most a tenth of the hosts. For wider
    waves, give ``--max-hosts``. Hosts that are disabled or down are left out,
    even of a named aggregate, unless you name them. A host that keeps a server
    is no longer drained, and its stuck servers have no wave. The table of a
    plan with more than 50 steps needs ``--steps``.
  - |
    Snapshots are written as version 4, and saved plans as version 2. Older
    files still open. An older snapshot shows no locks, tags or encrypted
    volumes, so take a new one before you plan. ``--from-database`` now also
    reads the cells' ``tags`` and ``block_device_mapping`` tables.
  - |
    ``snapshot`` exits with 1 if a cell is down, though it still writes the
    file. ``--anonymize`` also replaces physical networks, and extra specs that
    Nova does not define.
  - |
    The scheduler refuses a boot whose flavor has a near miss of
    ``rp_weigher:require`` or ``rp_weigher:group_policy``, such as
    ``rp_weigher:requre``. Run ``rp-weigher check`` before you upgrade, and
    rename the keys that it finds.
  - |
    The Cyborg driver offers no group if it finds none of Nova's configuration
    files. Set ``[pcie_groups] nova_config_files`` to them, or to nothing. It
    also leaves out a NIC whose interface is up, and a disk that is mounted or
    has partitions. Run ``rp-weigher pcie-groups --why`` before you restart the
    agent.
  - |
    With the ``psi`` source, the pressure agent's ``--clear`` clears only its
    own host. To clear every provider, run it with
    ``OS_PRESSURE__SOURCE=prometheus``.
fixes:
  - |
    ``plan maintain`` keeps soft anti-affinity groups apart and plain servers
    off GPU hosts, and with ``--by`` it finishes one part before the next.
  - |
    Plans keep the servers of a renamed zone among that zone's hosts.
