# A cloud that sells whole GPUs, quarters of them and plain servers, and is
# asked for a little more than it has.
version: 1

hosts:
  - name: train
    count: 12
    resources: {VCPU: 96, MEMORY_MB: 786432, DISK_GB: 4000}
    devices:
      - {count: 8, resources: {VGPU: 4}}
  - name: infer
    count: 12
    resources: {VCPU: 48, MEMORY_MB: 196608, DISK_GB: 2000}
    devices:
      - {count: 2, resources: {VGPU: 4}}
  - name: plain
    count: 12
    resources: {VCPU: 64, MEMORY_MB: 262144, DISK_GB: 2000}

flavors:
  web: {vcpus: 4, ram_mb: 16384, disk_gb: 40}
  db: {vcpus: 16, ram_mb: 65536, disk_gb: 200}
  gpu.quarter:
    vcpus: 2
    ram_mb: 12288
    disk_gb: 40
    extra_specs: {"resources:VGPU": 1}
  gpu.half:
    vcpus: 6
    ram_mb: 24576
    disk_gb: 40
    extra_specs: {"resources:VGPU": 2}
  gpu.1:
    vcpus: 12
    ram_mb: 65536
    disk_gb: 100
    extra_specs: {"resources:VGPU": 4}
  gpu.4:
    vcpus: 40
    ram_mb: 262144
    disk_gb: 400
    extra_specs:
      "resources1:VGPU": 4
      "resources2:VGPU": 4
      "resources3:VGPU": 4
      "resources4:VGPU": 4
      group_policy: isolate

workload:
  requests: 600
  lifetime: 260
  mix:
    web: {weight: 20, servers: 2}
    db: 10
    gpu.quarter: 25
    gpu.half: 20
    gpu.1: 20
    gpu.4: 5
