"""Over a cloud's life, the one line refuses no more than stock Nova does."""

import itertools
import random

import pytest

from benchmarks import life_draws
from benchmarks import life_runs
from benchmarks.life_clouds import TRAIT
from benchmarks.life_clouds import Hosts
from benchmarks.life_clouds import Kind
from benchmarks.life_clouds import Life
from benchmarks.life_draws import without_devices
from rp_weigher.tests import soak

CARD = [('VGPU', 8)]
ONE = [('VGPU', 1)]
GPU = Kind(1, 'gpu', 8, 32, ONE)
OTHER_CARDS = [('CUSTOM_NVME', 1), ('CUSTOM_QAT', 1)]

KNOWN = {
    'a small zone': Life(
        [
            Hosts(8, 'a', 64, 256, devices=CARD, zone='a'),
            Hosts(4, 'b', 64, 256, zone='b'),
        ],
        [Kind(7, 'plain', 16, 64), GPU, Kind(3, 'zone', 8, 32, zone='b')],
        0.6,
        140,
    ),
    'a small zone of 20 hosts': Life(
        [
            Hosts(2, 'a-plain', 32, 128, zone='a'),
            Hosts(14, 'a-gpu', 32, 128, devices=CARD, zone='a'),
            Hosts(4, 'b', 32, 128, zone='b'),
        ],
        [Kind(7, 'plain', 8, 32), GPU, Kind(1.5, 'zone', 8, 32, zone='b')],
        0.65,
        130,
    ),
    'SR-IOV': Life(
        [
            Hosts(1, 'plain', 64, 256),
            Hosts(3, 'sriov', 64, 256, vfs=32),
            Hosts(7, 'gpu', 64, 256, devices=CARD),
        ],
        [Kind(6, 'plain', 16, 64), GPU, Kind(3, 'vf', 8, 32, takes_vf=True)],
        0.6,
        140,
    ),
    'anti-affinity': Life(
        [Hosts(3, 'plain', 32, 128), Hosts(2, 'gpu', 128, 512, devices=CARD)],
        [Kind(6, 'plain', 8, 32), GPU, Kind(1.5, 'apart', 8, 32, servers=3)],
        0.6,
        130,
    ),
    'resizes': Life(
        [Hosts(3, 'plain', 64, 256, 2), Hosts(5, 'gpu', 32, 256, 2, CARD)],
        [
            Kind(8, 'plain', 4, 32),
            Kind(1, 'gpu', 4, 32, ONE),
            Kind(1.2, 'resize', 40, 64, resizes='plain'),
        ],
        0.55,
        130,
    ),
    'plain hosts are the largest': Life(
        [Hosts(3, 'plain', 96, 512), Hosts(7, 'gpu', 32, 384, devices=CARD)],
        [
            Kind(10, 'plain', 4, 64),
            Kind(1, 'gpu', 4, 64, ONE),
            Kind(1, 'large', 40, 128),
        ],
        0.5,
        130,
    ),
    'virtual desktops': Life(
        [Hosts(2, 'plain', 32, 512, 4), Hosts(6, 'gpu', 32, 512, 4, CARD * 2)],
        [Kind(4, 'plain', 8, 16), Kind(6, 'gpu', 8, 16, ONE)],
        0.18,
        110,
    ),
    'only GPU hosts': Life(
        [Hosts(8, 'gpu', 32, 512, 4, CARD * 2)],
        [
            Kind(3, 'plain', 8, 16),
            Kind(4, 'gpu', 8, 16, ONE),
            Kind(2, 'two', 16, 32, [('VGPU', 2)]),
        ],
        0.2,
        110,
    ),
    'two idle classes': Life(
        [
            Hosts(6, 'plain', 64, 256, devices=OTHER_CARDS),
            Hosts(4, 'gpu', 64, 256, devices=CARD),
        ],
        [Kind(7, 'plain', 8, 32), GPU._replace(weight=2)],
        0.6,
        130,
    ),
    'pairs on three hosts': Life(
        [
            Hosts(1, 'big', 128, 512, devices=[('VGPU', 64)]),
            Hosts(2, 'small', 64, 256, devices=[('VGPU', 64)] * 2),
        ],
        [
            Kind(2, 'plain', 4, 16),
            Kind(3, 'gpu', 4, 16, ONE),
            Kind(1.5, 'pair', 4, 16, ONE, servers=2),
        ],
        0.9,
        110,
    ),
    'GPUs that nobody asks for': Life(
        [Hosts(2, 'plain', 32, 512, 4), Hosts(8, 'gpu', 32, 512, 4, CARD)],
        [Kind(1, 'plain', 8, 16)],
        0.11,
        60,
    ),
    'a required trait': Life(
        [
            Hosts(3, 'plain', 64, 256, traits=[TRAIT]),
            Hosts(7, 'gpu', 64, 256, devices=CARD),
        ],
        [
            Kind(6, 'plain', 16, 64),
            GPU,
            Kind(1.5, 'avx', 16, 64, traits=[TRAIT]),
        ],
        0.55,
        110,
        evacuates='plain-0',
    ),
}


