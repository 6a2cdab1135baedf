import collections

import hypothesis
from hypothesis import strategies as st
import pytest

from rp_weigher.pcie import conf
from rp_weigher.pcie import grouping
from rp_weigher.pcie import kinds
from rp_weigher.pcie import sysfs
from rp_weigher.pcie import topology
from rp_weigher.tests.unit.pcie import fake_sysfs
from rp_weigher.tests.unit.pcie.fake_sysfs import AUDIO
from rp_weigher.tests.unit.pcie.fake_sysfs import GPU
from rp_weigher.tests.unit.pcie.fake_sysfs import NIC
from rp_weigher.tests.unit.pcie.fake_sysfs import VF


def at(bus, function=0):
    return f'0000:{bus}:00.{function}'


def kind(*models, name='pair', **options):
    return kinds.DeviceKind(name, collections.Counter(models), **options)


PAIR = kind(GPU, NIC)
NUMA_PAIR = kind(GPU, NIC, scope='numa')


@pytest.fixture
def tree(tmp_path):
    return fake_sysfs.Sysfs(tmp_path)


def form(tree, *enabled, **options):
    return grouping.form(sysfs.read(str(tree.root)), enabled, **options)


def buses(result):
    return [' '.join(a[5:7] for a in g.addresses) for g in result.groups]


def fill(tree, parent, **cards):
    """Plug in cards: g11 is a GPU on bus 11, and n12 a NIC on bus 12."""
    for name, functions in cards.items():
        model = GPU if name[0] == 'g' else NIC
        tree.card(parent, at(name[1:]), *[model] * functions)
    return parent


def test_each_switch_gives_a_group_on_its_node(tmp_path):
    result = form(fake_sysfs.pairs(tmp_path, [0, 8]), PAIR)

    assert [(g.addresses, g.numa_node, g.switch) for g in result.groups] == [
        ([at(11), at(12)], 0, at(10)),
        ([at(21), at(22)], 8, at(20)),
    ]
    assert not result.left_out


def test_two_gpus_and_a_nic_that_sorts_first_on_one_bus(tree):
    switch = tree.add(tree.root_complex(), at('01'), 'ffff:ffff', '0604')
    slots = ['0000:10:1b.0', '0000:10:1c.0', '0000:10:1d.0']
    for address, model in zip(slots, [NIC, GPU, GPU], strict=True):
        tree.add(switch, address, model)

    [group] = form(tree, kind(GPU, GPU, NIC)).groups

    assert (group.addresses, group.switch) == (slots, switch)


def test_a_gpu_two_switches_below_its_nic(tree):
    top = fill(tree, tree.switch(tree.root_complex()), n07=1)
    fill(tree, tree.switch(tree.switch(top)), g0c=1)

    [group] = form(tree, PAIR).groups

    assert (group.addresses, group.switches) == ([at('07'), at('0c')], (top,))


def test_the_lowest_switch_wins_over_address_order(tree):
    top = tree.switch(tree.root_complex())
    left = fill(tree, tree.switch(top), g11=1, g14=1, g15=1)
    right = fill(tree, tree.switch(top), g12=1, g13=1, g16=1)

    result = form(tree, kind(GPU, GPU))

    assert buses(result) == ['11 14', '12 13', '15 16']
    assert [g.switches for g in result.groups] == [
        (top, left),
        (top, right),
        (top,),
    ]


def test_root_ports_are_not_a_switch(tree):
    root = fill(tree, tree.root_complex(), g11=1, n12=1)
    tree.card(root, at(13), GPU, NIC)

    result = form(tree, PAIR)

    assert not result.groups
    assert 'not below a PCIe switch' in result.left_out[at(13)]


def test_a_card_alone_on_a_switch_is_below_it(tree):
    switch = tree.switch(tree.root_complex())
    tree.card(switch, at(11), GPU, AUDIO)

    assert [g.switch for g in form(tree, kind(GPU, AUDIO)).groups] == [switch]


def test_numa_scope_pairs_the_nearest_first(tree):
    near, far = tree.root_complex(0), tree.root_complex(0)
    fill(tree, near, g01=1, n09=1)
    fill(tree, tree.switch(near), g02=1, n08=1)
    fill(tree, far, n03=1, n04=1)
    fill(tree, tree.root_complex(0), g05=1)
    fill(tree, tree.root_complex(1), g06=1)

    result = form(tree, NUMA_PAIR)

    assert buses(result) == ['01 09', '02 08', '03 05']
    assert [bool(g.switch) for g in result.groups] == [False, True, False]
    assert 'NUMA node 1 has too few' in result.left_out[at('06')]


