---
features:
  - |
    ``pcie_group_driver`` makes Cyborg offer a group of PCIe devices, such as a
    GPU and the NIC on its switch, as one unit that goes whole to one server.
    ``rp-weigher pcie-groups`` shows the groups on a host, says why a device was
    left out, and prints the device profile to create.