def drawn(seed, workers=1):
    """Of every three, one has hosts whose CPU ratios differ."""
    return life_draws.drawn(seed, bool(seed % 3))._replace(workers=workers)


def harms(life, real_placement=False):
    ours = life_runs.play(life, real_placement=real_placement)
    return list(life_runs.harms(ours, life_runs.play(life, is_stock=True)))


@pytest.mark.parametrize('name', KNOWN)
def test_a_cloud_that_packing_can_harm(name):
    assert not harms(KNOWN[name])


def test_through_the_real_scheduler_and_placement():
    assert not harms(KNOWN['GPUs that nobody asks for'], real_placement=True)


def test_a_life_with_no_deletes_is_judged_by_its_end():
    hosts = [Hosts(1, 'plain', 32, 128)]
    life = Life(hosts, [Kind(1, 'plain', 8, 16)], fill=1.0, boots=3)
    assert life_runs.play(life).busiest == 3 * 8 / 32


def lasting_harms(life):
    """Other histories are played only if the first one shows harm."""
    return harms(life) and life_runs.lasting_harms(life)


def known_harm(request, why):
    request.applymarker(pytest.mark.xfail(reason=why, strict=True))


# Their special hosts are smaller than the GPU hosts, or special in two ways.
@pytest.mark.parametrize('seed', [180, 269, 292, 346, 400])
def test_a_drawn_cloud_with_small_special_hosts(seed):
    assert not lasting_harms(life_draws.drawn(seed))


# The first request for a few special hosts comes late; the hosts' disks run
# out first; a rare large request; a zone of far larger hosts than the others.
@pytest.mark.parametrize(
    'seed', soak.cases([821], [266, 392, 6244, 1068, 821])
)
def test_a_drawn_cloud_over_several_histories(seed):
    assert not life_runs.lasting_harms(life_draws.drawn(seed))


@pytest.mark.parametrize('seed', range(soak.cases(10, 300)))
def test_a_random_cloud(seed):
    assert not lasting_harms(life_draws.drawn(seed))


def has_a_trait(seed):
    return any(kind.traits for kind in life_draws.drawn(seed).kinds)


@pytest.mark.parametrize('marked_by', ['metadata', 'project'])
@pytest.mark.parametrize(
    'seed', soak.cases([1014], [1014, 1054, *filter(has_a_trait, range(90))])
)
def test_a_cloud_that_holds_some_requests_to_an_aggregate(seed, marked_by):
    life = life_draws.drawn(seed)._replace(marked_by=marked_by)
    assert not lasting_harms(life)


@pytest.mark.parametrize('marked_by', ['segment', 'segments', 'flavor'])
@pytest.mark.parametrize(
    'seed',
    [1120011, *soak.cases([], [1120022, *filter(has_a_trait, range(45))])],
)
def test_a_small_network_segment_or_a_flavor_that_few_hosts_take(
    seed, marked_by
):
    life = drawn(seed)
    assert not lasting_harms(life._replace(marked_by=marked_by))


