# A trait says which CPU a host has, and a class for each tier says how much of
# it is for sale. Both hosts have 32 threads.
# One file serves every node: each takes the entry with its provider's name.
meta:
  schema_version: '1.0'
providers:
  - identification:
      name: compute1
    inventories:
      additional:
        - CUSTOM_VCPU_GOLD:
            total: 16
            allocation_ratio: 1.0
        - CUSTOM_VCPU_SILVER:
            total: 8
            allocation_ratio: 2.0
        - CUSTOM_VCPU_BRONZE:
            total: 8
            allocation_ratio: 4.0
    traits:
      additional:
        - CUSTOM_CPU_CLASS_FAST
  - identification:
      name: compute2
    inventories:
      additional:
        - CUSTOM_VCPU_SILVER:
            total: 16
            allocation_ratio: 2.0
        - CUSTOM_VCPU_BRONZE:
            total: 16
            allocation_ratio: 4.0
    traits:
      additional:
        - CUSTOM_CPU_CLASS_DENSE
