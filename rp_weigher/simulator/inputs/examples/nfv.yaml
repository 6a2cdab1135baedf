# Pinned network functions that want a virtual function on their own NUMA
# node, beside pinned servers that need none. Some hosts are under pressure.
version: 1

hosts:
  - name: edge
    count: 8
    resources: {PCPU: 48, MEMORY_MB: 196608, DISK_GB: 1000}
    numa_nodes: 2
    devices:
      - {count: 8, pci: "8086:154c", numa_node: 0}
  - name: core
    count: 6
    resources: {PCPU: 64, MEMORY_MB: 262144, DISK_GB: 1000}
    traits: [HW_CPU_X86_AVX512F]
    numa_nodes: 2
    devices:
      - {count: 8, pci: "8086:154c"}

flavors:
  control:
    vcpus: 4
    ram_mb: 16384
    disk_gb: 20
    extra_specs: {"hw:cpu_policy": dedicated}
  router:
    vcpus: 4
    ram_mb: 8192
    disk_gb: 20
    extra_specs:
      "hw:cpu_policy": dedicated
      "pci_passthrough:alias": "vf:1"
  firewall:
    vcpus: 8
    ram_mb: 16384
    disk_gb: 20
    extra_specs:
      "hw:cpu_policy": dedicated
      "pci_passthrough:alias": "vf:2"
      "trait:HW_CPU_X86_AVX512F": preferred

workload:
  requests: 150
  lifetime: 300
  mix:
    control: 5
    router: {weight: 2, servers: 2}
    firewall: 2
  pressure:
    - {kind: network, share: 0.2, duration: 40}
