version: 2
hosts:
  - name: gpu                  # gpu-1 to gpu-8
    count: 8
    resources: {VCPU: 32, PCPU: 64, MEMORY_MB: 524288, DISK_GB: 2000}
    allocation_ratios: {VCPU: 4}
    traits: [STORAGE_DISK_SSD]
    aggregates: [training]
    numa_nodes: 2
    devices:
      - {count: 4, resources: {VGPU: 4}, traits: [CUSTOM_A100]}
      - {count: 16, pci: "8086:154c", numa_node: 0}
aggregates:
  training: {resource_provider_strategy: pack}
flavors:
  small: {vcpus: 2, ram_mb: 4096, disk_gb: 20}
  gpu:
    vcpus: 8
    ram_mb: 65536
    extra_specs: {"resources:VGPU": 4}
server_groups:
  db: anti-affinity
servers:
  - {name: db, count: 3, flavor: small, host: gpu, group: db}
  - {name: trainer, flavor: gpu, host: gpu-8}
