"""A hypervisor with no guests, that reports NUMA nodes and PCI devices.

Nova's own resource tracker, claims and PCI tracker do the rest.
"""

import json
import pathlib

from nova import exception
from nova import objects
import nova.conf
from nova.virt import fake

from rp_weigher.tests.cloud.rig import nfv

_GIB_IN_KB = 1024**2


class Driver(fake.FakeDriverWithoutFakeNodes):
    capabilities = fake.FakeDriver.capabilities | {'supports_pcpus': True}
    vcpus = len(nfv.NODES) * nfv.SHARED
    memory_mb = len(nfv.NODES) * nfv.MEMORY_GB * 1024

    def get_available_resource(self, nodename):
        topology = objects.NUMATopology(cells=list(map(_cell, nfv.NODES)))
        devices = [each for node in nfv.NODES for each in _devices(node)]
        return super().get_available_resource(nodename) | {
            'numa_topology': topology._to_json(),
            'pci_passthrough_devices': json.dumps(devices),
        }

    def get_host_uptime(self):
        marker = pathlib.Path(nova.conf.CONF.state_path, nfv.REBOOTED)
        up = '0 min' if marker.exists() else '41 days,  2:07'
        return f' 03:15:09 up {up},  0 users,  load average: 0.1, 0.1, 0.1\n'

    def update_provider_tree(self, provider_tree, nodename, allocations=None):
        super().update_provider_tree(provider_tree, nodename, allocations)
        inventory = provider_tree.data(nodename).inventory
        total = len(nfv.NODES) * nfv.DEDICATED
        inventory['PCPU'] = inventory['VCPU'] | {
            'total': total,
            'max_unit': total,
            'allocation_ratio': 1.0,
        }
        provider_tree.update_inventory(nodename, inventory)
        provider_tree.add_traits(nodename, 'HW_CPU_HYPERTHREADING')

    def check_can_live_migrate_destination(self, context, instance, *more):
        """As libvirt's driver does, so that the target claims NUMA nodes."""
        data = super().check_can_live_migrate_destination(
            context, instance, *more
        )
        if instance.numa_topology:
            data.dst_supports_numa_live_migration = True
        return data

    def check_can_live_migrate_source(self, context, instance, data, *_):
        if instance.numa_topology:
            data.src_supports_numa_live_migration = True
        return data

    def live_migration(self, context, instance, dest, post, recover, *more):
        if _must_fail():
            recover(context, instance, dest, more[-1])
        else:
            super().live_migration(
                context, instance, dest, post, recover, *more
            )

    def migrate_disk_and_power_off(self, *_, **__):
        if _must_fail():
            cause = exception.ResizeError(reason='it was told to fail')
            raise exception.InstanceFaultRollback(cause)


def _must_fail():
    """The hosts count their moves in one file. The second is the first."""
    every = pathlib.Path(nova.conf.CONF.state_path).with_name(nfv.FAILURES)
    if not every.exists():
        return False
    with every.with_suffix('.count').open('ab', buffering=0) as counter:
        counter.write(b'.')
        return counter.tell() % int(every.read_text()) == 2


def _cell(node):
    first = node * (nfv.DEDICATED + nfv.SHARED)
    cpus = range(first, first + nfv.DEDICATED + nfv.SHARED)
    small = (nfv.MEMORY_GB - nfv.HUGE_GB) * _GIB_IN_KB // 4
    return objects.NUMACell(
        id=node,
        socket=node,
        cpuset=set(cpus[nfv.DEDICATED :]),
        pcpuset=set(cpus[: nfv.DEDICATED]),
        siblings=[{cpu, cpu + 1} for cpu in cpus[::2]],
        memory=nfv.MEMORY_GB * 1024,
        cpu_usage=0,
        memory_usage=0,
        pinned_cpus=set(),
        mempages=[
            objects.NUMAPagesTopology(
                size_kb=size, total=total, used=0, reserved=0
            )
            for size, total in ((4, small), (_GIB_IN_KB, nfv.HUGE_GB))
        ],
        network_metadata=objects.NetworkMetadata(
            physnets=set(), tunneled=False
        ),
    )


def _devices(node):
    def device(address, ids, kind, parent=None):
        return {
            'address': address,
            'dev_id': f'pci_{address}',
            'label': 'fake',
            'dev_type': kind,
            'parent_addr': parent,
            'numa_node': node,
            **ids,
        }

    yield device(f'0000:{node}1:00.0', nfv.GPU, 'type-PCI')
    for number in range(1, nfv.VFS + 1):
        nic = f'0000:{node}2:00'
        yield device(f'{nic}.{number}', nfv.VF, 'type-VF', f'{nic}.0')
