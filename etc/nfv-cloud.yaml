version: 3
hosts:
  - name: nfv
    count: 160
    resources: {PCPU: 64, MEMORY_MB: 262144}
    reserved: {MEMORY_MB: 8192}
    numa_nodes: 2
    threads: 2
    huge_pages: {1GB: 96}
    hosts_per: {rack: 16}
    devices:
      - {count: 16, pci: "15b3:101e", type: type-VF, physical_network: physnet1}
  - name: gpu
    count: 38
    resources: {VCPU: 128, MEMORY_MB: 1048576, DISK_GB: 4000}
    numa_nodes: 2
    hosts_per: {rack: 4}
    devices:
      - {count: 8, pci: "10de:2330"}
  - {name: spare, resources: {VCPU: 64, MEMORY_MB: 262144}, status: disabled}
  - {name: broken, resources: {VCPU: 64, MEMORY_MB: 262144}, status: down}
shared_storage:
  - {name: ceph, disk_gb: 500000, hosts: [nfv, spare, broken]}
flavors:
  router:
    vcpus: 8
    ram_mb: 32768
    disk_gb: 40
    extra_specs:
      hw:cpu_policy: dedicated
      hw:cpu_thread_policy: require
      hw:mem_page_size: 1GB
