version: 2
hosts:
  - {name: gpu, count: 2, resources: {VCPU: 16, MEMORY_MB: 65536, DISK_GB: 500}}
flavors:
  small: {vcpus: 2, ram_mb: 4096, disk_gb: 20, ephemeral_gb: 40, swap_mb: 2048}
server_groups:
  db: anti-affinity
  web: {policy: anti-affinity, max_server_per_host: 2}
servers:
  - {name: db1, flavor: small, host: gpu-1, group: db}
  - {name: web, count: 3, flavor: small, host: gpu, group: web, state: SHUTOFF}
  - name: failed
    flavor: small
    state: error
    zone: east
    project_id: blue
    boot_from_volume: true
    image_properties: {hw_numa_nodes: 2}
    hints: {different_host: [db1], "rp_weigher:prefer": together(rack)}
