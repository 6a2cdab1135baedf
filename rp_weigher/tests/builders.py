"""Small scoring models, for tests that need no Nova."""

from hypothesis import strategies as st

from rp_weigher.scoring import model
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
