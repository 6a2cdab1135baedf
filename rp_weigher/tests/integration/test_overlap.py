"""However a group's requests overlap, they end as if they had come in turn."""

import collections
import functools
import random
from unittest import mock

import greenlet
import hypothesis
from hypothesis import strategies as st
import pytest

from rp_weigher.cloud.data import Cloud, uuid_for
from rp_weigher.nova_plugin.groups import member_reader
from rp_weigher.tests import overlap_rig
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab

POLICIES = ['affinity', 'anti-affinity', 'soft-affinity', 'soft-anti-affinity']
RULES = [None, None, None, 'apart(rack)', 'apart(rack)<=2', 'together(rack)']
BOOTS = ['boot'] * 5 + ['boot two', 'boot on a broken host']
OTHERS = ['migration', 'confirmed migration', 'evacuation', 'delete']
VCPUS = 2

Case = collections.namedtuple(
    'Case',
    'policy per_host rule racks gpu_hosts earlier requests failure seed',
)


def draw_case(seed, policy):
    chance = random.Random(seed)
    racks = {
        rack: [
            chance.choice([1, 2, 4, 8]) for _ in range(chance.randint(1, 3))
        ]
        for rack in 'abcd'[: chance.randint(2, 4)]
    }
    kinds = chance.choice([['boot'], ['boot'], BOOTS, BOOTS + OTHERS * 2])
    requests = chance.choices(kinds, k=chance.randint(2, 5))
    needed = sum(kind in OTHERS for kind in requests)
    failure = chance.randint(1, 8 * len(requests)), chance.choice([None, 500])
    return Case(
        policy,
        chance.choice([1, 1, 2]) if policy == 'anti-affinity' else 1,
        chance.choice(RULES),
        racks,
        chance.choice([0, 0, 2]),
        max(needed, chance.choice([0, 0, 1])),
        requests,
        chance.choice([None, None, failure]),
        seed,
    )


def slots_of(case):
    return {
        f'{rack}{number}': slots
        for rack, hosts in case.racks.items()
        for number, slots in enumerate(hosts)
    }


def cloud_of(case):
    cloud, slots = Cloud(), slots_of(case)
    for number, (name, room) in enumerate(slots.items()):
        cloud.add_host(name, {'VCPU': VCPUS * room, 'MEMORY_MB': 4096 * room})
        if number < case.gpu_hosts:
            cloud.add_provider(f'{name}_gpu', {'VGPU': 1}, parent=name)
    for rack in case.racks:
        hosts = [name for name in slots if name[0] == rack]
        cloud.add_aggregate(rack, hosts, {'rack': rack})
    return cloud


class Run:
    """All of a case's requests, from an empty group."""

    def __init__(self, rig, case, stock=False, in_turn=False):
        self.rig, self.case = rig, case
        specs = {'rp_weigher:require': case.rule} if case.rule else {}
        self.flavor = lab.flavor(specs, VCPUS)
        self.chance = random.Random(case.seed)
        random.seed(case.seed)
        rig.start(cloud_of(case), case.policy, case.per_host, stock)
        rig.turns = overlap_rig.Turns(case.seed)
        self.uuids, self.done, self.tasks = [], {}, {}
        # By evacuated server: where its allocations stay.
        self.left = {}
        for _ in range(case.earlier):
            rig.boot(self.flavor, self.create(1))
        self.idle = sorted(rig.running())
        rig.calls = 0
        if case.failure and not (stock or in_turn):
            rig.failing_call, rig.status = case.failure
        requests = [
            functools.partial(self.request, number, kind)
            for number, kind in enumerate(case.requests)
            # Whether a boot comes before or after a delete is chance.
            if not (stock and kind == 'delete')
        ]
        for each in [[r] for r in requests] if in_turn else [requests]:
            rig.turns.run(each)
        rig.failing_call = None
        self.running = rig.running()
        self.boots = sum(
            done
            for number, done in self.done.items()
            if case.requests[number] == 'boot'
        )

    def create(self, count):
        uuids = [uuid_for(str(self.chance.random())) for _ in range(count)]
        self.uuids += uuids
        self.rig.create(*uuids)
        return uuids

    def request(self, number, kind):
        rig, done = self.rig, None
        self.tasks[number] = greenlet.getcurrent()
        if kind.startswith('boot'):
            uuids = self.create(1 + ('two' in kind))
            done = rig.boot(self.flavor, uuids, fails_once='broken' in kind)
        elif not self.idle:
            return
        elif kind == 'delete':
            return rig.delete(self.idle.pop())
        else:
            uuid = self.idle.pop()
            source = rig.running()[uuid]
            done = rig.move(self.flavor, uuid, kind.split()[-1])
            if done and kind == 'evacuation':
                self.left[uuid] = source
            if done and 'confirmed' in kind:
                rig.confirm(uuid)
        self.done[number] = done

    def counts(self, key=lambda host: host):
        return collections.Counter(map(key, self.running.values()))

    def by_rack(self):
        return self.counts(lambda host: host[0])


