"""Small scoring models, for tests that need no Nova."""

from hypothesis import strategies as st

from rp_weigher.conf import policies
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.rules import capacity
from rp_weigher.scoring.specs import extra_specs


def provider(uuid, parent=None, traits=(), **inventories):
    """Each inventory is (capacity, used)."""
    return model.Provider(
        uuid,
        parent,
        {name: model.Inventory(*pair) for name, pair in inventories.items()},
        frozenset(traits),
    )


def host(root, *children, **details):
    tree = {each.uuid: each for each in (root, *children)}
    return model.Host(
        root.uuid, root.uuid, tree, tree, model.traits_of(tree), {}, **details
    )


def request(specs=None, groups=(), **details):
    return model.Request(
        {suffix: model.Group(suffix, {'VGPU': 1}) for suffix in groups},
        extra_specs.parse(specs or {}),
        **details,
    )


def plain_request(**details):
    group = model.Group('', {'VCPU': 1})
    return model.Request({'': group}, extra_specs.parse({}), **details)


def mix_of(amounts, requests=100, times=1, required=(), **details):
    """Of one shape, which takes any VGPU from so many providers."""
    pieces = tuple(
        mixes.Piece(name, amount, times if name == 'VGPU' else 1)
        for name, amount in amounts.items()
    )
    return mixes.Mix.of({mixes.Shape(pieces, required): requests}, **details)


def taking(on, **amounts):
    """A candidate that takes everything from the root."""
    return model.Candidate(on, {on.uuid: amounts}, {'': [on.uuid]})


def mapped(on, groups, providers):
    pairs = zip(groups, providers, strict=True)
    return model.Candidate(
        on,
        {uuid: {'VGPU': 1} for uuid in providers},
        {group: [uuid] for group, uuid in pairs},
    )


@st.composite
def trees(draw):
    """Each provider's parent, parents first."""
    parents = {'p0': None}
    for number in range(1, draw(st.integers(2, 6))):
        parents[f'p{number}'] = f'p{draw(st.integers(0, number - 1))}'
    return parents


def node(number, pcpus_free=8, socket=None):
    """A NUMA node of 8 dedicated CPUs and 8 GiB."""
    return topology.NumaNode(
        *(number, number if socket is None else socket, 0, 0, 8, pcpus_free),
        *(8192, 0, (), 1, (1,) * pcpus_free, False, frozenset()),
    )


def pinned(cpus=4, cells=1):
    cell = topology.GuestCell(0, cpus, 1024, 'dedicated', None, None)
    return topology.Guest((cell,) * cells, False, frozenset(), False)


def gpu_host(*used, cpus_used=0):
    """64 CPUs, and cards of 4 vGPUs named gpu0, gpu1, ..."""
    return host(
        provider('host', VCPU=(64, cpus_used)),
        *(
            provider(f'gpu{n}', 'host', VGPU=(4, u))
            for n, u in enumerate(used)
        ),
    )


def on_gpu(on, gpu, amount=1, cpus=1):
    allocations = {on.uuid: {'VCPU': cpus}, gpu: {'VGPU': amount}}
    return model.Candidate(on, allocations, {'': [on.uuid], '1': [gpu]})


def policy(**options):
    return policies.to_policy(options)


def lone_host(traits=(), **inventories):
    return host(provider('host', None, traits, **inventories))


def capacity_score(candidate, wanted=None, **options):
    rule = capacity.CapacityRule(wanted or request(), policy(**options))
    return rule.score(candidate)
