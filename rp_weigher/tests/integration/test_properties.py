"""What holds on any cloud, through the real scheduler and Placement."""

import contextlib
import copy
import math

import hypothesis
from hypothesis import strategies as st
import nova.conf
import pytest

from rp_weigher.cloud.data import Cloud, uuid_for
from rp_weigher.scoring import policy
from rp_weigher.tests.functional.scheduler import lab

TRAITS = ['CUSTOM_A', 'CUSTOM_B', 'CUSTOM_PRESSURE_CPU']
PLACES = ['CUSTOM_NUMA_NODE_0', 'CUSTOM_NUMA_NODE_1', 'CUSTOM_PCIE_SWITCH_X']
FEW = hypothesis.settings(max_examples=40)
SERVER = uuid_for('server')
RULES = [
    'same_numa(1:2)',
    '!same_numa(1:3)',
    'same_switch(2:3)',
    'group_distance(1:2)>0',
    'group_resources=1:!2',
    'same_numa(accel.0:ports)',
]


@pytest.fixture(scope='module')
def local():
    with lab.scheduler(Cloud()) as local:
        local.decisions = local.record().decisions
        yield local


@contextlib.contextmanager
def configured(**options):
    names = {f'resource_provider_{k}': v for k, v in options.items()}
    for name, value in names.items():
        nova.conf.CONF.set_override(name, value, 'filter_scheduler')
    try:
        yield
    finally:
        for name in names:
            nova.conf.CONF.clear_override(name, 'filter_scheduler')


@st.composite
def clouds(draw):
    cloud = Cloud()
    for host in 'abc'[: draw(st.integers(2, 3))]:
        inventories = lab.size(
            draw(st.sampled_from([8, 64])),
            used=draw(st.sampled_from([0, 0.3, 0.7])),
        )
        cloud.add_host(
            host, inventories, draw(st.sets(st.sampled_from(TRAITS)))
        )
        for number in range(draw(st.integers(1, 3))):
            cloud.add_provider(
                f'{host}{number}',
                {'VGPU': (4, draw(st.integers(0, 3)))},
                draw(st.sets(st.sampled_from(TRAITS + PLACES))),
                host,
            )
    return cloud


def soft_specs():
    return st.dictionaries(
        st.sampled_from([f'trait{g}:{t}' for g in ('', '1') for t in TRAITS]),
        st.sampled_from(['preferred', 'avoided']),
        max_size=3,
    )


@st.composite
def flavors(draw, fewest_groups=1):
    specs = {'group_policy': 'none', **draw(soft_specs())}
    for number in range(fewest_groups + draw(st.booleans())):
        specs[f'resources{number + 1}:VGPU'] = draw(st.sampled_from('1112'))
    return lab.flavor(specs)


def scores(local, cloud, flavor, **spec):
    local.load(cloud)
    local.decisions.clear()
    local.select(local.spec(flavor, **spec), [SERVER])
    return {
        standing.host: standing.score
        for decision in local.decisions
        for standing in decision.standings
    }


def totals(*args, **spec):
    return {host: score.total for host, score in scores(*args, **spec).items()}


@FEW
@hypothesis.given(
    cloud=clouds(),
    flavor=flavors(),
    strategy=st.sampled_from(policy.STRATEGIES),
    multiplier=st.sampled_from([1, -1, 1e-9, 1e6, -1e6]),
)
def test_scores_are_finite_bounded_and_add_up(
    local, cloud, flavor, strategy, multiplier
):
    with configured(strategy=strategy, weight_multiplier=multiplier):
        found = scores(local, cloud, flavor)
    hypothesis.assume(found)
    for score in found.values():
        assert abs(score.total) < 500_000
        assert math.fsum(score.points) == pytest.approx(score.total)


@FEW
@hypothesis.given(clouds(), flavors(), st.randoms(use_true_random=False))
def test_order_changes_nothing(local, cloud, flavor, random):
    def outcome():
        return {
            host: (score.total, score.candidate.allocations)
            for host, score in scores(local, cloud, flavor).items()
        }

    def shuffled(value):
        if isinstance(value, dict):
            items = random.sample(list(value.items()), len(value))
            return {key: shuffled(item) for key, item in items}
        if isinstance(value, list):
            return [shuffled(i) for i in random.sample(value, len(value))]
        return value

    expected = outcome()
    client = local.manager.placement_client
    ask = client.get_allocation_candidates
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            client,
            'get_allocation_candidates',
            lambda *args: tuple(map(shuffled, ask(*args))),
        )
        assert outcome() == expected


@FEW
@hypothesis.given(clouds(), flavors())
def test_other_hosts_change_no_score(local, cloud, flavor):
    among_all = totals(local, cloud, flavor)
    alone = totals(local, cloud, flavor, force_hosts=['a'])
    assert alone.get('a') == among_all.get('a')


