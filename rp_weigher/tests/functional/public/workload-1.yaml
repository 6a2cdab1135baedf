version: 1
flavors:
  large: {vcpus: 4, ram_mb: 4096}
workload:
  requests: 40
  lifetime: 50
  mix:
    small: 3
    large: {weight: 1, servers: 2, lifetime: 5}
  pressure:
    - {kind: cpu, share: 0.5, duration: 10}
