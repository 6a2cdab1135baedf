"""Work that Nova is spared, which must never change its answer."""

import concurrent.futures
import logging
import random

from nova import objects
from nova.scheduler import filters
from nova.scheduler.filters import numa_topology_filter
from nova.virt import hardware
import pytest

from rp_weigher.cloud.data import Cloud, Inventory, uuid_for
from rp_weigher.nova_plugin import wrappers
from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.compat.optimizations import switch
from rp_weigher.nova_plugin.compat.optimizations import topologies
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab


def numa_hosts(count=3):
    cloud = Cloud()
    for number in range(count):
        lab.add_numa_host(cloud, f'h{number}', [16 - number, 8 + number])
    return cloud


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)

    def count(*args, **kwargs):
        calls.append(args)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, count)
    return calls


def select(nova, flavor):
    """The compute node does not hear of it, so its topology stays."""
    return nova.select(nova.spec(flavor), [uuid_for(str(random.random()))])


@pytest.mark.parametrize(
    ('options', 'parses', 'clones'),
    [({}, 0, 1), ({'accelerate': False}, 3, 4), ({'stock': True}, 3, 3)],
)
def test_no_topology_is_parsed_again_nor_a_spec_cloned_for_each_host(
    monkeypatch, options, parses, clones
):
    with lab.scheduler(numa_hosts(), **options) as nova:
        select(nova, lab.flavor(lab.PINNED))
        parsed = counting(
            monkeypatch, objects.NUMATopology, '_obj_from_primitive'
        )
        cloned = counting(monkeypatch, objects.RequestSpec, 'obj_clone')
        assert select(nova, lab.flavor(lab.PINNED))
    assert (len(parsed), len(cloned)) == (parses, clones)


def test_a_topology_with_a_known_layout_is_as_nova_parses_it():
    cloud, known = Cloud(), topologies.Topologies()
    for name, free, pcpus in ('a', 3, 8), ('b', 5, 8), ('c', 5, 16):
        lab.add_numa_host(cloud, name, [free, 1], pcpus=pcpus)
    with lab.scheduler(cloud) as nova:
        texts = [each.node.numa_topology for each in nova.computes.values()]
    ours = [known.parsed(text, text) for text in texts]
    for parsed, text in zip(ours, texts, strict=True):
        novas = objects.NUMATopology.obj_from_db_obj(text)
        assert parsed.obj_to_primitive() == novas.obj_to_primitive()
    assert ours[0].cells[0].siblings is ours[1].cells[0].siblings


def test_a_changed_topology_is_seen_at_once():
    """Placement has room for a third, but neither node has."""
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', [12, 12])
    flavors = [lab.flavor(lab.PINNED, vcpus=8)] * 3
    assert lab.in_turn(cloud, flavors) == ['a', 'a', None]


def test_a_request_leaves_nothing_in_the_topology_that_is_shared():
    cloud = Cloud()
    lab.add_numa_host(cloud, 'a', [8, 0])
    cloud.providers[uuid_for('a')].inventories['PCPU'] = Inventory(64)
    with lab.scheduler(cloud) as nova:
        assert all(select(nova, lab.flavor(lab.PINNED, 8)) for _ in range(3))


