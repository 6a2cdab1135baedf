#!/bin/sh
# Book vCPUs x cpu_quota / cpu_period x 1,000,000. Gold gets all of a thread
# for each vCPU, silver a half and bronze a quarter.
set -e

openstack --os-compute-api-version 2.86 \
    flavor create gold --vcpus 4 --ram 4096 --disk 10 \
    --property resources:CUSTOM_CPU_TIME_MICROSECONDS=4000000 \
    --property quota:cpu_period=100000 \
    --property quota:cpu_quota=100000

openstack --os-compute-api-version 2.86 \
    flavor create silver --vcpus 4 --ram 4096 --disk 10 \
    --property resources:CUSTOM_CPU_TIME_MICROSECONDS=2000000 \
    --property quota:cpu_period=100000 \
    --property quota:cpu_quota=50000

openstack --os-compute-api-version 2.86 \
    flavor create bronze --vcpus 4 --ram 4096 --disk 10 \
    --property resources:CUSTOM_CPU_TIME_MICROSECONDS=1000000 \
    --property quota:cpu_period=100000 \
    --property quota:cpu_quota=25000
