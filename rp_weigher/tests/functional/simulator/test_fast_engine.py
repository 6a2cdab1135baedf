"""The fast engine weighs and chooses as the real scheduler does."""

import collections
import copy
import itertools
import json
import random

import pytest

from rp_weigher.cloud import description
from rp_weigher.cloud.data import uuid_for
from rp_weigher.nova_plugin.compat import convert_hosts
from rp_weigher.nova_plugin.hosts import narrowing
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.simulator import replay
from rp_weigher.simulator.engine import fast_engine
from rp_weigher.simulator.engine import real_engine
from rp_weigher.simulator.engine.fleet_backend import FleetBackend
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_cycle

FILTERS = [
    'ComputeFilter',
    'ComputeCapabilitiesFilter',
    'NUMATopologyFilter',
    'PciPassthroughFilter',
]
ALIASES = [
    {'name': 'vf', 'vendor_id': '8086', 'product_id': '154c'},
    {'name': 'gpu', 'resource_class': 'PGPU', 'vendor_id': '10de'}
    | {'product_id': '2330', 'numa_policy': 'preferred'},
]
PINNED = {'hw:cpu_policy': 'dedicated'}
TWO = {'resources1:VGPU': 2, 'resources2:VGPU': 2, 'group_policy': 'none'}
SPECS = {
    'plain': {},
    'roomy': {'capabilities:free_ram_mb': '>= 30000'},
    'likes-ssd': {'trait:STORAGE_DISK_SSD': 'preferred'},
    'needs-ssd': {'trait:STORAGE_DISK_SSD': 'required', 'resources:VGPU': 1},
    'slice': {'resources:VGPU': 1},
    'whole': {'resources:VGPU': 4},
    'two': TWO,
    'apart': TWO | {'rp_weigher:require': '!same_numa(1:2)'},
    'pinned': PINNED,
    'wide': PINNED | {'hw:numa_nodes': 2},
    'gpus': PINNED | {'pci_passthrough:alias': 'gpu:2'},
}
CONFIGURATIONS = {
    'stock': {'weight_classes': local_scheduler.STOCK},
    'stock packing': {
        'weight_classes': local_scheduler.STOCK,
        'ram_weight_multiplier': -2.0,
        'num_instances_weight_multiplier': 0.5,
        'enabled_filters': [*FILTERS, 'NumInstancesFilter'],
        'max_instances_per_host': 4,
    },
    'default': {},
    # With the search on every request of several groups.
    'search': {},
    'defragment': {'resource_provider_strategy': 'defragment'},
    'a limit on servers': {
        'enabled_filters': [*FILTERS, 'NumInstancesFilter'],
        'max_instances_per_host': 4,
    },
}


def random_cloud(rng, pci_in_placement):
    gpu = {'resources': {'PGPU': 1}} if pci_in_placement else {}
    devices = [
        {'count': 4, 'resources': {'VGPU': 4}},
        {'count': 4, 'pci': '10de:2330', **gpu},
        {'count': 3, 'pci': '8086:154c', 'numa_node': 0},
    ]
    hosts = [
        {
            'name': f'kind{number}',
            'count': rng.randint(1, 2),
            'resources': {
                'VCPU': rng.choice([8, 16]),
                'PCPU': rng.choice([8, 16]),
                'MEMORY_MB': rng.choice([32768, 65536]),
                **({'DISK_GB': rng.choice([100, 400])} if number else {}),
            },
            'allocation_ratios': {'VCPU': rng.choice([1, 2])},
            'numa_nodes': 2,
            'traits': ['STORAGE_DISK_SSD'] * (number % 2),
            'aggregates': [f'zone{number}'],
            'devices': rng.sample(devices, 2),
        }
        for number in range(3)
    ]
    specs = SPECS
    if not pci_in_placement:
        specs = SPECS | {'vf': PINNED | {'pci_passthrough:alias': 'vf:1'}}
    cloud = description.build_cloud(
        {
            'hosts': hosts,
            'aggregates': {
                'zone1': {
                    'ram_weight_multiplier': 3,
                    'resource_provider_strategy': 'balance',
                }
            },
            'flavors': {
                name: {
                    'vcpus': rng.choice([2, 4]),
                    'ram_mb': rng.choice([4096, 8192]),
                    'disk_gb': 10,
                    'extra_specs': extra,
                }
                for name, extra in specs.items()
            },
        }
    )
    pool = cloud.add_provider(
        'pool', {'DISK_GB': 150}, ['MISC_SHARES_VIA_AGGREGATE']
    )
    pool.aggregates.add(cloud.aggregates[0].uuid)
    return cloud


