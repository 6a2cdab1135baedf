version: 4
hosts:
  - {name: ceph, resources: {VCPU: 8, MEMORY_MB: 8192, DISK_GB: 900}, images_type: rbd, load: 0.7}
  - {name: local, resources: {VCPU: 8, MEMORY_MB: 8192, DISK_GB: 100}}
flavors:
  small: {vcpus: 2, ram_mb: 2048, disk_gb: 20}
servers:
  - {name: db, flavor: small, host: ceph, locked: true, tags: [licensed, gold], load: 0.9}
  - {name: vault, flavor: small, host: local, encrypted_volume: true}
