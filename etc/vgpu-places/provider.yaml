meta:
  schema_version: '1.0'
providers:
  - identification:
      name: compute1_pci_0000_81_00_0
    traits:
      additional:
        - CUSTOM_NUMA_NODE_0
  - identification:
      name: compute1_pci_0000_81_01_0
    traits:
      additional:
        - CUSTOM_NUMA_NODE_1
