---
upgrade:
  - |
    Install each release with pip, in the environments of nova-scheduler and
    nova-api, so that new rules, commands and extra specs are found. The tools
    also need ``msgspec``. Modules that are not on the public interface page may
    have moved.
  - |
    The loggers ``rp_weigher.nova_plugin.session``,
    ``rp_weigher.nova_plugin.decision_log`` and ``rp_weigher.plugins`` are gone.
    Their lines now come from ``rp_weigher.records.decision_log``,
    ``rp_weigher.conf.plugins`` and modules below ``rp_weigher.nova_plugin``. If
    ``default_log_levels``, a logging file or an alert names one, name
    ``rp_weigher`` instead. ``rp_weigher.decisions`` is unchanged, and ``explain``
    still reads older logs.
  - |
    Soft affinity multipliers that you raised to outweigh our rules can go back
    to 1.
  - |
    Once the package is installed beside nova-api, ``resources1.1:...``,
    ``trait1.1:...`` and ``accel:device_profile.0`` are refused. Nova ignores
    such keys, and boots the server without the devices.
  - |
    rp-weigher runs its own scheduling loop in place of Nova's ``_schedule``. If
    your Nova has a patch to that loop, other than to its logging, Nova's loop
    runs with the weigher alone. Run ``rp-weigher check`` to find out.
  - |
    ``resource_provider_reuse_seconds`` and ``resource_provider_shortlist`` have
    been removed. A reused answer could send a server to a host that had just
    left its zone or been given to another tenant, and the shortlist hid hosts
    from Nova's weighers. A single request is now about as fast without them.
    A large multi-create, a request for devices and a run of like requests take
    longer than they did with these options. A nova.conf that sets them still
    starts, and ``rp-weigher check`` warns: delete the two lines.
  - |
    On clouds of 300 hosts or more, the scheduler now also calls Placement's
    ``GET /resource_providers`` for requests with at most one device. For a
    server group with many members being built, it calls that and
    ``GET /resource_providers/{uuid}/allocations``. For a NUMA guest, or PCI
    devices outside Placement, it calls ``GET /resource_providers/{uuid}/usages``.
    It may do so too while hosts are under pressure, or anti-affinity groups have
    few hosts to spare.
    Placement's default policy allows all three to Nova's service user.
  - |
    For a request with a suffixed group, ``[scheduler] max_placement_results``
    now limits hosts, not candidates. If you raised it for the sake of
    permutations, set it to the number of your hosts. The scheduler also calls
    ``GET /resource_providers``, which Placement's default policy allows it.
    ``resource_provider_accelerate = false`` turns all of this off.
  - |
    A NIC's VFs are no longer scarce by default. To keep plain servers off
    them, add their class with ``+``. A list that you set without signs means
    what it did.
  - |
    On a cloud with scarce devices, plain servers now go to hosts with idle
    devices before the other hosts are full or overcommitted. To keep them off
    for good, isolate those hosts in an aggregate, or give them a trait that
    ``resource_provider_avoided_traits`` lists.
  - |
    The ``devices`` rule goes by the learnt demand under every strategy, and
    gives way to another weigher whose multiplier is above 1.
  - |
    ``pack`` and ``defragment`` now pack while Nova's RAM, CPU and disk weighers
    are on. If you set one of them and relied on the spreading, remove it.
  - |
    Under a hard rule on racks, a group member's alternates are in the domain
    of its first choice. A move to another domain has none.
  - |
    The first member of a hard affinity group goes to the host with the most
    room, up to 10 members, even if that is a GPU host.
  - |
    If Nova's RAM, CPU and disk weighers are off, other weighers are loaded,
    and no strategy is set, capacity only breaks ties. Set
    ``resource_provider_strategy = spread`` to rank by it as before.
  - |
    ``rp_weigher_errors_total`` has two more values of ``where``:
    ``group_members`` and ``release``.
  - |
    A server may now go to a host under pressure, if the others' room is
    needed by requests that can go nowhere else, or by an anti-affinity group.
    Fewer of those are refused. To avoid pressure at any cost, list its four traits
    in ``resource_provider_avoided_traits`` with a weight above 1, such as
    ``PRESSURE_CPU:2``.
  - |
    A server now gives up device locality rather than run a host far busier, or take
    the last room of requests that need that host. Locality had filled small zones,
    and boots were then refused. To insist on it, put a device rule in
    ``rp_weigher:prefer`` or ``rp_weigher:require``. Beside a preferred device rule,
    ``locality`` is worth 40 points, so that the rule comes first.
  - |
    If you have given another weigher, such as ``MetricsWeigher``, a multiplier above
    1, ``locality`` now shrinks to make way for it: to 8 points beside a multiplier of
    3. To keep its 100 points there, set ``resource_provider_locality_multiplier =
    12.5``. It can then fill the hosts that offer locality.
fixes:
  - |
    Requests that came together could fill the one host that they all found best
    to keep off pressure, or a host that anti-affinity groups need. The later ones
    now start again.
  - |
    On a cloud with no scarce devices and no load traits, servers that kept off
    hosts under pressure could crowd the others. The new ``room`` rule keeps
    room there, and ``resource_provider_room_multiplier = 0`` turns it off.
  - |
    Evacuations that overlapped could all be sent to a host's last PCI device or
    NUMA node, and then fail where stock Nova's succeeded. Each now finds a host
    with room. So do other requests that have no alternates.
  - |
    On a cloud with GPUs, plain servers could fill the hosts with huge pages or
    with the CPUs that some flavors or images ask for. They could also fill the
    hosts to which a filter or a routed network holds some requests, the hosts
    with bandwidth, or a small cell. Room is now kept there, as it is in a small
    zone. That holds for requests in affinity groups too.
  - |
    Small hosts and SR-IOV hosts that some requests cannot do without filled
    sooner than on stock Nova. They are now left until last, also by a worker
    that starts from a profile, or that is older than the hosts.
  - |
    Plain servers could fill the local disks of hosts that other requests need.
    A host's own disk now counts as room, unless CPUs or memory are packed.
    So does ``max_instances_per_host``, where a filter enforces it.
  - |
    Plain servers could fill SR-IOV hosts, a small zone or the hosts with some
    trait before the first request for them came. Their last places are now kept.
