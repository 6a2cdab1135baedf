"""The devices and traits of the hosts, and flavors that ask for them.

big                  gpu on node 0, nic on node 1: never a near pair
small1  SSD          a gpu and a nic on each of nodes 0 and 1
small2  CUSTOM_NEW   the same
"""

SSD = 'STORAGE_DISK_SSD'
NEW = 'CUSTOM_NEW'
PRESSURE = 'CUSTOM_PRESSURE_CPU'

SSD_REQUIRED = {f'trait:{SSD}': 'required'}
PREFERS_SSD = {f'trait:{SSD}': 'preferred'}
PREFERS_NEW = {f'trait:{NEW}': 'preferred'}
PAIR = {'resources_gpu:VGPU': '1', 'resources_nic:SRIOV_NET_VF': '1'}
NEAR = {**PAIR, 'rp_weigher:require': 'same_numa(_gpu:_nic)'}
APART = {**PAIR, 'rp_weigher:require': '!same_numa(_gpu:_nic)'}

_CLASSES = {'gpu': 'VGPU', 'nic': 'SRIOV_NET_VF'}
_DEVICES = {
    'big': ['gpu0', 'nic1'],
    'small1': ['gpu0', 'gpu1', 'nic0', 'nic1'],
    'small2': ['gpu0', 'gpu1', 'nic0', 'nic1'],
}


def install(api):
    api.change_traits('small1', add=[SSD])
    api.change_traits('small2', add=[NEW])
    for host, devices in _DEVICES.items():
        for device in devices:
            name = f'{host}-{device}'
            api.add_device(host, name, _CLASSES[device[:-1]], total=64)
            api.change_traits(name, add=[f'CUSTOM_NUMA_NODE_{device[-1]}'])


def is_near(allocation):
    """Whether a server's gpu and nic are on one NUMA node."""
    gpu, nic = sorted(name for name in allocation if '-' in name)
    return gpu[-1] == nic[-1]