def test_a_wide_group_spans_as_few_branches_as_it_can(tree):
    root = fill(tree, tree.root_complex(), n09=1)
    fill(tree, tree.switch(root), g01=1)
    fill(tree, tree.switch(root), g02=1, g03=1)

    assert buses(form(tree, kind(GPU, GPU, NIC, scope='numa'))) == ['02 03 09']


@pytest.mark.parametrize(
    ('wanted', 'expected'),
    [
        (PAIR, []),
        (NUMA_PAIR, ['01 03', '81 83']),
        (
            kind(GPU, GPU, NIC, NIC, scope='numa'),
            ['01 01 03 04', '81 81 83 84'],
        ),
        (
            kind(GPU, NIC, scope='numa', split_cards=True),
            ['01 03', '01 04', '81 83', '81 84'],
        ),
    ],
)
def test_dual_port_nics_beside_a_switch_of_gpus(tree, wanted, expected):
    fill(tree, tree.root_complex(0), n01=2)
    fill(tree, tree.switch(tree.root_complex(0)), g03=1, g04=1)
    fill(tree, tree.root_complex(8), n81=2)
    fill(tree, tree.switch(tree.root_complex(8)), g83=1, g84=1)
    tree.card(tree.root_complex(0), at('05'), '1a03:2000')

    assert buses(form(tree, wanted)) == expected


def test_a_card_is_split_only_if_both_kinds_allow_it(tree):
    fill(tree, tree.switch(tree.root_complex()), g11=1, n12=2)
    sharing = kind(GPU, NIC, split_cards=True)

    result = form(tree, sharing, kind(NIC, name='port'))

    assert buses(result) == ['11 12']
    assert f'same card as {at(12)}' in result.left_out[at(12, 1)]


@pytest.mark.parametrize('wanted', [PAIR, NUMA_PAIR])
def test_a_host_without_numa_is_one_node(tmp_path, wanted):
    [group] = form(fake_sysfs.pairs(tmp_path, [-1]), wanted).groups

    assert group.numa_node is None


def test_an_unknown_node_among_several_is_not_guessed(tmp_path):
    tree = fake_sysfs.pairs(tmp_path, [0, 1, -1])

    result = form(tree, NUMA_PAIR)

    assert buses(result) == ['11 12', '21 22']
    assert 'NUMA node is unknown' in result.left_out[at(31)]
    assert len(form(tree, PAIR).groups) == 3


def test_five_digit_domains_sort_last(tree):
    switch = tree.switch(tree.root_complex(-1, 'pci10000:00'))
    tree.card(switch, '10000:01:00.0', GPU)
    tree.card(switch, 'aaaa:02:00.0', NIC)

    [group] = form(tree, PAIR).groups

    assert group.addresses == ['aaaa:02:00.0', '10000:01:00.0']


class TestIommuGroups:
    def test_an_outsider_keeps_a_member_out(self, tree):
        switch = fill(tree, tree.switch(tree.root_complex()), n12=1)
        tree.card(switch, at(11), GPU, AUDIO, iommu=7)

        result = form(tree, PAIR)

        assert not result.groups
        assert f'group 7 ties it to {at(11, 1)}' in result.left_out[at(11)]
        assert buses(form(tree, kind(GPU, AUDIO, NIC))) == ['11 11 12']

    def test_bridges_are_not_outsiders(self, tmp_path):
        tree = fake_sysfs.pairs(tmp_path, [0])
        tree.tie(7, at(10), at(11), at(12), tree[at(11)].parent.name)

        assert buses(form(tree, PAIR)) == ['11 12']

    def test_an_unreadable_outsider_still_counts(self, tmp_path):
        tree = fake_sysfs.pairs(tmp_path, [0])
        tree.tie(7, at(11), tree.card(at(10), at(13), AUDIO))
        tree.write(at(13), 'vendor', '')

        assert 'cannot be read' in form(tree, PAIR).left_out[at(11)]

    def test_tied_devices_are_never_in_two_groups(self, tree):
        switch = tree.switch(tree.root_complex())
        fill(tree, switch, g11=1, g12=1, n13=1, n14=1)
        tree.tie(7, at(11), at(14))
        assert buses(form(tree, PAIR)) == ['11 14', '12 13']

        tree.tie(7, at(12))
        assert 'asks for too few' in form(tree, PAIR).left_out[at(11)]

    def test_the_only_exact_fit_is_found(self, tree):
        switch = tree.switch(tree.root_complex())
        tree.card(switch, at(11), NIC, NIC, NIC, iommu=1)
        tree.card(switch, at(12), NIC, NIC, iommu=2)
        tree.card(switch, at(13), NIC, NIC, iommu=3)

        assert buses(form(tree, kind(*[NIC] * 4))) == ['12 12 13 13']