@pytest.mark.parametrize('marked_by', ['capability', 'own filter', 'image'])
@pytest.mark.parametrize(
    'seed, workers',
    soak.cases(
        [(1300063, 16)],
        [*itertools.product([1300007, 1300042, 1300063], [1, 16])],
    ),
)
def test_hosts_that_a_filter_picks_in_other_ways(seed, workers, marked_by):
    life = drawn(seed, workers)
    assert not lasting_harms(life._replace(marked_by=marked_by))


# The first has few GPU hosts to strand, and the second a small zone of them.
@pytest.mark.parametrize('seed', [355, 950, *range(soak.cases(0, 40))])
def test_a_cloud_with_many_workers_that_each_learn_little(seed):
    assert not lasting_harms(life_draws.drawn(seed)._replace(workers=16))


# The smallest hosts are those with a trait, GPUs, SR-IOV, or nothing special.
SMALL_HOSTS = [(6336, 1), (6336, 16), (10164, 1), (10198, 16), (3972, 1)]


@pytest.mark.parametrize(
    'seed, workers', soak.cases([(10164, 1)], SMALL_HOSTS)
)
def test_small_hosts_that_stock_nova_fills_last(seed, workers):
    life = life_draws.drawn(seed, has_one_ratio=seed != 10164)
    assert not life_runs.lasting_harms(life._replace(workers=workers))


@pytest.mark.parametrize('seed', soak.cases([35025], [30033, 35025]))
def test_small_plain_hosts_are_not_run_far_busier_to_spare_gpu_hosts(seed):
    life = life_draws.drawn(seed, has_one_ratio=False)
    assert not life_runs.lasting_harms(life)


@pytest.mark.parametrize('seed', soak.cases([820036], [820036, 820897]))
def test_sriov_hosts_keep_the_room_that_novas_pci_weigher_gives_them(seed):
    life = life_draws.drawn(seed, has_one_ratio=seed % 3 > 0)
    assert not life_runs.lasting_harms(life._replace(workers=16))


def test_plain_hosts_are_not_crowded_while_nobody_asks_for_a_device():
    assert not harms(life_draws.drawn(740052, has_one_ratio=False))


def test_plain_servers_do_not_fill_gpu_hosts_for_their_low_cpu_ratio():
    life = life_draws.drawn(157, has_one_ratio=False)
    assert not life_runs.lasting_harms(life)


@pytest.mark.parametrize('seed', range(soak.cases(3, 100)))
def test_a_random_cloud_whose_cpu_ratios_differ(seed):
    life = life_draws.drawn(seed, has_one_ratio=False)
    assert not lasting_harms(life)


def with_local_disks(seed):
    return life_draws.with_local_disks(drawn(seed))


# The smallest disks are those of the hosts with a trait, or with GPUs.
@pytest.mark.parametrize(
    'seed, workers',
    soak.cases([(900163, 1)], [(900163, 1), (900079, 1), (900079, 16)]),
)
def test_special_hosts_that_run_out_of_disk_first(seed, workers):
    life = with_local_disks(seed)._replace(workers=workers)
    assert not life_runs.lasting_harms(life)


@pytest.mark.parametrize('seed', range(soak.cases(1, 100)))
def test_a_random_cloud_whose_disks_fill(seed):
    assert not lasting_harms(with_local_disks(seed))


def with_late_demand(seed, gpus_too=False):
    life = drawn(seed)
    return life_draws.with_late_demand(life, gpus_too)


# Hosts with a trait and with SR-IOV; with SR-IOV; two plain hosts among seven
# with GPUs.
LATE = [(931044, False), (931062, False), (940017, True)]


@pytest.mark.parametrize('seed, gpus_too', soak.cases(LATE[-1:], LATE))
def test_special_hosts_that_nobody_has_asked_for_in_a_long_time(
    seed, gpus_too
):
    assert not life_runs.lasting_harms(with_late_demand(seed, gpus_too))


