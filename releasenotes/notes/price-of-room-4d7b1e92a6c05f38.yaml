---
upgrade:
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
fixes:
  - |
    Sparing GPU hosts could fill the other hosts, so that requests for a small
    zone, an SR-IOV port, a required trait, a large flavor or an anti-affinity
    group were refused where stock Nova placed them. A host's room now has a
    price that rises as it fills.
  - |
    Refused requests, a flood from one project and the moves that a plan tries
    no longer change where other servers go.
  - |
    A card's PCI functions count as one card. Fibre Channel, iSCSI and NVMe
    adapters are no longer taken for their makers' NICs. Virtual functions that
    Cyborg reports fill one card first.
  - |
    A server group's members are counted over all the nodes of an Ironic
    compute service, within one request too.
