---
features:
  - |
    GPUs and accelerators are found by what they are, under any class name.
    ``rp-weigher check`` lists each class with its verdict, and
    ``resource_provider_device_classes`` takes ``+CLASS`` and ``-CLASS``.
  - |
    ``rp-weigher simulate --burst`` sends requests together, with late refusals
    and alternates.
  - |
    ``rp-weigher check`` names a tuned weigher of Nova's that our rules
    outweigh.
upgrade:
  - |
    A NIC's VFs are no longer scarce by default. To keep plain servers off
    them, add their class with ``+``. A list that you set without signs means
    what it did.
  - |
    Install the new release with pip, so that the ``server_group`` rule's entry
    point is found. Soft affinity multipliers that you raised to outweigh our
    rules can go back to 1.
fixes:
  - |
    A server group's soft policy outranks locality, devices and capacity, and
    packing no longer splits a group that wants one host.
  - |
    ``host_subset_size`` and shuffling scatter servers, but never onto a host
    that is worse on traits, rules or scarce devices.
  - |
    With no strategy set, capacity follows the direction of Nova's multipliers.
  - |
    Boots that arrive together are no longer lost to packing. A multi-create
    that does not fit our way is tried again in Nova's order.
  - |
    The right device is chosen for one-time-use GPUs, for PCI devices that only
    the compute nodes report to Placement, for a preferred trait of a card, and
    for the functions of one card.
  - |
    The guest's NUMA node is predicted as its compute node will choose it, on
    releases before 34 and on a forced host.
  - |
    ``defragment`` keeps GPU hosts whole in a cloud that also has plain hosts,
    and learns a moved server as one server.