def check_nothing_is_broken(run):
    case, rig = run.case, run.rig
    if case.rule == 'together(rack)':
        assert len(run.by_rack()) <= 1
    elif case.rule:
        limit = 2 if '<=' in case.rule else 1
        assert max(run.by_rack().values(), default=0) <= limit
    for uuid in run.uuids:
        hosts = filter(None, [run.running.get(uuid), run.left.get(uuid)])
        assert rig.allocated(uuid) == dict.fromkeys(hosts, VCPUS)
    # An alternate is claimed with no check but the late one.
    if 'boot on a broken host' not in case.requests:
        assert not rig.late_refusals
    assert not [f for f in rig.heard.faults if f.where.value == 'plugin']


def check_refusals_were_due(run):
    """Nothing has made room, so a boot that fits now fitted then."""
    rig, kinds = run.rig, set(run.case.requests)
    if kinds <= {'boot', 'boot two', 'migration'}:
        for number, done in run.done.items():
            kind = run.case.requests[number]
            if (
                'boot' in kind
                and not done
                and run.tasks[number] != rig.unlucky
            ):
                uuids = run.create(1 + ('two' in kind))
                assert not rig.boot(run.flavor, uuids)


def check_soft_policies(run):
    case, slots = run.case, slots_of(run.case)
    if set(case.requests) != {'boot'} or case.failure or case.gpu_hosts:
        return
    if case.policy == 'soft-affinity' and not case.rule:
        assert sum(n < slots[host] for host, n in run.counts().items()) <= 1
    elif 'anti' in case.policy and case.rule != 'together(rack)':
        in_turn = Run(run.rig, case, in_turn=True)
        assert sorted(run.by_rack().values()) == sorted(
            in_turn.by_rack().values()
        )
        if 'soft' in case.policy:
            assert len(run.counts()) == len(in_turn.counts())


@pytest.fixture(scope='module')
def rig(tmp_path_factory):
    with overlap_rig.Rig(tmp_path_factory.mktemp('overlap')) as made:
        yield made


@pytest.mark.parametrize('policy', POLICIES)
@hypothesis.settings(
    max_examples=soak.cases(6, 150), phases=[hypothesis.Phase.generate]
)
@hypothesis.given(seed=st.integers(0, 2**32))
def test_overlapping_requests_do_no_harm(rig, policy, seed):
    case = draw_case(seed, policy)
    hypothesis.note(case)
    # Half of the time, as if the group had many members on their way.
    with mock.patch.object(member_reader, 'FEW', seed % 2 * member_reader.FEW):
        ours = Run(rig, case)
    check_nothing_is_broken(ours)
    boots = ours.boots + (rig.unlucky is not None)
    check_refusals_were_due(ours)
    check_soft_policies(ours)
    # Stock Nova ignores a rule. Which of two unlike requests gets the last
    # room is chance, and the check of refusals has covered those.
    if not case.rule and set(case.requests) <= {'boot', 'delete'}:
        assert boots >= Run(rig, case, stock=True).boots


def test_one_lost_call_does_not_break_a_hard_rule(rig):
    """That call lists the providers' generations."""
    with mock.patch.object(member_reader, 'FEW', 0):
        check_nothing_is_broken(Run(rig, draw_case(2048, 'soft-affinity')))


@pytest.mark.parametrize('call', range(9, 16))
def test_one_lost_call_does_not_refuse_a_member_that_gave_way(rig, call):
    """One of these calls is its second claim, on the last host left."""
    case = draw_case(26196, 'anti-affinity')._replace(failure=(call, None))
    with mock.patch.object(member_reader, 'FEW', 0):
        check_refusals_were_due(Run(rig, case))
