#!/bin/sh
# Each flavor books its tier's class in place of VCPU. Shares are for the whole
# server, so scale them with its vCPUs; cgroups v2 allows at most 10000.
set -e

openstack --os-compute-api-version 2.86 \
    flavor create gold --vcpus 4 --ram 4096 --disk 10 \
    --property resources:VCPU=0 \
    --property resources:CUSTOM_VCPU_GOLD=4 \
    --property quota:cpu_shares=4000

openstack --os-compute-api-version 2.86 \
    flavor create silver --vcpus 4 --ram 4096 --disk 10 \
    --property resources:VCPU=0 \
    --property resources:CUSTOM_VCPU_SILVER=4 \
    --property quota:cpu_shares=2000

openstack --os-compute-api-version 2.86 \
    flavor create bronze --vcpus 4 --ram 4096 --disk 10 \
    --property resources:VCPU=0 \
    --property resources:CUSTOM_VCPU_BRONZE=4 \
    --property quota:cpu_shares=1000
