import concurrent.futures
import json

import pytest

from rp_weigher import exceptions
from rp_weigher.conf import mix_profile
from rp_weigher.conf import policies
from rp_weigher.records import mix_records
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.specs import extra_specs

VERSION_1 = """{"format": "rp-weigher-mix", "version": 1, "shapes": [
  {"weight": 3, "pieces": [{"resource_class": "VCPU", "amount": 2}]},
  {"weight": 1, "required": ["CUSTOM_A100"], "numa_nodes": 2, "pieces": [
    {"resource_class": "VGPU", "amount": 4, "times": 2,
     "required": ["CUSTOM_A100"], "forbidden": ["CUSTOM_OLD"]}]}]}"""
A100 = ('CUSTOM_A100',)
TWO_GPUS = mixes.Piece('VGPU', 4, 2, A100, ('CUSTOM_OLD',))


def cpus(count, **details):
    group = model.Group('', {'VCPU': count})
    return model.Request({'': group}, extra_specs.parse({}), **details)


def taught(learner, request):
    learner.learn(request)
    return learner.mix


def shares(learned):
    total = sum(weight for _, weight in learned.weights)
    return {s.totals()['VCPU']: w / total for s, w in learned.weights}


def test_version_1_is_read_and_written():
    read = mix_profile.from_json(json.loads(VERSION_1))
    assert read.weights == (
        (mixes.Shape((mixes.Piece('VCPU', 2),)), 3),
        (mixes.Shape((TWO_GPUS,), A100, (), 2), 1),
    )
    assert read.to_json() == json.loads(VERSION_1)


def test_alike_groups_are_one_piece():
    traits = frozenset(A100), frozenset({'CUSTOM_OLD'})
    groups = {s: model.Group(s, {'VGPU': 4}, *traits) for s in '12'}
    request = model.Request(groups, extra_specs.parse({}), traits[0])
    assert mix_learner.shape_of(request) == mixes.Shape((TWO_GPUS,), A100)


def test_a_steady_workload_keeps_its_mix_and_a_new_one_replaces_it():
    learner = mix_learner.Learner()
    seen = [taught(learner, cpus(1 + n % 4)) for n in range(4000)]
    # It is replaced only when it rests on many more requests.
    assert len(set(map(id, seen[100:]))) <= 7
    assert seen[3000] is seen[-1]
    assert shares(seen[-1]) == dict.fromkeys([1, 2, 3, 4], 0.25)
    for _ in range(8000):
        latest = taught(learner, cpus(9))
    assert shares(latest)[9] > 0.85


def test_a_rare_class_is_learned_at_once_and_followed():
    def gpus(count):
        group = model.Group('', {'VCPU': 1, 'VGPU': count})
        return model.Request({'': group}, extra_specs.parse({}))

    learner = mix_learner.Learner()
    for number in range(1100):
        taught(learner, cpus(1 + number % 150))
    assert 'VGPU' in taught(learner, gpus(1)).classes

    learner = mix_learner.Learner()
    for number in range(3000):
        rare = gpus(1 if number < 1000 else 8)
        latest = taught(learner, cpus(2) if number % 100 else rare)
    assert [s.totals().get('VGPU') for s, _ in latest.weights] == [None, 8, 1]


def test_one_projects_flood_counts_little():
    def after_flood(sizes):
        learner = mix_learner.Learner()
        for number in range(200):
            learner.learn(cpus(1 + number % 2, project_id=str(number % 5)))
        for size in sizes:
            learner.learn(cpus(size, project_id='flood'))
        learnt = shares(learner.mix)
        return 1 - learnt[1] - learnt[2]

    assert after_flood([64] * 2000) < 0.01
    # However it varies its flavors, it is one project among six.
    assert after_flood([63, 64] * 500) < 0.33


def place(learner, request, hosts, zone=None, taken=(), beside=()):
    learner.learn(request, mix_learner.Landing(taken, beside, zone, hosts))
    return [(n.zone, n.hosts) for n in learner.mix.needs]


def test_a_need_is_learnt_at_once_kept_in_a_profile_and_forgotten():
    learner = mix_learner.Learner()
    for _ in range(100):
        assert place(learner, cpus(1), 16) == []
    assert place(learner, cpus(1, zone='edge'), 4, 'edge') == [('edge', 0.25)]

    saved = mix_profile.from_json(learner.mix.to_json())
    assert saved == learner.mix
    restarted = mix_learner.Learner(saved)
    assert place(restarted, cpus(1, zone='edge'), 4, 'edge') == [
        ('edge', 0.25)
    ]

    for _ in range(9000):
        last = place(learner, cpus(1), 16)
    assert last == []


def test_a_need_shows_once_other_requests_have_had_more_hosts():
    learner = mix_learner.Learner()
    assert place(learner, cpus(1, zone='nova'), 2) == []
    assert place(learner, cpus(1), 16) == [(mixes.DEFAULT_ZONE, 0.125)]


