import contextlib
import dataclasses
import types

import pytest

from rp_weigher.cloud import data
from rp_weigher.cloud import description
from rp_weigher.sandbox.migration import eviction_sets
from rp_weigher.sandbox.migration import limits
from rp_weigher.sandbox.migration.cluster_state import ClusterState
from rp_weigher.sandbox.migration.cluster_state import Move
from rp_weigher.sandbox.migration.groups import GroupPolicies
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.tests.functional.scheduler import lab

CYBORG = lab.flavor({'accel:device_profile': 'fpga'})


def host(**fields):
    return dataclasses.replace(lab.cloud_of(a=lab.size()).hosts[0], **fields)


@pytest.mark.parametrize(
    ('server', 'of_host', 'is_lost', 'expected'),
    [
        ({}, {}, False, None),
        ({'state': 'error'}, {}, False, 'its state is error'),
        ({'state': 'error'}, {}, True, None),
        (
            {'state': 'building'},
            {},
            True,
            'Nova does not evacuate a server that is building',
        ),
        ({'task': 'resize_prep'}, {}, False, 'it is busy: resize_prep'),
        ({}, {'is_up': False}, False, 'only be evacuated'),
        ({}, {'is_up': False}, True, None),
        ({}, {'hypervisor_type': 'ironic'}, False, 'bare metal'),
        ({'flavor': CYBORG}, {}, False, 'Cyborg'),
    ],
)
def test_what_cannot_move(server, of_host, is_lost, expected):
    server = data.Server('u', 's', **{'flavor': lab.flavor(), **server})
    why = limits.why_fixed(server, host(**of_host), is_lost)
    assert expected in why if expected else why is None


def node(version=8_001_000, traits=(), kind='QEMU'):
    own = host(hypervisor_version=version, hypervisor_type=kind)
    return types.SimpleNamespace(
        compute=types.SimpleNamespace(host=own),
        root=types.SimpleNamespace(traits=set(traits)),
    )


@pytest.mark.parametrize(
    ('source', 'target', 'has_mdevs', 'expected'),
    [
        (node(), node(9_000_000), True, None),
        (node(9_000_000), node(), False, 'older'),
        (node(), node(kind='zvm'), False, 'another type'),
        (node(8_000_000), node(), False, None),
        (node(8_000_000), node(), True, 'QEMU 8.1'),
        (node(traits=['HW_CPU_X86_AVX2']), node(), False, 'CPU features'),
        (node(), node(traits=['HW_CPU_X86_AVX2']), False, None),
        (node(traits=['HW_CPU_HYPERTHREADING']), node(), False, None),
    ],
)
def test_where_it_cannot_go_live(source, target, has_mdevs, expected):
    why = limits.why_not_live_between(source, target, has_mdevs)
    assert expected in why if expected else why is None


@contextlib.contextmanager
def cluster_of(servers, policy=None):
    """Three hosts of 8 vCPUs. A server is its host's number and its vCPUs."""
    room = {'VCPU': 8, 'MEMORY_MB': 65536, 'DISK_GB': 100}
    cloud = description.build_cloud(
        {
            'hosts': [{'name': name, 'resources': room} for name in 'abc'],
            'flavors': {
                f'c{n}': {'vcpus': n, 'ram_mb': 1024, 'disk_gb': 1}
                for n in range(1, 9)
            },
            'servers': [
                {'name': name, 'host': 'abc'[at], 'flavor': f'c{vcpus}'}
                for name, (at, vcpus) in servers.items()
            ],
        }
    )
    if policy:
        cloud.server_groups['g'] = data.ServerGroup('g', 'g', policy)
        for server in cloud.servers.values():
            server.group = 'g'
    with lab.scheduler(cloud) as nova:
        cluster = ClusterState(Workbench(nova))
        yield cluster, {each.server.name: each for each in cluster.movables}


def move(cluster, movable, target):
    return cluster.move(Move(movable, movable.host, target, limits.LIVE, ''))


@pytest.mark.parametrize('is_sketch', [False, True])
def test_moves_are_undone_exactly(is_sketch):
    with cluster_of({'x': (0, 2), 'y': (1, 4)}) as (cluster, named):
        before = cluster.bins.free.copy()
        with cluster.sketch() if is_sketch else contextlib.nullcontext():
            assert move(cluster, named['x'], 1)
            assert move(cluster, named['y'], 2)
            assert cluster.population().tolist() == [0, 1, 1]
            assert (cluster.bins.free[2] == before[1]).all()
            cluster.undo(1)
            assert cluster.population().tolist() == [0, 2, 0]
            if not is_sketch:
                cluster.undo(0)
        assert (cluster.bins.free == before).all()
        assert [named['x'].trail, named['y'].trail] == [[0], [1]]


def test_a_move_to_a_full_host_changes_nothing():
    with cluster_of({'x': (0, 5), 'y': (1, 4)}) as (cluster, named):
        before = cluster.bins.free.copy()
        assert not move(cluster, named['x'], 1)
        assert cluster.moves == []
        assert (cluster.bins.free == before).all()


def test_anti_affinity_follows_the_planned_moves():
    servers = {'x': (0, 1), 'y': (1, 1)}
    with cluster_of(servers, 'anti-affinity') as (cluster, named):
        policies = GroupPolicies(cluster)
        [closed] = policies.forbidden(named['x']).values()
        assert closed.tolist() == [False, True, False]
        with cluster.sketch():
            move(cluster, named['y'], 2)
            [closed] = policies.forbidden(named['x']).values()
        assert closed.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ('staying', 'most', 'expected'),
    [('', 3, [['big'], ['x', 'y']]), ('big', 3, [['x', 'y']]), ('big', 1, [])],
)
def test_evictions_that_make_room_come_cheapest_first(staying, most, expected):
    servers = {'big': (0, 4), 'x': (0, 2), 'y': (0, 2)}
    with cluster_of(servers) as (cluster, named):
        worth = eviction_sets.Worth([(named['big'].shape.sizes, 1)])

        def price_of(movable):
            return movable.server.name != staying and eviction_sets.Price()

        found = eviction_sets.of_host(cluster, 0, worth, price_of, most, 1)
    assert [
        sorted(movable.server.name for movable in each.movables)
        for each in found
    ] == expected
