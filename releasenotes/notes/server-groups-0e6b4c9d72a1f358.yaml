---
features:
  - |
    Members of a server group that boot or move at once now end up as if they
    had come in turn, under every policy and every rule on racks. For a request
    with a group, the scheduler reads the members from Nova's databases and
    from Placement.
  - |
    ``together`` also keeps the levels below its own tight, for the servers of
    one request.
upgrade:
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
fixes:
  - |
    Members of an affinity or anti-affinity group that were created in parallel
    could end in ERROR where stock Nova boots them.
  - |
    A stored hard rule that is no longer valid does not block a move.
  - |
    A request is tried again only once Placement has confirmed the release of
    its claims. Its plans for racks claim at most three times, load the hosts
    at most twice, and take hard affinity into account.
  - |
    If Placement fails on a narrowed query, Nova's own query is used. A query
    with no limit is no longer sent twice.
  - |
    With ``group_policy=isolate``, a resource class that is in both the
    unsuffixed group and a suffixed one is claimed in the amount asked for.
  - |
    With a shortlist and several cells, a server gets all its alternates.
