---
features:
  - |
    Requests take less time than on stock Nova. NUMA topologies are parsed only
    when they change, and the NUMA and PCI filters copy and repeat less.
  - |
    A request for many devices, such as 8 GPUs and 8 NICs, no longer has
    Placement list every permutation, and needs no tuning of Placement.
    ``simulate`` uses the same search.
  - |
    With ``resource_provider_shortlist = N``, Nova loads, filters and weighs
    only the best N hosts, and more if too few pass. ``check`` suggests it from
    300 hosts.
upgrade:
  - |
    For a request with a suffixed group, ``[scheduler] max_placement_results``
    now limits hosts, not candidates. If you raised it for the sake of
    permutations, set it to the number of your hosts. The scheduler also calls
    ``GET /resource_providers``, which Placement's default policy allows it.
    ``resource_provider_accelerate = false`` turns all of this off.
