---
features:
  - |
    ``simulate`` replays the history in a snapshot from the state at its start.
    Its report opens with a verdict, draws the hosts, and shows whole hosts free
    and what is stranded for each flavor.
  - |
    ``simulate --workload`` takes the output of ``openstack server list -f
    csv``. ``--skip-unknown-flavors`` leaves out retired flavors, and
    ``--time-format`` reads a spreadsheet's dates.
  - |
    ``check`` finds weighers and filters that would stop the scheduler, options
    that are set twice, and comments that are read as part of a value. The
    pressure agent warns of such lines in its own file.
  - |
    The pressure agent finds hosts that Prometheus labels by address, as
    kolla-ansible does.
  - A workload or a described server can ask for ``sriov_ports``.
  - Python 3.10 is supported.
upgrade:
  - |
    The PCIe group driver now counts every ``deny_addresses`` line, not only the
    last, so a group with a device that an earlier line names is withdrawn. It
    does not start if that option is outside a kind's section.
  - |
    A trace is refused if a column could mean two things. For times such as
    ``20250131`` or ``45660.58``, give ``--time-format``. For numbers such as
    ``3.600`` between semicolons, save the file with commas between its columns.
  - The ``rp-weigher`` command needs ``msgspec``. The scheduler does not.
fixes:
  - |
    ``simulate`` runs without a site's own filter if that is not installed, and
    finishes for flavors of many devices.
  - The tools fill in ``$state_path`` and the like, as the scheduler does.
  - |
    The pressure agent escapes ``[prometheus] devices`` for PromQL, and
    providers that refuse writes no longer hold up the others.
  - The Kolla recipe leaves the nova-api image running as root.
