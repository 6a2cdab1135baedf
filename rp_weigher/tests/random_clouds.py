"""Small random clouds with NUMA nodes, devices, racks, groups and servers."""

import copy
import os

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud, Flavor, Inventory, NumaNode
from rp_weigher.sandbox.compute import computes
from rp_weigher.sandbox.nova import seating
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab

FILTERS = [
    'ComputeFilter',
    'ComputeCapabilitiesFilter',
    'ServerGroupAntiAffinityFilter',
    'ServerGroupAffinityFilter',
    'NUMATopologyFilter',
    'PciPassthroughFilter',
]
_TWO = {'resources1:VGPU': '1', 'resources2:VGPU': '1'}
_POLICY = 'hw:pci_numa_affinity_policy'
SPECS = {
    'plain': {},
    'roomy': {'capabilities:free_ram_mb': '>= 12000'},
    'ssd': {'trait:STORAGE_DISK_SSD': 'required'},
    'racked': {'rp_weigher:require': 'apart(rack)'},
    'one-node': {'hw:numa_nodes': '1'},
    'two-nodes': {'hw:numa_nodes': '2'},
    'pinned': lab.PINNED,
    'wide': lab.PINNED | {'hw:numa_nodes': '2'},
    'huge': lab.PINNED | {'hw:mem_page_size': 'large'},
    'any-pages': {'hw:mem_page_size': 'any'},
    'emulator': lab.PINNED | {'hw:emulator_threads_policy': 'isolate'},
    'cores': lab.PINNED | {'hw:cpu_thread_policy': 'require'},
    'mixed': {'hw:cpu_policy': 'mixed', 'hw:cpu_dedicated_mask': '0'},
    'slice': {'resources:VGPU': '1'},
    'card': {'resources:VGPU': '2'},
    'slices': _TWO | {'group_policy': 'none'},
    'cards': _TWO | {'group_policy': 'isolate'},
    'switched': _TWO | {'rp_weigher:require': 'same_switch(1:2)'},
    'gpu': {'pci_passthrough:alias': 'gpu:1'},
    'gpus': {'pci_passthrough:alias': 'gpu:2'},
    'near': lab.PINNED | {'pci_passthrough:alias': 'gpu:1'},
    'both': lab.PINNED
    | {'pci_passthrough:alias': 'gpu:1,vf:1', _POLICY: 'required'},
    'far': lab.PINNED
    | {'pci_passthrough:alias': 'gpu:2', _POLICY: 'preferred'},
    'socket': lab.PINNED
    | {'pci_passthrough:alias': 'vf:2', _POLICY: 'socket'},
    'spanning': lab.PINNED
    | {'pci_passthrough:alias': 'gpu:2', 'hw:numa_nodes': '2'},
}
_PAIRED = {
    'pci_passthrough:alias': 'gpu:1,vf:1',
    'rp_weigher:require': 'same_numa(pci.gpu:pci.vf)',
}
IN_PLACEMENT = {
    'paired': _PAIRED,
    'paired-near': _PAIRED | lab.PINNED,
    'paired-far': _PAIRED | lab.PINNED | {_POLICY: 'preferred'},
    'paired-wide': _PAIRED | lab.PINNED | {'hw:numa_nodes': '2'},
    'parted': _PAIRED | {'rp_weigher:require': '!same_numa(pci.gpu:pci.vf)'},
    'card-near': lab.PINNED
    | {
        'pci_passthrough:alias': 'vf:1',
        'resources1:VGPU': '1',
        'rp_weigher:require': 'same_numa(1:pci.vf)',
    },
}


def seeds(count):
    """A number is all that a cloud is drawn from, so none is shrunk."""
    count = soak.cases(count, 2 * count)
    return range(int(os.environ.get('RP_WEIGHER_EXAMPLES', count)))


def scheduler(cloud, tracked, stock=False, **novas):
    return lab.scheduler(
        cloud,
        stock,
        pci_in_placement=tracked,
        novas={'enabled_filters': FILTERS, **novas},
        topology_levels=['rack'],
    )