@pytest.mark.parametrize('seed', range(soak.cases(1, 60)))
def test_a_random_cloud_whose_special_requests_come_late(request, seed):
    if seed == 38:
        known_harm(
            request, 'it is full, and we place more in the zone instead'
        )
    assert not lasting_harms(with_late_demand(seed, gpus_too=bool(seed % 2)))


@pytest.mark.parametrize('seed', range(soak.cases(1, 60)))
def test_a_random_cloud_whose_gpus_are_not_in_placement(seed):
    life = drawn(seed)
    assert not lasting_harms(life_draws.with_passthrough(life))


@pytest.mark.parametrize('is_pinned', [True, False], ids=['pinned', 'huge'])
@pytest.mark.parametrize(
    'seed', [*filter(has_a_trait, range(60))][: soak.cases(1, None)]
)
def test_a_random_cloud_where_few_hosts_pin_or_have_huge_pages(
    seed, is_pinned
):
    life = life_draws.with_unmarked_hosts(life_draws.drawn(seed), is_pinned)
    assert not lasting_harms(life)


@pytest.mark.parametrize('seed', soak.cases([1110166], [1110146, 1110166]))
def test_small_hosts_that_alone_have_huge_pages(seed):
    life = drawn(seed)
    assert not lasting_harms(life_draws.with_unmarked_hosts(life))


# In the first two, the hosts with SR-IOV would reach the limit first.
@pytest.mark.parametrize(
    'seed',
    [
        1100048,
        *soak.cases([], [1100049, 1100003, 1100025, *range(60)]),
    ],
)
def test_a_cloud_whose_hosts_reach_their_limit_on_servers(seed):
    life = drawn(seed)
    assert not lasting_harms(life_draws.with_server_limit(life))


@pytest.mark.parametrize('seed', soak.cases([1200039], [1200039, 1400112]))
def test_places_kept_for_gpus_do_not_crowd_hosts_that_are_very_busy(seed):
    life = drawn(seed)
    assert not lasting_harms(life_draws.with_server_limit(life))


@pytest.mark.parametrize(
    'seed, kinds, size',
    [
        (1700035, ['zone', 'trait'], 2),
        *soak.cases(
            [],
            [
                (1700022, ['gpu'], 2),
                *itertools.product(range(10), [['gpu'], ['trait']], [3]),
            ],
        ),
    ],
)
def test_special_requests_that_all_come_in_affinity_groups(seed, kinds, size):
    life = life_draws.in_affinity_groups(drawn(seed), kinds, size)
    assert not lasting_harms(life)


@pytest.mark.parametrize(
    'seed', [1700209, *soak.cases([], [1700153, 1700230, *range(20)])]
)
def test_new_workers_and_few_hosts_that_have_bandwidth(seed):
    assert not lasting_harms(life_draws.with_bandwidth(drawn(seed, 16)))


@pytest.mark.parametrize(
    'seed, workers',
    [
        (1700468, 16),
        *soak.cases([], [(1700410, 1), *itertools.product(range(20), [1])]),
    ],
)
def test_resizes_that_must_stay_in_their_cell(seed, workers):
    assert not lasting_harms(life_draws.with_two_cells(drawn(seed, workers)))


def test_a_trait_for_each_rack_changes_nothing():
    life = life_draws.drawn(950214, has_one_ratio=False)._replace(workers=16)

    def with_racks(racks):
        hosts = [
            its._replace(
                many=1, name=name, traits=[f'CUSTOM_RACK_{n % racks}']
            )
            for n, (name, its) in enumerate(life.each_host().items())
        ]
        return life_runs.play(life._replace(hosts=hosts))

    assert with_racks(8) == with_racks(1)


def with_nics(seed):
    return life_draws.with_nics(drawn(seed))


def with_numa_guests(seed):
    life = drawn(seed)
    return life_draws.with_numa_guests(without_devices(life))


BESIDE = {
    'nothing': lambda life: life,
    'soft groups': life_draws.in_soft_groups,
    'a tuned weigher': lambda life: life._replace(io_ops_multiplier=3),
}