class TestVirtualFunctions:
    @pytest.fixture
    def tree(self, tree):
        fill(
            tree, tree.switch(tree.root_complex()), g11=1, g12=1, g14=1, n13=1
        )
        tree.virtual_function(at(13), at(13, 1))
        tree.virtual_function(at(13), '0000:13:01.0')
        return tree

    def test_vfs_of_one_pf_go_to_different_groups(self, tree):
        assert buses(form(tree, kind(GPU, VF))) == ['11 13', '12 13']

    def test_a_pf_is_never_offered_beside_its_vfs(self, tree):
        result = form(tree, PAIR, kind(GPU, VF, name='slice'))

        assert [g.kind.name for g in result.groups] == ['slice', 'slice']
        assert f'its VF {at(13, 1)}' in result.left_out[at(13)]

    def test_a_pf_is_offered_if_its_vfs_are_not_wanted(self, tree):
        no_vfs = kind(VF, name='vf', deny=[conf.parse_pattern(at(13))])

        assert buses(form(tree, PAIR, no_vfs)) == ['11 13']

    def test_a_held_vf_keeps_its_pf_back(self, tree):
        result = form(tree, PAIR, keep={'old': [at(13, 1)]})

        assert not result.groups


@pytest.mark.parametrize(
    ('allow', 'deny', 'expected'),
    [
        (['*:21:*', '22:00.0', '11:00.0'], [], ['21 22']),
        ([], ['0000:12:00.*'], ['21 22']),
        (['0000:*:*.*'], ['21:00.0'], ['11 12']),
    ],
)
def test_address_lists(tmp_path, allow, deny, expected):
    allow, deny = (list(map(conf.parse_pattern, x)) for x in (allow, deny))
    wanted = kind(GPU, NIC, allow=allow, deny=deny)

    assert buses(form(fake_sysfs.pairs(tmp_path, [0, 0]), wanted)) == expected


def test_a_kept_group_survives_a_better_pairing(tree):
    fill(tree, tree.switch(tree.root_complex()), g11=1, g12=1, n13=1, n14=1)
    tree.unplug(at(11))
    [old] = form(tree, PAIR).groups
    keep = {old.name: old.addresses}

    tree.plug(at(11))
    assert buses(form(tree, PAIR)) == ['11 13', '12 14']
    assert buses(form(tree, PAIR, keep=keep)) == ['11 14', '12 13']

    tree.unplug(at(13))
    result = form(tree, PAIR, keep=keep)
    assert buses(result) == ['11 14']
    assert 'in use or disabled' in result.left_out[at(12)]


@st.composite
def hosts(draw):
    functions = []
    for number in range(draw(st.integers(0, 14))):
        node = draw(st.integers(0, 1))
        path = [f'pci0000:0{node}']
        for step in draw(st.lists(st.sampled_from('ab'), max_size=4)):
            path.append(path[-1] + step)
        iommu = draw(st.sampled_from([f'own{number}'] * 3 + [path[-1]]))
        address = at(f'{number:02x}')
        model = draw(st.sampled_from([GPU, GPU, NIC, NIC, AUDIO]))
        functions.append(
            topology.Function(
                address, model, '0200', tuple(path), address, node, iommu
            )
        )
    return functions


@hypothesis.given(
    hosts(),
    st.lists(st.sampled_from([GPU, NIC]), min_size=1, max_size=3),
    st.sampled_from(['switch', 'numa']),
)
def test_groups_are_whole_disjoint_and_repeatable(functions, models, scope):
    host = topology.Topology(functions)
    enabled = [kind(*models, scope=scope), kind(GPU, name='one', scope='numa')]

    result = grouping.form(host, enabled)

    used = [address for g in result.groups for address in g.addresses]
    wanted = {f.address for f in functions if f.model in (GPU, *models)}
    assert sorted([*used, *result.left_out]) == sorted(wanted)
    for group in result.groups:
        held = collections.Counter(f.model for f in group.functions)
        assert held == group.kind.members
        assert group.numa_node is not None
        assert group.switch or group.kind.scope == 'numa'
        for function in group.functions:
            assert set(host.tied_to(function)) <= set(group.addresses)
    assert grouping.form(topology.Topology(functions[::-1]), enabled) == result
    keep = {g.name: g.addresses for g in result.groups}
    assert grouping.form(host, enabled, keep=keep).groups == result.groups
