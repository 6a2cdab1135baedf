# A trait says which CPU a host has, and the inventory says how much time on it
# is for sale. Both hosts have 32 threads, and keep two.
# One file serves every node: each takes the entry with its provider's name.
meta:
  schema_version: '1.0'
providers:
  - identification:
      name: compute1
    inventories:
      additional:
        - CUSTOM_CPU_TIME_MICROSECONDS:
            total: 32000000
            reserved: 2000000
    traits:
      additional:
        - CUSTOM_CPU_CLASS_FAST
  - identification:
      name: compute2
    inventories:
      additional:
        - CUSTOM_CPU_TIME_MICROSECONDS:
            total: 32000000
            reserved: 2000000
    traits:
      additional:
        - CUSTOM_CPU_CLASS_DENSE