def following(scheduler, fleet, seed):
    """Takes the real scheduler's side wherever the choice is arbitrary."""
    engine = fast_engine.FastEngine(scheduler, fleet, seed)

    class Follower(FleetBackend):
        def weights(self, hosts):
            weights, index = super().weights(hosts), len(self.placed)
            names = [fleet.nodes[number].root.name for number in hosts]
            # Nova weighs nothing if no host is left.
            real = engine.weighed.pop(0) if names else {}
            assert dict(zip(names, weights, strict=True)) == pytest.approx(
                real, abs=1e-12
            )
            for node, _ in engine.claims[index:][:1] if names else ():
                weights[names.index(node.root.name)] += 1e-11
            return weights

        def release(self):
            # Another attempt may follow, with claims of its own.
            del engine.claims[: len(self.placed)]
            return super().release()

        def list_for(self, node):
            listed, index = super().list_for(node), len(self.placed)
            if not listed or self.cycle or index >= len(engine.claims):
                return listed
            real_node, claim = engine.claims[index]
            assert node is real_node
            filtering = self.table.filtering
            offered = filtering.prepared.candidates(node.root, node.providers)
            passing = filtering.passing(node, offered, index)
            assert claim['allocations'] in [c['allocations'] for c in passing]
            return [claim]

    engine.backend_class = Follower
    return engine


def spy_on(scheduler, real, follower, monkeypatch):
    """Records the weights and the claims, those of a failed request too."""
    hosts = scheduler.manager.host_manager
    weigh = hosts.get_weighed_hosts
    consume = scheduler.manager._consume_selected_host

    def weighing(*args):
        weighed = weigh(*args)
        follower.weighed.append({w.obj.host: w.weight for w in weighed})
        return weighed

    def consuming(state, spec, instance_uuid=None):
        claim = real.renamed(
            state.allocation_candidates[0], spec, real.prepared
        )
        follower.claims.append((real._nodes[state.uuid], claim))
        consume(state, spec, instance_uuid=instance_uuid)

    monkeypatch.setattr(hosts, 'get_weighed_hosts', weighing)
    monkeypatch.setattr(scheduler.manager, '_consume_selected_host', consuming)


@pytest.mark.parametrize(
    'name, seed',
    soak.cases(
        [*zip(CONFIGURATIONS, itertools.cycle([1, 0]))],
        [*itertools.product(CONFIGURATIONS, range(2))],
    ),
)
def test_same_weights_hosts_and_devices(name, seed, monkeypatch):
    if name == 'search':
        monkeypatch.setattr(narrowing, 'NARROW_ABOVE', 0)
    rng = random.Random(f'{name} {seed}')
    cloud = random_cloud(rng, pci_in_placement=seed % 2)
    overrides = {
        'filter_scheduler': {
            'weight_classes': local_scheduler.WITH_PLUGIN,
            'enabled_filters': FILTERS,
            'pci_in_placement': bool(seed % 2),
            **CONFIGURATIONS[name],
        },
        'scheduler': {'max_attempts': 1},
        'pci': {'alias': list(map(json.dumps, ALIASES))},
    }
    if not seed % 2:
        plain = {k: v for k, v in ALIASES[1].items() if k != 'resource_class'}
        overrides['pci']['alias'][1] = json.dumps(plain)
    seen = collections.Counter()
    with local_scheduler.LocalScheduler(cloud, overrides) as scheduler:
        fleet = Fleet(scheduler)
        real = real_engine.RealEngine(scheduler, fleet, seed)
        fast = following(scheduler, fleet, seed)
        spy_on(scheduler, real, fast, monkeypatch)
        prepared_requests = [
            PreparedRequest(scheduler, flavor)
            for flavor in cloud.flavors.values()
        ]
        running = []
        for step in range(24):
            if running and rng.random() < 0.3:
                real.delete(running.pop(rng.randrange(len(running))))
            if rng.random() < 0.2:
                node, is_on = rng.choice(fleet.nodes), rng.random() < 0.7
                real.set_trait(node, 'CUSTOM_PRESSURE_CPU', is_on)
            real.prepared = prepared = rng.choice(prepared_requests)
            uuids = [
                uuid_for(f'{step} {number}')
                for number in range(rng.choice([1, 1, 3]))
            ]
            fast.weighed, fast.claims = [], []
            with replay.unlearned(scheduler):
                selected = real.select(prepared, uuids)
            placed = fast.boot(prepared, uuids)
            assert not fast.weighed
            assert [(p.node, p.claim['allocations']) for p in placed] == [
                (node, claim['allocations']) for node, claim in selected
            ]
            running += placed
            seen[bool(placed)] += 1
    assert seen[True] >= 8
    assert seen[False] >= 1


