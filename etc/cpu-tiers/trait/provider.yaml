# Each host belongs to one tier. Give it a [DEFAULT] cpu_allocation_ratio to
# match in nova.conf, such as 1, 2 and 4.
# One file serves every node: each takes the entry with its provider's name.
meta:
  schema_version: '1.0'
providers:
  - identification:
      name: compute1
    traits:
      additional:
        - CUSTOM_CPU_TIER_GOLD
  - identification:
      name: compute2
    traits:
      additional:
        - CUSTOM_CPU_TIER_SILVER
  - identification:
      name: compute3
    traits:
      additional:
        - CUSTOM_CPU_TIER_BRONZE
