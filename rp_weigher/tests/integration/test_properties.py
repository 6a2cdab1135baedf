"""What holds on any cloud, through the real scheduler and Placement."""

import contextlib
import copy
import math
import random

import hypothesis
from hypothesis import strategies as st
import nova.conf
import pytest

from rp_weigher.cloud.data import Cloud, uuid_for
from rp_weigher.scoring import mixes
from rp_weigher.scoring import policy
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab

TRAITS = ['CUSTOM_A', 'CUSTOM_B', 'CUSTOM_PRESSURE_CPU']
PLACES = ['CUSTOM_NUMA_NODE_0', 'CUSTOM_NUMA_NODE_1', 'CUSTOM_PCIE_SWITCH_X']
FEW = hypothesis.settings(max_examples=soak.cases(10, 60))
SERVER = uuid_for('server')
RULES = [
    'same_numa(1:2)',
    '!same_numa(1:3)',
    'same_switch(2:3)',
    'group_distance(1:2)>0',
    'group_resources=1:!2',
    'same_numa(accel.0:ports)',
]


@pytest.fixture(scope='module', params=['just started', 'has learnt'])
def local(request):
    with lab.scheduler(Cloud()) as local:
        local.decisions = local.record().decisions
        if request.param == 'has learnt':
            chance = random.Random(0)
            local.load(draw_cloud(chance))
            for _ in range(40):
                local.select(local.spec(draw_flavor(chance)), [SERVER])
            assert local.weigher.learner.mix.requests >= mixes.ENOUGH_REQUESTS
        local.learnt = local.weigher.learner.copy()
        # Or it would learn from each request which of its hosts stand out.
        guess = mixes.Need((), (TRAITS[0],), hosts=0.25, is_guess=True)
        own, others = mixes.Size(1, 8, 8, 8), mixes.Size(3, 24, 24, 24)
        local.learnt.survey = mixes.Survey(
            math.inf,
            ((guess,),),
            (),
            mixes.Need(()),
            (mixes.Subset(TRAITS[0], own, others),),
        )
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


def draw_some(chance, items):
    return [item for item in items if chance.choice([False, False, True])]


def draw_cloud(chance):
    cloud = Cloud()
    for host in 'abc'[: chance.randint(2, 3)]:
        inventories = lab.size(
            chance.choice([8, 64]), used=chance.choice([0, 0.3, 0.7])
        )
        cloud.add_host(host, inventories, draw_some(chance, TRAITS))
        for number in range(chance.randint(1, 3)):
            cloud.add_provider(
                f'{host}{number}',
                {'VGPU': (4, chance.randint(0, 3))},
                draw_some(chance, TRAITS + PLACES),
                host,
            )
    return cloud


def draw_soft_specs(chance):
    keys = [f'trait{group}:{trait}' for group in ('', '1') for trait in TRAITS]
    return {
        key: chance.choice(['preferred', 'avoided'])
        for key in chance.sample(keys, chance.randint(0, 3))
    }


def draw_flavor(chance):
    specs = {'group_policy': 'none', **draw_soft_specs(chance)}
    for number in range(chance.randint(1, 2)):
        specs[f'resources{number + 1}:VGPU'] = chance.choice('1112')
    return lab.flavor(specs)


def clouds():
    return st.randoms(use_true_random=False).map(draw_cloud)


def flavors():
    return st.randoms(use_true_random=False).map(draw_flavor)


def scores(local, cloud, flavor, **spec):
    local.load(cloud)
    local.decisions.clear()
    # Every request teaches it, and scores are equal only for equal demand.
    local.weigher.learner = local.learnt.copy()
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
def test_order_changes_nothing(local, cloud, flavor, chance):
    def outcome():
        return {
            host: (score.total, score.candidate.allocations)
            for host, score in scores(local, cloud, flavor).items()
        }

    def shuffled(value):
        if isinstance(value, dict):
            items = chance.sample(list(value.items()), len(value))
            return {key: shuffled(item) for key, item in items}
        if isinstance(value, list):
            return [shuffled(i) for i in chance.sample(value, len(value))]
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
    """But pressure is ignored, and said to be, if their room is needed."""
    among_all = scores(local, cloud, flavor).get('a')
    alone = totals(local, cloud, flavor, force_hosts=['a']).get('a')
    if among_all and 'room is' in among_all.reasons().get('traits', ''):
        assert alone == pytest.approx(among_all.total - policy.TRAIT_POINTS)
    else:
        assert alone == (among_all and among_all.total)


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
        local.weigher.learner = local.learnt.copy()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(hosts, 'weighers', weighers)
            return bool(local.boot(local.spec(flavor), count))

    hypothesis.assume(boots([w for w in hosts.weighers if w != local.weigher]))
    assert boots(hosts.weighers)


def draw_collapsible(seed):
    """Two or three groups are alike, and host a can meet any hard rule."""
    chance = random.Random(seed)
    cloud = draw_cloud(chance)
    sure = (
        ['CUSTOM_NUMA_NODE_0', 'CUSTOM_PCIE_SWITCH_X'],
        ['CUSTOM_NUMA_NODE_1'],
    )
    for number, traits in enumerate(sure):
        cloud.add_provider(f'sure{number}', {'VGPU': 5}, traits, 'a')
    outside = chance.choice(
        [[], [SERVER], ['device_profile_0', 'device_profile_1']]
    )
    alike = '23' if len(outside) < 2 else '2'
    specs = {f'resources{suffix}:VGPU': '1' for suffix in '1' + alike}
    specs |= {'group_policy': 'none', **draw_soft_specs(chance)}
    both = ':'.join(alike)
    rules = ['', f'same_switch(1:{both})', f'group_resources={both}:!1']
    # These tell some of the groups apart, which collapsing must respect.
    rules += ['!same_numa(1:2)', 'group_distance(1:2)>0']
    rules += ['same_numa(1:ports)'] * (SERVER in outside)
    rules += ['!same_numa(accel.0:1)'] * (len(outside) == 2)
    for key in ('rp_weigher:require', 'rp_weigher:prefer'):
        if rule := chance.choice(rules):
            specs[key] = rule
    groups = [lab.group(suffix, VGPU=1) for suffix in outside]
    return cloud, lab.flavor(specs), groups


def test_collapsing_changes_no_score_and_no_feasible_host(local, monkeypatch):
    hosts = local.manager.host_manager
    monkeypatch.setattr(hosts, 'get_filtered_hosts', hosts.get_filtered_hosts)
    seen, did_collapse = lab.spy_on_candidates(local), []
    cases = soak.cases(20, 80)

    @hypothesis.settings(max_examples=cases)
    @hypothesis.given(st.sampled_from(range(cases)).map(draw_collapsible))
    def holds(case):
        cloud, flavor, groups = case
        with configured(collapse_candidates=False):
            expected = totals(local, cloud, flavor, groups=groups)
        listed = len(seen)
        assert 'a' in expected
        assert totals(local, cloud, flavor, groups=groups) == expected
        did_collapse.append(len(seen) < listed)

    holds()
    # Some rules leave nothing to collapse.
    assert sum(did_collapse) > 0.3 * cases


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
