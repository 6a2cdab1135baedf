# A host with 32 threads, two of them kept for itself. One thread is 1,000,000
# microseconds of CPU time a second.
meta:
  schema_version: '1.0'
providers:
  - identification:
      uuid: $COMPUTE_NODE
    inventories:
      additional:
        - CUSTOM_CPU_TIME_MICROSECONDS:
            total: 32000000
            reserved: 2000000
