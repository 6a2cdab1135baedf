---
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
  - |
    ``apply`` takes a host as back only on evidence that it has restarted. If
    your ``--run`` command does not reboot the host, add ``--check COMMAND``.
  - |
    Without ``--run``, running ``apply`` again no longer says that the hosts are
    serviced. Type ``serviced`` at the prompt, or give ``--serviced HOST``.
  - |
    ``apply`` aborts a live migration that outlasts ``--timeout``, and remembers
    failed moves between runs. Raise ``--timeout`` if your largest servers need
    more than an hour.
  - |
    Plans and progress that an earlier release saved still resume, but that
    release cannot read the progress afterwards. Such a plan no longer moves a
    locked server, evacuates one with a local disk, or services a host that is
    down or disabled unless it was named. Make a new plan for those, with
    ``--allow-locked`` or ``--allow-rebuild``.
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
