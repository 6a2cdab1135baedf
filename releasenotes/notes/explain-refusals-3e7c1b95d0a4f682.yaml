---
features:
  - |
    ``explain --server UUID`` asks the scheduler again with a server's own
    flavor, image, ports, group, zone and hints. For any refusal, ``explain``
    counts the hosts by what removed them, and names the nearest misses and the
    smallest changes that would let the server fit.
  - |
    With ``--from-database``, or a snapshot taken that way, ``explain`` names the
    NUMA nodes and PCI devices that a server would get.
upgrade:
  - |
    Where something that ``explain`` cannot see could change its choice, the
    first host's ``Result`` is ``cannot tell`` instead of ``chosen``. A script
    that wants the best host either way should look for ``Rank`` 1.
  - |
    Set flavors with ``openstack --os-compute-api-version 2.86``. Without it Nova
    stores a mistyped ``rp_weigher:`` key unchecked; ``rp-weigher check`` finds
    any that a cloud already has.