def test_a_multi_create_is_built_where_an_old_compute_node_puts_it():
    """The scheduler spares the NUMA node with devices, and Nova 33 did not."""
    host = {
        'name': 'a',
        'resources': {'PCPU': 16, 'MEMORY_MB': 65536, 'DISK_GB': 100},
        'numa_nodes': 2,
        'devices': [{'count': 2, 'pci': '8086:154c', 'numa_node': 0}],
    }
    flavor = {'vcpus': 2, 'ram_mb': 1024, 'disk_gb': 1, 'extra_specs': PINNED}
    for engine in (real_engine.RealEngine, fast_engine.FastEngine):
        cloud = description.build_cloud(
            {'hosts': [host], 'flavors': {'pinned': flavor}}
        )
        with lab.scheduler(cloud) as scheduler:
            fleet = Fleet(scheduler)
            service = fleet.nodes[0].compute.service
            service.version = convert_hosts.SPARES_PCI_NODES_SINCE - 1
            placed = engine(scheduler, fleet, 0).boot(
                PreparedRequest(scheduler, cloud.flavors['pinned']),
                [uuid_for('x'), uuid_for('y')],
            )
        nodes = [one.server.numa_topology.cells[0].id for one in placed]
        assert nodes == [0, 1]


def test_a_rule_that_compares_hosts_chooses_the_same(monkeypatch):
    test_cycle.install(monkeypatch, rarest=test_cycle.RarestTrait)
    with lab.scheduler(test_cycle.by_trait()) as scheduler:
        engine = fast_engine.FastEngine(scheduler, Fleet(scheduler), 0)
        prepared = PreparedRequest(scheduler, lab.flavor())
        for request in 'xy':
            placed = engine.boot(
                prepared, [uuid_for(request + n) for n in '123']
            )
            assert [one.node.root.name[0] for one in placed] == ['B', 'A', 'C']


def test_eight_devices_of_sixty_four_are_not_enumerated():
    """There are four billion ways, and nine once twins count as one."""
    cloud = lab.cloud_of(a=lab.size())
    for number in range(64):
        node = [f'CUSTOM_NUMA_NODE_{number % 2}']
        cloud.add_provider(f'vf{number}', {'SRIOV_NET_VF': 1}, node, 'a')
    specs = {f'resources{n}:SRIOV_NET_VF': '1' for n in range(8)}
    flavor = lab.flavor({**specs, 'group_policy': 'isolate'})
    for stock in (True, False):
        with lab.scheduler(copy.deepcopy(cloud), stock) as scheduler:
            engine = fast_engine.FastEngine(scheduler, Fleet(scheduler), 0)
            [placed] = engine.boot(
                PreparedRequest(scheduler, flavor), [uuid_for('s')]
            )
        used = [cloud.providers[uuid] for uuid in placed.claim['allocations']]
        assert len(used) == 9
    assert len(set().union(*(provider.traits for provider in used))) == 1
