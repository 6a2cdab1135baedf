---
features:
  - |
    ``rp-weigher apply`` has ``--until``, which ends a window, ``--check``,
    which tests a host before it is enabled, and ``--status``. It carries out
    ``--stop-in-place`` and ``--enable``, and outlasts an outage of Nova,
    Placement or Keystone of up to five minutes.
upgrade:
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
fixes:
  - |
    ``apply`` could ask twice for an evacuation, so that a server ran on two
    hosts. It could also evacuate a server that its owner had deleted, or one
    on a host that nobody had confirmed as fenced. A stopped server whose first
    target was refused now ends stopped.
  - |
    ``apply`` no longer services a host that a boot can still reach, or enables
    one that is about to reboot. It carries out a partial plan as it was
    approved, and goes on after a host is reinstalled or Masakari disables it.
