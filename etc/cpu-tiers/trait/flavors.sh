#!/bin/sh
# Each flavor asks for the hosts of its tier.
set -e

openstack --os-compute-api-version 2.86 \
    flavor create gold --vcpus 4 --ram 4096 --disk 10 \
    --property trait:CUSTOM_CPU_TIER_GOLD=required

openstack --os-compute-api-version 2.86 \
    flavor create silver --vcpus 4 --ram 4096 --disk 10 \
    --property trait:CUSTOM_CPU_TIER_SILVER=required

openstack --os-compute-api-version 2.86 \
    flavor create bronze --vcpus 4 --ram 4096 --disk 10 \
    --property trait:CUSTOM_CPU_TIER_BRONZE=required

# Spills over to silver when gold is full. "preferred" needs rp-weigher.
openstack --os-compute-api-version 2.86 \
    flavor create gold-or-silver --vcpus 4 --ram 4096 --disk 10 \
    --property trait:CUSTOM_CPU_TIER_GOLD=preferred \
    --property trait:CUSTOM_CPU_TIER_BRONZE=forbidden