# The first two have their near devices in a small zone, and the third on a few
# overcommitted hosts.
NEAR = [(with_numa_guests, 510014), (with_nics, 500020), (with_nics, 500076)]


@pytest.mark.parametrize(
    'beside, cloud',
    soak.cases(
        [*zip(BESIDE, NEAR, strict=True)], [*itertools.product(BESIDE, NEAR)]
    ),
)
def test_locality_does_not_crowd_the_hosts_that_offer_it(beside, cloud):
    draw, seed = cloud
    assert not harms(BESIDE[beside](draw(seed)))


@pytest.mark.parametrize('seed', [500020, 500076, *range(soak.cases(0, 20))])
def test_a_device_rule_that_every_host_meets_crowds_none(seed):
    life = with_nics(seed)
    kinds = [
        its._replace(prefers='group_distance(1:2)=2')
        if its.takes_gpus
        else its
        for its in life.kinds
    ]
    assert not lasting_harms(life._replace(kinds=kinds))


@pytest.mark.parametrize('draw', [with_nics, with_numa_guests])
@pytest.mark.parametrize('seed', range(soak.cases(1, 50)))
def test_a_random_cloud_where_only_some_hosts_offer_locality(seed, draw):
    assert not lasting_harms(draw(seed))


@pytest.mark.parametrize('policy', ['soft-affinity', 'soft-anti-affinity'])
@pytest.mark.parametrize(
    'draw', [with_nics, *soak.cases([], [with_numa_guests])]
)
@pytest.mark.parametrize('seed', range(soak.cases(1, 20)))
def test_a_random_cloud_of_soft_groups(seed, draw, policy):
    assert not lasting_harms(life_draws.in_soft_groups(draw(seed), policy))


def with_large_groups(seed):
    """Each group needs all, or all but one, of the hosts that it can use."""
    chance = random.Random(seed)
    card = [('VGPU', chance.choice([8, 16, 64]))]
    big = Hosts(chance.randint(1, 2), 'big', 128, 512, devices=card)
    small = Hosts(chance.randint(1, 3), 'small', 64, 256)
    hosts = [big, small._replace(devices=card * chance.choice([1, 2]))]
    if chance.random() < 0.4:
        hosts.append(Hosts(chance.randint(1, 3), 'plain', 64, 256))
    devices = ONE if chance.random() < 0.7 else ()
    usable = sum(its.many for its in hosts if its.devices or not devices)
    members = max(2, usable - chance.choice([0, 0, 1]))
    vcpus = chance.choice([4, 8])
    size = vcpus, 4 * vcpus
    kinds = [
        Kind(chance.uniform(1, 6), 'plain', *size),
        Kind(chance.uniform(1, 4), 'gpu', *size, ONE),
        Kind(
            chance.uniform(0.3, 1.2), 'apart', *size, devices, servers=members
        ),
    ]
    places = sum(its.many * its.cpus for its in hosts) / vcpus
    gpus = sum(its.many * its.amounts['VGPU'] for its in hosts)
    servers = sum(its.weight * its.servers for its in kinds)
    with_gpus = sum(its.weight * its.servers for its in kinds if its.devices)
    most = 0.7 * gpus * servers / with_gpus / places
    fill = min(chance.uniform(0.7, 0.92), most)
    return Life(hosts, kinds, fill, int(fill * places) + 120, seed)


@pytest.mark.parametrize('seed', soak.cases([83], [83, 142]))
def test_groups_with_no_device_that_need_every_small_host(seed):
    assert not life_runs.lasting_harms(with_large_groups(seed))


@pytest.mark.parametrize('seed', range(soak.cases(1, 200)))
def test_a_cloud_with_few_hosts_to_spare_for_its_groups(seed):
    assert not lasting_harms(with_large_groups(seed))