@FEW
@hypothesis.given(
    clouds(),
    flavors(),
    st.sampled_from(TRAITS),
    st.sampled_from(policy.CLASS_STRATEGIES),
)
def test_a_preferred_trait_never_lowers_a_score(
    local, cloud, flavor, trait, strategy
):
    flavor.extra_specs.pop(f'trait1:{trait}', None)
    wishing = copy.deepcopy(flavor)
    wishing.extra_specs[f'trait:{trait}'] = 'preferred'
    granting = copy.deepcopy(cloud)
    granting.providers[cloud.hosts[0].uuid].traits.add(trait)
    with configured(strategy=strategy):
        plain = totals(local, cloud, flavor)
        wished = totals(local, cloud, wishing)
        granted = totals(local, granting, wishing)
    assert all(plain[h] <= wished[h] <= granted[h] for h in plain)


@FEW
@hypothesis.given(
    cloud=clouds(),
    flavor=flavors(),
    count=st.integers(1, 2),
    noise=st.dictionaries(
        st.sampled_from(
            [
                'rp_weigher:prefer',
                'rp_weigher:prefer.x',
                'rp_weigher:tolerate',
                'rp_weigher:trait_weight.CUSTOM_A',
                'rp_weigher:',
                'trait:',
                'trait9:CUSTOM_A',
            ]
        ),
        st.sampled_from([*RULES, 'avoided', '-1', '1e999']) | st.text(),
    ),
)
def test_no_soft_input_fails_a_boot(local, cloud, flavor, count, noise):
    flavor.extra_specs |= noise
    hosts = local.manager.host_manager

    def boots(weighers):
        local.load(cloud)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(hosts, 'weighers', weighers)
            return bool(local.boot(local.spec(flavor), count))

    hypothesis.assume(boots([w for w in hosts.weighers if w != local.weigher]))
    assert boots(hosts.weighers)


@st.composite
def collapsible(draw):
    """Two or three groups are alike, and host a can meet any hard rule."""
    cloud = draw(clouds())
    sure = (
        ['CUSTOM_NUMA_NODE_0', 'CUSTOM_PCIE_SWITCH_X'],
        ['CUSTOM_NUMA_NODE_1'],
    )
    for number, traits in enumerate(sure):
        cloud.add_provider(f'sure{number}', {'VGPU': 5}, traits, 'a')
    outside = draw(
        st.sampled_from(
            [[], [SERVER], ['device_profile_0', 'device_profile_1']]
        )
    )
    alike = '23' if len(outside) < 2 else '2'
    specs = {f'resources{suffix}:VGPU': '1' for suffix in '1' + alike}
    specs |= {'group_policy': 'none', **draw(soft_specs())}
    both = ':'.join(alike)
    rules = ['', f'same_switch(1:{both})', f'group_resources={both}:!1']
    # These tell some of the groups apart, which collapsing must respect.
    rules += ['!same_numa(1:2)', 'group_distance(1:2)>0']
    rules += ['same_numa(1:ports)'] * (SERVER in outside)
    rules += ['!same_numa(accel.0:1)'] * (len(outside) == 2)
    for key in ('rp_weigher:require', 'rp_weigher:prefer'):
        if rule := draw(st.sampled_from(rules)):
            specs[key] = rule
    groups = [lab.group(suffix, VGPU=1) for suffix in outside]
    return cloud, lab.flavor(specs), groups


def test_collapsing_changes_no_score_and_no_feasible_host(local, monkeypatch):
    hosts = local.manager.host_manager
    monkeypatch.setattr(hosts, 'get_filtered_hosts', hosts.get_filtered_hosts)
    seen, did_collapse = lab.spy_on_candidates(local), []

    @FEW
    @hypothesis.given(collapsible())
    def holds(case):
        cloud, flavor, groups = case
        with configured(collapse_candidates=False):
            expected = totals(local, cloud, flavor, groups=groups)
        listed = len(seen)
        assert 'a' in expected
        assert totals(local, cloud, flavor, groups=groups) == expected
        did_collapse.append(len(seen) < listed)

    holds()
    # Some rules leave nothing to collapse, and each Python draws other cases.
    assert sum(did_collapse) > len(did_collapse) / 3


@pytest.mark.parametrize(
    ('specs', 'outside', 'expected'),
    [
        ({'pci_passthrough:alias': 'gpu:3'}, [], 4),
        ({}, ['device_profile_0', 'device_profile_1'], 6),
        ({}, [SERVER, uuid_for('another port')], 12),
        ({'pci_passthrough:alias': 'gpu:1'}, ['device_profile_0'], 12),
    ],
)
def test_filters_see_each_distinct_candidate_once(
    local, monkeypatch, specs, outside, expected
):
    cloud = lab.cloud_of(a=lab.size())
    for number in range(4):
        lab.add_pci(cloud, 'a', f'gpu{number}')
    seen = []
    monkeypatch.setattr(
        local.manager.host_manager,
        'get_filtered_hosts',
        lambda hosts, *_: seen.extend(hosts[0].allocation_candidates),
    )
    groups = [lab.group(suffix, **{lab.GPU_CLASS: 1}) for suffix in outside]
    scores(local, cloud, lab.flavor(specs), groups=groups)
    assert len(seen) == expected
