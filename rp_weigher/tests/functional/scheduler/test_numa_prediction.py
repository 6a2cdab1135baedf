"""Holds the predicted NUMA nodes to the compute node's own fit."""

import itertools

import hypothesis
from hypothesis import strategies as st
from nova import exception
from nova import objects
import nova.conf
from nova.scheduler import host_manager
from nova.scheduler import utils
from nova.scheduler.filters.numa_topology_filter import NUMATopologyFilter
from nova.virt import hardware
import pytest

from rp_weigher.cloud.data import Cloud, Inventory, NumaNode, PciPool, uuid_for
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.compat import convert_hosts
from rp_weigher.sandbox import internals
from rp_weigher.sandbox.compute import computes
from rp_weigher.scoring import allocation_requests
from rp_weigher.scoring.fit import numa_fit
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab

PACKING = 'packing_host_numa_cells_allocation_strategy'
POLICIES = ['required', 'legacy', 'preferred', 'socket']
PHYSNETS = st.sets(st.sampled_from('xy'))


@pytest.fixture(scope='module')
def local():
    with lab.scheduler(Cloud()) as local:
        yield local


@st.composite
def numa_nodes(draw):
    pages = draw(st.sampled_from([0, 1024, 2048, 2048]))
    return NumaNode(
        memory_mb=16 * lab.GIB,
        memory_mb_used=draw(st.sampled_from([0, 4096, 4096, 15_000])),
        pcpus=8,
        pcpus_used=draw(st.sampled_from([0, 0, 1, 3, 6, 8])),
        vcpus=draw(st.sampled_from([4, 4, 1])),
        vcpus_used=draw(st.sampled_from([0, 2, 7])),
        threads_per_core=draw(st.sampled_from([1, 2])),
        socket=draw(st.integers(0, 1)),
        huge_pages={2048: (pages, draw(st.sampled_from([0, pages // 2])))},
    )


@st.composite
def hosts(draw):
    nodes = draw(st.lists(numa_nodes(), min_size=2, max_size=4))
    pools = [
        PciPool(
            **draw(st.sampled_from([lab.GPU, lab.VF])),
            count=draw(st.integers(1, 3)),
            numa_node=draw(st.sampled_from([*range(len(nodes)), None])),
            tags={
                'rp_uuid': uuid_for(str(number)),
                'dev_type': draw(st.sampled_from(['type-VF'] * 5 + ['vdpa'])),
            },
        )
        for number in range(draw(st.integers(3, 7)))
    ]
    networks = [(draw(PHYSNETS), draw(st.booleans())) for _ in nodes]
    return nodes, pools, networks


@st.composite
def flavors(draw, even=True):
    cells = draw(st.integers(1 if even else 2, 3))
    cpus = [draw(st.integers(1, 4))] * cells
    specs = {'hw:numa_nodes': str(cells)}
    if not even:
        cpus = [draw(st.integers(1, 6)) for _ in range(cells)]
        numbers = iter(range(sum(cpus)))
        for cell, count in enumerate(cpus):
            own = itertools.islice(numbers, count)
            specs[f'hw:numa_cpus.{cell}'] = ','.join(map(str, own))
            specs[f'hw:numa_mem.{cell}'] = '2048'
    if draw(st.booleans()):
        specs['hw:cpu_policy'] = 'dedicated'
        specs['hw:cpu_thread_policy'] = draw(
            st.sampled_from(['prefer', 'prefer', 'require', 'isolate'])
        )
        # It makes the first cell larger than the others.
        if (cells == 1 or not even) and draw(st.booleans()):
            specs['hw:emulator_threads_policy'] = 'isolate'
    elif cells == 1 and cpus[0] > 1 and draw(st.booleans()):
        specs |= {'hw:cpu_policy': 'mixed', 'hw:cpu_dedicated_mask': '0'}
    sizes = [None, None, '2048', 'large', 'small', *['any'] * (cells == 1)]
    if size := draw(st.sampled_from(sizes)):
        specs['hw:mem_page_size'] = size
    if alias := draw(st.sampled_from(['', 'gpu:1', 'gpu:2', 'gpu:1,vf:2'])):
        specs['pci_passthrough:alias'] = alias
        specs['hw:pci_numa_affinity_policy'] = draw(st.sampled_from(POLICIES))
    return lab.flavor(specs, sum(cpus), 2 * cells)


def host_state(nodes, pools, networks=()):
    cloud = Cloud()
    host = cloud.add_host(
        'a',
        {'VCPU': Inventory(8, allocation_ratio=2.0)},
        numa_nodes=nodes,
        pci_pools=pools,
    )
    state = host_manager.HostState('a', 'a', None)
    state.update(computes.Compute(host, cloud.trees()[host.uuid]).node)
    for cell, (physnets, tunneled) in zip(
        state.numa_topology.cells, networks, strict=False
    ):
        cell.network_metadata = objects.NetworkMetadata(
            physnets=physnets, tunneled=tunneled
        )
    return state


def predict(state, spec, mappings):
    summary = {
        'resources': {},
        'traits': [],
        'parent_provider_uuid': None,
        'root_provider_uuid': state.uuid,
    }
    host = convert_hosts.host(state, {state.uuid: summary}, with_numa=True)
    query = utils.ResourceRequest.from_request_spec(spec)
    candidate = allocation_requests.candidate(
        host, {'allocations': {}, 'mappings': mappings}
    )
    return numa_fit.landing(
        convert.request(spec, query, [NUMATopologyFilter()]), candidate
    ).nodes


def novas_fit(state, spec, mappings):
    limits = objects.NUMATopologyLimits(
        cpu_allocation_ratio=state.cpu_allocation_ratio,
        ram_allocation_ratio=state.ram_allocation_ratio,
        network_metadata=spec.network_metadata,
    )
    if not spec.pci_requests.requests:
        # Whether it looks at the devices then depends on the release.
        node = objects.ComputeNode(
            numa_topology=state.numa_topology._to_json()
        )
        try:
            fitted = internals.claim(
                node,
                state.pci_stats,
                spec.obj_clone(),
                {'numa_topology': limits},
            )
        except exception.ComputeResourcesUnavailable:
            return ()
        return tuple(cell.id for cell in fitted.cells)
    fitted = hardware.numa_fit_instance_to_host(
        state.numa_topology,
        spec.numa_topology.obj_clone(),
        mappings,
        limits,
        spec.pci_requests.requests,
        state.pci_stats,
    )
    return tuple(cell.id for cell in fitted.cells) if fitted else ()


def draw_case(local, data, flavor):
    nodes, pools, networks = data.draw(hosts())
    for option, group in ((PACKING, 'compute'), ('pci_in_placement', None)):
        nova.conf.CONF.set_override(
            option, data.draw(st.booleans()), group or 'filter_scheduler'
        )
    spec = local.spec(flavor)
    spec.network_metadata = objects.NetworkMetadata(
        physnets=data.draw(PHYSNETS), tunneled=data.draw(st.booleans())
    )
    mappings, left = {}, [p for p in pools for _ in range(p.count)]
    for group in spec.requested_resources:
        kind = lab.GPU if lab.GPU_CLASS in group.resources else lab.VF
        offered = [p for p in left if p.vendor_id == kind['vendor_id']]
        hypothesis.assume(offered)
        pool = data.draw(st.sampled_from(offered))
        left.remove(pool)
        mappings[group.requester_id] = [pool.tags['rp_uuid']]
    return host_state(nodes, pools, networks), spec, mappings


@hypothesis.settings(max_examples=soak.cases(200, 400))
@hypothesis.given(data=st.data(), flavor=flavors())
def test_the_prediction_is_novas_choice(local, data, flavor):
    state, spec, mappings = draw_case(local, data, flavor)

    def novas_objects():
        return (
            state.numa_topology._to_json(),
            spec.numa_topology._to_json(),
            repr(state.pci_stats.pools),
        )

    before = novas_objects()
    predicted = predict(state, spec, mappings)
    assert novas_objects() == before
    assert predicted == novas_fit(state, spec, mappings)


class ForgetsPairs(set):
    def add(self, item):
        if not isinstance(item, tuple):
            super().add(item)


@hypothesis.settings(max_examples=soak.cases(200, 400))
@hypothesis.given(data=st.data(), flavor=flavors(even=False))
def test_and_for_unequal_cells_but_for_novas_cache(local, data, flavor):
    """Nova caches fits by cell ids that it overwrites as it goes.

    So once it backtracks it can take one guest cell's answer for another's.
    """
    state, spec, mappings = draw_case(local, data, flavor)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hardware, 'set', ForgetsPairs, raising=False)
        expected = novas_fit(state, spec, mappings)
    assert predict(state, spec, mappings) == expected


def sixteen_nodes(free, gpu_nodes=(), vf_nodes=()):
    nodes = [
        NumaNode(16 * lab.GIB + n, 8, pcpus_used=8 - cpus)
        for n, cpus in enumerate(free)
    ]
    pools = [
        PciPool(**kind, numa_node=node)
        for kind, where in ((lab.GPU, gpu_nodes), (lab.VF, vf_nodes))
        for node in where
    ]
    return host_state(nodes, pools)


@pytest.mark.parametrize(
    ('state', 'alias', 'fits'),
    [
        (([8] * 7 + [0] * 9,), '', False),
        (([8] * 16, range(16)), 'gpu:9', False),
        (([8] * 16, range(8), range(8, 16)), 'gpu:5,vf:5', False),
        (([8] * 16, range(8), range(8, 16)), 'gpu:4,vf:4', True),
    ],
)
def test_sixteen_nodes_take_few_steps(local, monkeypatch, state, alias, fits):
    """There are 518,918,400 permutations."""
    steps = []
    extend = numa_fit._Search._extend
    monkeypatch.setattr(
        numa_fit._Search,
        '_extend',
        lambda self, chosen: steps.append(chosen) or extend(self, chosen),
    )
    nova.conf.CONF.set_override('pci_in_placement', False, 'filter_scheduler')
    specs = {**lab.PINNED, 'hw:numa_nodes': '8'}
    if alias:
        specs['pci_passthrough:alias'] = alias
    spec = local.spec(lab.flavor(specs, 16, 8))
    assert bool(predict(sixteen_nodes(*state), spec, {})) is fits
    assert 0 < len(steps) < 400
