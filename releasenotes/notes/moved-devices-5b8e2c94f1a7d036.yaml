---
fixes:
  - |
    With ``pci_in_placement``, a move now claims the PCI devices that its target
    will take. Before, as on stock Nova, a live migration could fail its PCI
    claim, and another move could leave an allocation for a device that the
    server does not use. The new rule is ``moves``. ``rp-weigher check
    --from-database`` lists the allocations that earlier moves have left.