@pytest.mark.parametrize('policy', ['affinity', 'anti-affinity'])
@pytest.mark.parametrize('seed', range(soak.cases(1, 40)))
def test_a_cloud_whose_groups_grow_by_one_member_at_a_time(seed, policy):
    life, chance = life_draws.drawn(seed), random.Random(seed)
    like = chance.choice([k for k in life.kinds if k.name in ('plain', 'gpu')])
    member = like._replace(
        name='member', weight=like.weight / 4, joins=(4, policy)
    )
    others = [
        its._replace(weight=its.weight - member.weight * (its is like))
        for its in life.kinds
    ]
    assert not lasting_harms(life._replace(kinds=[*others, member]))


def test_asking_for_what_every_host_has_changes_nothing():
    """Nova adds OWNER_NOVA to each request, and Horizon names a zone."""
    life, common = KNOWN['resizes'], {'traits': ['OWNER_NOVA'], 'zone': 'nova'}
    life = life._replace(fill=life.fill * 1.5)
    asking = life._replace(
        hosts=[each._replace(**common) for each in life.hosts],
        kinds=[each._replace(**common) for each in life.kinds],
    )
    assert life_runs.play(asking) == life_runs.play(life)


@pytest.mark.parametrize('has_devices', [True, False])
@pytest.mark.parametrize(
    'case', soak.cases([*KNOWN][::2], [*range(100), *KNOWN])
)
def test_a_cloud_whose_load_is_measured(case, has_devices):
    life = KNOWN.get(case) or life_draws.drawn(case)
    life = life if has_devices else without_devices(life)
    assert not lasting_harms(life._replace(is_measured=True))


# Their coolest hosts are the only ones with a trait, or with GPUs.
@pytest.mark.parametrize(
    'seed, has_devices',
    [(23, False), (88, True), *soak.cases([], [(6336, False)])],
)
def test_measured_load_does_not_fill_special_hosts(seed, has_devices):
    life = life_draws.drawn(seed)
    life = life if has_devices else without_devices(life)
    assert not life_runs.lasting_harms(life._replace(is_measured=True))


# Small hosts have: devices that nobody asks for; a trait that most hosts have;
# GPUs that few requests ask for.
@pytest.mark.parametrize('seed', soak.cases([40031], [35067, 40031, 40719]))
def test_new_workers_that_must_guess_which_small_hosts_are_needed(seed):
    life = life_draws.drawn(seed, has_one_ratio=bool(seed % 3))
    assert not life_runs.lasting_harms(life._replace(workers=16))


UNDER_PRESSURE = {
    'pairs': KNOWN['pairs on three hosts']._replace(pressure_lasts=50),
    'GPUs': life_draws.drawn(80084)._replace(pressure_lasts=100),
    'SR-IOV, and no devices': without_devices(
        life_draws.drawn(82051)._replace(pressure_lasts=100)
    ),
    'overcommit, and no devices': without_devices(
        life_draws.drawn(12)._replace(pressure_lasts=50)
    ),
    'a zone, and new workers': without_devices(
        life_draws.drawn(82061)._replace(pressure_lasts=200, workers=16)
    ),
    'groups, and new workers': with_large_groups(156)._replace(
        pressure_lasts=50, workers=16
    ),
}


@pytest.mark.parametrize('name', UNDER_PRESSURE)
def test_keeping_off_pressure_does_not_fill_the_hosts_that_others_need(name):
    assert not harms(UNDER_PRESSURE[name])


def test_keeping_off_pressure_leaves_hosts_for_large_groups():
    life = with_large_groups(17)._replace(pressure_lasts=50)
    assert not life_runs.lasting_harms(life)


def test_pressure_through_the_real_scheduler_and_placement():
    assert not harms(UNDER_PRESSURE['pairs'], real_placement=True)


def with_no_devices(seed):
    return without_devices(life_draws.drawn(seed))


@pytest.mark.parametrize(
    'draw', [life_draws.drawn, with_large_groups, with_no_devices]
)
@pytest.mark.parametrize('seed', range(soak.cases(1, 100)))
def test_a_random_cloud_whose_hosts_come_under_pressure(request, seed, draw):
    if (seed, draw) == (44, with_large_groups):
        known_harm(
            request, 'it places more pairs, and so fewer single GPU boots'
        )
    assert not lasting_harms(draw(seed)._replace(pressure_lasts=50))
