---
features:
  - |
    A scheduler worker remembers the hosts and checks them for every request, so
    that only those that have changed are built, asked of Placement,
    filtered and scored again.
    This needs no setting. Room that a delete has freed can be used at once, but
    can take up to a minute to count in the scores.
    ``resource_provider_accelerate = false`` turns it off.
upgrade:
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
    ``GET /resource_providers/{uuid}/allocations``. Placement's default policy
    allows both to Nova's service user.
fixes:
  - |
    An exception in rp-weigher could fail a boot or leave a claim in Placement.
    The claims are now always released, and stock Nova schedules the request
    unless it has a hard rule. A release no longer takes an evacuated server's
    allocations on its old host.
  - |
    A hard rule no longer fails a boot because the one host that meets it was
    beyond ``[scheduler] max_placement_results``. A low value of that option no
    longer makes a request for several devices slower than on stock Nova.
  - |
    A member of a server group that other filters refuse everywhere no longer
    waits ten seconds for other members' claims. A multi-create that is too large
    for its anti-affinity policy is no longer claimed twice. Members that are
    being built cost fewer calls to Placement.
  - |
    Logging ``nova.weights`` at DEBUG no longer changes which code weighs hosts.
