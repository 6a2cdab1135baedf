version: 1
hosts:
  - name: gpu
    count: 2
    resources: {VCPU: 8, PCPU: 8, MEMORY_MB: 16384, DISK_GB: 100}
    allocation_ratios: {VCPU: 2}
    traits: [STORAGE_DISK_SSD]
    aggregates: [rack]
    numa_nodes: 2
    devices:
      - {count: 2, resources: {VGPU: 1}, traits: [CUSTOM_A100]}
      - {count: 4, pci: "8086:154c", numa_node: 0}
aggregates:
  rack: {ram_weight_multiplier: 2}
flavors:
  small: {vcpus: 1, ram_mb: 512, disk_gb: 1}
  vgpu:
    vcpus: 2
    ram_mb: 1024
    extra_specs:
      "resources:VGPU": 1
      "hw:cpu_policy": dedicated
      "trait:STORAGE_DISK_SSD": preferred
