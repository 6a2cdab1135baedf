# A host with 32 threads, divided among the tiers. It takes 16 gold, 16 silver
# and 32 bronze vCPUs.
meta:
  schema_version: '1.0'
providers:
  - identification:
      uuid: $COMPUTE_NODE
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