def hardware(rng, hosts, tracked):
    cloud = Cloud()
    for number in range(hosts):
        _add_host(cloud, rng, f'host{number}', tracked)
    names = [host.name for host in cloud.hosts]
    # The last host may be in no rack.
    racked = names[: rng.randint(hosts - 1, hosts)]
    for rack in range(3):
        cloud.add_aggregate(
            f'rack{rack}', racked[rack::3], {'rack': str(rack)}
        )
    for name, specs in (SPECS | (IN_PLACEMENT if tracked else {})).items():
        if (
            'pci_passthrough:alias' in specs
            and 'rp_weigher:require' not in specs
        ):
            specs = specs | {'group_policy': 'none'}
        size = rng.choice([2, 4]), rng.choice([2048, 4096, 6144])
        cloud.flavors[name] = Flavor(name, *size, 10, dict(specs))
    return cloud


def _add_host(cloud, rng, name, tracked):
    threads = rng.choice([1, 2])
    nodes = [
        NumaNode(
            rng.choice([8192, 12288]),
            rng.choice([4, 6, 8]),
            rng.choice([2, 4]),
            threads_per_core=threads,
            socket=number // 2,
            huge_pages={2048: (rng.choice([0, 2048]), 0)},
        )
        for number in range(rng.choice([1, 2, 2, 2, 3, 4]))
    ]
    vcpus = sum(node.vcpus for node in nodes)
    cloud.add_host(
        name,
        {
            'VCPU': Inventory(vcpus, allocation_ratio=rng.choice([1.0, 1.5])),
            'PCPU': sum(node.pcpus for node in nodes),
            'MEMORY_MB': sum(node.memory_mb for node in nodes),
            'DISK_GB': rng.choice([60, 400]),
        },
        ['COMPUTE_SOCKET_PCI_NUMA_AFFINITY']
        + ['STORAGE_DISK_SSD'] * rng.randint(0, 1),
        numa_nodes=nodes,
    )
    for number in range(rng.choice([0, 2, 3])):
        cloud.add_provider(
            f'{name}-card{number}',
            {'VGPU': rng.choice([2, 3])},
            [
                f'CUSTOM_NUMA_NODE_{rng.randrange(len(nodes))}',
                *(
                    f'CUSTOM_PCIE_SWITCH_{s}'
                    for s in rng.choice(['', 'A', 'B', 'AB'])
                ),
            ],
            parent=name,
        )
    for kind, count, total in (
        # Nova fails with a TypeError on a class that no provider has.
        (lab.GPU, rng.choice([0, 3, 4]) or 3 * (name == 'host0'), 1),
        (lab.VF, 2, 2),
    ):
        for number in range(count):
            node = rng.choice([*range(len(nodes))] * 4 + [None])
            device = f'{name}-{kind["product_id"]}-{number}'
            lab.add_pci(
                cloud, name, device, node, kind, total, tracked=tracked
            )


def populate(cloud, rng, tries, tracked, flavors=None):
    """Adds described servers at random, wherever they happen to fit."""
    policies = ['anti-affinity'] * 2 + ['soft-anti-affinity', 'affinity']
    groups = [
        cloud.add_server_group(
            f'group{number}',
            policy,
            rng.choice([1, 1, 2]) if number < 2 else 1,
        )
        for number, policy in enumerate(policies)
    ]
    trial, cell = seating.own_copy(cloud), computes.Cell()
    with scheduler(Cloud(), tracked) as nova:
        trees = trial.trees()
        for host in trial.hosts:
            cell.add(computes.Compute(host, trees[host.uuid]))
        for number in range(tries):
            server = cloud.add_server(
                f'server{number}',
                cloud.flavors[rng.choice(flavors or list(cloud.flavors))],
                rng.choice(cloud.hosts).name,
                group=rng.choice(
                    [None] * 7 + [group.uuid for group in groups]
                ),
                state=rng.choice(['active'] * 12 + ['stopped', 'paused']),
            )
            trial.servers[server.uuid] = copy.copy(server)
            try:
                seating.seat_all(trial, cell, nova.context)
            except exceptions.Error:
                del trial.servers[server.uuid], cloud.servers[server.uuid]
    return cloud


def boots(nova, flavor, most=1000):
    """How many the real scheduler boots, one at a time, before it refuses."""
    for count in range(most):
        booted = nova.boot(nova.spec(flavor))
        if not (booted and booted[0].server):
            return count
    return most
