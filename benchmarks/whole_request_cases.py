"""The clouds and requests that the whole-request benchmark times."""

from collections.abc import Callable
import dataclasses
import random

from benchmarks import scheduling_cases
from rp_weigher.cloud.data import Cloud, Inventory, NumaNode, PciPool
from rp_weigher.scoring import cpu_load

ALIASES = {
    'gpu': scheduling_cases.GPU,
    'nic': {'vendor_id': '15b3', 'product_id': '1021'},
}
# What the pressure agent may give a host, by its load.
AGENT_TRAITS: dict[str, Callable[[float], list[str]]] = {
    'load': lambda load: [cpu_load.trait_for(load)],
    'pressure': lambda load: ['CUSTOM_PRESSURE_CPU'] * (load > 2 / 3),
}


@dataclasses.dataclass(frozen=True)
class Case:
    # Its title, with {} for the number of hosts.
    label: str
    hosts: int
    specs: dict[str, str]
    # As a ratio to stock.
    target: float
    # Each host has 8 of each of these aliases.
    devices: tuple[str, ...] = ()
    # Whether stock gets no answer unless Placement is tuned.
    needs_tuning: bool = False
    most_stock_rounds: int = 100
    # In one request.
    servers: int = 1
    # Whether it is also timed with no host changed.
    is_also_still: bool = False
    # max_placement_results, if it is not to cover every host.
    limit: int | None = None
    # One of AGENT_TRAITS.
    agent_traits: str | None = None

    @property
    def title(self) -> str:
        return self.label.format(f'{self.hosts:,}')

    def cloud(self) -> Cloud:
        """Each host has two nodes, 128 threads, 60 traits, its own usage."""
        # No case may find its topologies remembered from another.
        draw = random.Random(f'{self.title} {self.hosts}')
        cloud = scheduling_cases.plain_hosts(self.hosts, traits=60)
        for host in cloud.hosts:
            # Nova gives this to every host.
            cloud.providers[host.uuid].traits.add('COMPUTE_NODE')
            if self.agent_traits:
                load = random.Random(host.uuid).random()
                traits = AGENT_TRAITS[self.agent_traits](load)
                cloud.providers[host.uuid].traits.update(traits)
            held = cloud.providers[host.uuid].inventories
            ram, used = held['MEMORY_MB'], draw.sample(range(24), 4)
            host.numa_nodes = [
                NumaNode(
                    ram.total // 2,
                    pcpus=32,
                    vcpus=32,
                    memory_mb_used=ram.used // 2,
                    pcpus_used=used[node],
                    vcpus_used=used[2 + node],
                    threads_per_core=2,
                )
                for node in range(2)
            ]
            held['PCPU'] = Inventory(64, sum(used[:2]))
            held['VCPU'] = Inventory(64, sum(used[2:]))
            for alias in self.devices:
                for slot in range(8):
                    host.pci_pools.append(
                        _add_device(cloud, host.name, alias, slot)
                    )
        return cloud


def _add_device(cloud: Cloud, host: str, alias: str, slot: int) -> PciPool:
    vendor, product = ALIASES[alias].values()
    provider = cloud.add_provider(
        f'{host}-{alias}{slot}',
        {f'CUSTOM_PCI_{vendor}_{product}'.upper(): 1},
        ['COMPUTE_MANAGED_PCI_DEVICE'],
        parent=host,
    )
    tags = {'rp_uuid': provider.uuid}
    return PciPool(vendor, product, numa_node=slot // 4, tags=tags)


def _asking(aliases: str) -> dict[str, str]:
    return {'pci_passthrough:alias': aliases, 'group_policy': 'none'}


CASES = {
    'plain': Case('plain, {} hosts', 1000, {}, 0.18, is_also_still=True),
    'pinned': Case(
        'pinned, {} hosts',
        1000,
        {'hw:cpu_policy': 'dedicated'},
        0.2,
        is_also_still=True,
    ),
    '32-pinned': Case(
        '32 pinned servers in one request, {} hosts',
        1000,
        {'hw:cpu_policy': 'dedicated'},
        0.15,
        most_stock_rounds=1,
        servers=32,
    ),
    '1-gpu': Case(
        '1 GPU, {} hosts of 8', 200, _asking('gpu:1'), 0.2, ('gpu',)
    ),
    'low-limit': Case(
        '2 GPUs, {} hosts of 8, max_placement_results = 20',
        200,
        _asking('gpu:2'),
        1.0,
        ('gpu',),
        limit=20,
    ),
    '4-gpus': Case(
        '4 GPUs, {} hosts of 8',
        200,
        _asking('gpu:4'),
        0.08,
        ('gpu',),
        most_stock_rounds=1,
    ),
    '8+8': Case(
        '8 GPUs + 8 NICs, {} hosts',
        200,
        _asking('gpu:8,nic:8'),
        0.3,
        ('gpu', 'nic'),
        needs_tuning=True,
    ),
}


def sized(name: str, hosts: int | None) -> Case:
    """With so many hosts, or else with its own number."""
    return dataclasses.replace(CASES[name], hosts=hosts or CASES[name].hosts)