@pytest.mark.parametrize(('accelerate', 'fits'), [(True, 2), (False, 8)])
def test_devices_of_one_node_are_filtered_once(monkeypatch, accelerate, fits):
    cloud = numa_hosts(1)
    for slot in range(8):
        lab.add_pci(cloud, 'h0', f'gpu{slot}', slot // 4)
    flavor = lab.flavor({**lab.PINNED, 'pci_passthrough:alias': 'gpu:1'})
    with lab.scheduler(cloud, accelerate=accelerate) as nova:
        select(nova, lab.flavor(lab.PINNED))
        calls = counting(monkeypatch, hardware, 'numa_fit_instance_to_host')
        assert select(nova, flavor)
    # One more, as Nova counts the server on its host.
    assert len(calls) == fits + 1


@pytest.mark.parametrize('seed', range(soak.cases(2, 4)))
def test_decisions_are_those_without_accelerate(seed):
    rng, cloud = random.Random(seed), numa_hosts()
    for host in cloud.hosts:
        for slot in range(4):
            name, node = f'{host.name}-{slot}', rng.choice([0, 1, None])
            lab.add_pci(cloud, host.name, name, node, total=rng.randint(1, 2))
            lab.add_pci(cloud, host.name, f'{name}v', node, lab.VF)
    flavors = [
        lab.flavor(
            {
                **lab.PINNED,
                'group_policy': 'none',
                'hw:numa_nodes': rng.choice('112'),
                'hw:pci_numa_affinity_policy': rng.choice(
                    ['required', 'legacy', 'preferred', 'socket']
                ),
                'pci_passthrough:alias': rng.choice(
                    ['gpu:1', 'gpu:2', 'gpu:1,vf:1']
                ),
            },
            vcpus=rng.choice([2, 4, 8]),
        )
        for _ in range(10)
    ]

    def decisions(accelerate):
        with lab.scheduler(cloud, accelerate=accelerate) as nova:
            heard = nova.record()
            booted = [nova.boot(nova.spec(each)) for each in flavors]
        return [[each.allocations for each in one] for one in booted], [
            {s.host: s.score.total for s in made.standings}
            for made in heard.decisions
        ]

    assert decisions(True) == decisions(False)


def test_a_sites_own_filters_get_objects_of_their_own():
    seen = []

    class Subclassed(numa_topology_filter.NUMATopologyFilter):
        def filter_candidates(self, state, passes):
            seen.append(len(state.allocation_candidates))
            return super().filter_candidates(state, passes)

    class Greedy(filters.BaseHostFilter):
        def host_passes(self, state, spec):
            state.numa_topology.cells[1].pinned_cpus |= {16}
            state.numa_topology.cells[1].memory -= 1
            seen.append(state.numa_topology.cells[1].memory)
            return True

    cloud = numa_hosts(1)
    for slot in range(4):
        lab.add_pci(cloud, 'h0', f'gpu{slot}', 0, total=2)
    flavor = lab.flavor({**lab.PINNED, 'pci_passthrough:alias': 'gpu:1'})
    with lab.scheduler(cloud) as nova:
        nova.manager.host_manager.enabled_filters[:] = [Subclassed(), Greedy()]
        assert select(nova, flavor)
        assert select(nova, flavor)
    assert seen == [4, 64 * lab.GIB - 1] * 2


def test_what_is_remembered_is_bounded_across_threads(monkeypatch):
    monkeypatch.setattr(topologies, 'MAX_HOSTS', 2)
    with lab.scheduler(numa_hosts(5)) as nova:
        texts = [each.node.numa_topology for each in nova.computes.values()]
    known = topologies.Topologies()

    def is_right(number):
        text = texts[number % 5]
        fresh = objects.NUMATopology.obj_from_db_obj(text)
        remembered = known.parsed(str(number % 3), text)
        return remembered.obj_to_primitive() == fresh.obj_to_primitive()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(100)))
    assert len(known._known) == 2


@pytest.mark.parametrize(
    ('body', 'cause'),
    [
        (lambda self, host_state, spec_obj, more: True, 'takes (self'),
        (lambda self, host_state, spec_obj: spec_obj.save(), 'been changed'),
        (None, 'is missing'),
    ],
)
def test_on_an_unknown_nova_a_speed_up_stays_off(caplog, body, cause):
    changed = type('NUMATopologyFilter', (), {'host_passes': body})
    with caplog.at_level(logging.WARNING):
        switch.install([wrappers.OPTIMIZATIONS[1]._replace(owner=changed)])
    [line] = caplog.messages
    assert cause in line
    assert changed.host_passes is body


@pytest.mark.parametrize(
    ('old', 'new', 'stays_on'),
    [
        ('limits=limits,', 'limits=None,', False),
        (
            'provider_mapping=candidate["mappings"]',
            'provider_mapping={}',
            False,
        ),
        ('limits=limits,', 'limits=limits,  # as ever', True),
    ],
)
def test_the_check_sees_inside_a_lambda(tmp_path, old, new, stays_on):
    """That is where the filter fits the guest."""
    optimization = wrappers.OPTIMIZATIONS[1]
    edited = lab.edited(optimization.owner, tmp_path, old, new)
    switch.install([optimization._replace(owner=edited)])
    assert internals.is_wrapped(edited, 'host_passes') == stays_on


def test_every_speed_up_is_on_with_this_nova():
    with lab.scheduler(numa_hosts()):
        for optimization in wrappers.OPTIMIZATIONS:
            assert internals.is_wrapped(
                optimization.owner, optimization.method
            )
