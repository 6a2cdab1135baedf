"""The hosts that have NUMA nodes and PCI devices, and flavors for them.

Each of a host's two nodes has 8 dedicated and 4 shared CPUs in cores of two
threads, 16 GiB of which 4 are huge pages, a GPU, and a NIC with two VFs.
"""

HOSTS = ('nfv1', 'nfv2', 'nfv3')
NODES = (0, 1)
DEDICATED, SHARED, MEMORY_GB, HUGE_GB, VFS = 8, 4, 16, 4, 2

GPU = {'vendor_id': '10de', 'product_id': '2330'}
VF = {'vendor_id': '15b3', 'product_id': '101e'}

# While this file is in the cloud's directory, one move in so many fails.
FAILURES = 'fail-one-move-in'
# Once this file is in a host's directory, the host has just rebooted.
REBOOTED = 'rebooted'

FILTERS = (
    'ComputeFilter,ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter,'
    'NUMATopologyFilter,PciPassthroughFilter'
)
PINNED = {'hw:cpu_policy': 'dedicated'}
WITH_VF = PINNED | {'pci_passthrough:alias': 'vf:1'}
WITH_GPU = PINNED | {'pci_passthrough:alias': 'gpu:1'}
WITH_BOTH = PINNED | {
    'pci_passthrough:alias': 'gpu:1,vf:1',
    'group_policy': 'none',
}
HUGE = PINNED | {'hw:mem_page_size': '1GB'}