def test_a_named_host_or_an_affinity_group_shows_no_need():
    learner = mix_learner.Learner()
    place(learner, cpus(1), 16)
    assert place(learner, cpus(2), 0) == []
    group = model.ServerGroup('affinity', frozenset())
    assert place(learner, cpus(3, server_group=group), 1) == []
    assert place(learner, cpus(4), 1) == [('', 1 / 16)]


def test_an_anti_affinity_groups_last_member_has_fewer_hosts():
    learner = mix_learner.Learner()
    place(learner, cpus(1), 8)
    group = model.ServerGroup('anti-affinity', frozenset())
    assert place(learner, cpus(2, server_group=group), 8) == []
    request = cpus(3, server_group=group, servers=5)
    assert place(learner, request, 8) == [('', 0.5)]


def test_a_group_has_a_need_of_its_own_while_few_hosts_are_to_spare():
    learner = mix_learner.Learner()
    group = model.ServerGroup('anti-affinity', frozenset())
    pair = cpus(2, server_group=group, servers=2)

    def is_kept_for(hosts):
        place(learner, pair, hosts)
        return any(need.is_apart for need in learner.mix.needs)

    assert not is_kept_for(5)
    assert is_kept_for(4)
    assert mix_profile.from_json(learner.mix.to_json()) == learner.mix
    assert not is_kept_for(5)


def test_many_sizes_in_one_zone_leave_room_for_another_zone():
    learner = mix_learner.Learner()
    place(learner, cpus(1), 16)
    place(learner, cpus(1, zone='b'), 8, 'b')
    for size in range(1, 40):
        needs = place(learner, cpus(size, zone='a'), 1, 'a')
    assert len(needs) == mixes.MAX_NEEDS and ('b', 0.5) in needs


def test_a_profile_of_shapes_alone_gives_needs_for_its_traits():
    learner = mix_learner.Learner(mix_profile.from_json(json.loads(VERSION_1)))
    place(learner, cpus(1), 16)
    assert [need.traits for need in learner.mix.needs] == [A100]


def test_only_the_most_wanted_device_has_bystanders():
    learner = mix_learner.Learner()
    for number in range(64):
        if number % 4:
            place(learner, cpus(1), 8, beside=['CUSTOM_NVME'])
        else:
            place(learner, cpus(2), 8, taken=['VGPU'], beside=['VGPU'])
    assert learner.mix.bystanders == 0


def test_memory_is_bounded():
    learner = mix_learner.Learner()
    for number in range(1, 5000):
        latest = taught(learner, cpus(number))
    assert len(latest.weights) == mixes.MAX_SHAPES
    most = mix_learner.MAX_COUNTED + mix_learner.REVIEW_EVERY
    assert len(learner._counts) <= most


def test_threads_lose_no_request(monkeypatch):
    monkeypatch.setattr(mix_learner, 'DECAY', 1.0)
    learner = mix_learner.Learner()
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(
            pool.map(lambda n: taught(learner, cpus(1 + n % 99)), range(3000))
        )
    assert sum(learner._counts.values()) == 3000


def test_a_profile_is_used_at_once_then_outgrown():
    profile = mixes.Mix.of({mix_learner.shape_of(cpus(2)): 1e6})
    learner = mix_learner.Learner(profile)
    seen = [taught(learner, cpus(8)) for _ in range(1100)]
    assert seen[0] is profile
    assert shares(seen[-1])[8] > 0.8


def test_the_largest_mix_fits_in_a_log_line_and_is_logged_once():
    largest = mixes.Mix.of(
        {
            mixes.Shape(
                (
                    mixes.Piece('MEMORY_MB', 1237 * n),
                    mixes.Piece('VCPU', n),
                    TWO_GPUS,
                ),
                A100,
            ): 1000 / n
            for n in range(1, 200)
        }
    )
    line = mix_records.line_if_due(largest)
    assert len(line) < 4096
    assert mix_records.from_line(f'INFO {line}\r\n') == largest
    assert mix_records.line_if_due(largest) is None
    with pytest.raises(ValueError, match='cut short'):
        mix_records.from_line(line[:-40])


@pytest.mark.parametrize(
    ('old', 'new', 'message'),
    [
        (']}]}', '', 'cut short'),
        (VERSION_1, '[' * 100_000, 'is not JSON'),
        ('rp-weigher-mix', 'rp-weigher-snapshot', 'not a mix'),
        ('"version": 1', '"version": 2', 'upgrade rp-weigher'),
        ('"weight": 3', '"weight": NaN', 'shapes[1].weight: found'),
        ('"amount": 2', '"amount": 0', 'amount: 0 is less than the min'),
        ('"pieces"', '"parts"', "add the key 'pieces'"),
    ],
    ids=lambda text: text[:15],
)
def test_a_bad_profile_names_the_option(tmp_path, old, new, message):
    path = tmp_path / 'profile.json'
    path.write_text(VERSION_1.replace(old, new))
    with pytest.raises(exceptions.ConfigError, match='_profile') as caught:
        policies.to_policy({'profile': str(path)})
    assert message in str(caught.value)
