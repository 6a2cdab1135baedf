"""With no setting, recent requests decide how hosts' devices are filled."""

import json
import random

import pytest

from rp_weigher.cloud.data import Cloud, Flavor, uuid_for
from rp_weigher.tests import commands
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.tools import described


def slice_of(units):
    return Flavor(f'g{units}', 1, 1024, 0, {'resources:VGPU': str(units)})


def cards(*used, size=10):
    """A host for each card of so many units, and one with none."""
    cloud = Cloud()
    cloud.add_host('plain', lab.size(4))
    for name, units in zip('abcdef', used, strict=False):
        cloud.add_host(name, lab.size(64, 256))
        cloud.add_provider(f'{name}0', {'VGPU': (size, units)}, parent=name)
    return cloud


def decision(flavor, requests, **options):
    """After so many that took 2 units or 5, on another cloud."""
    with lab.scheduler(cards(0, size=100), **options) as nova:
        for number in range(requests):
            nova.boot(nova.spec(slice_of((2, 5, 5, 5)[number % 4])))
        nova.load(cards(5, 3))
        heard = nova.record()
        nova.boot(nova.spec(flavor))
    return heard.decisions[0]


def test_a_slice_leaves_room_for_the_size_that_is_usually_asked_for():
    """The fuller card would be left with 3 units, and the other with 5."""
    assert decision(slice_of(2), 4).winner.host == 'a'

    made = decision(slice_of(2), 16)
    assert (made.winner.host, made.decided_by()) == ('b', 'devices')
    assert f'for mix {made.mix.id}' in made.reason()


def test_a_class_with_a_strategy_of_its_own_follows_that():
    options = {'resources': ['*', 'VGPU:1:spread']}
    cold, warm = (decision(slice_of(2), n, **options) for n in (0, 16))
    assert [(s.host, s.weight) for s in warm.standings] == [
        (s.host, s.weight) for s in cold.standings
    ]


def test_a_host_with_no_device_is_scored_as_before():
    cold, warm = (decision(lab.flavor(), n).winner for n in (0, 16))
    assert (warm.host, warm.weight) == ('plain', cold.weight)


def test_explain_learns_from_the_clouds_servers(tmp_path):
    cloud, chance = cards(*[0] * 6), random.Random(0)
    for host in cloud.hosts[1:]:
        cloud.providers[host.uuid].inventories[
            'VCPU'
        ].total += chance.randrange(9)
        for n in (1, 2):
            cloud.add_provider(
                f'{host.name}{n}', {'VGPU': 10}, parent=host.name
            )
    cloud.flavors = {f.name: f for f in map(slice_of, (2, 3, 5))}
    conf = commands.write(tmp_path / 'nova.conf', commands.ENABLED)
    uuids = {p.name: p.uuid for p in cloud.providers.values()}
    flavors = chance.choices(list(cloud.flavors.values()), k=30)
    with lab.scheduler(cloud) as nova:
        heard = nova.record()
        booted = [nova.boot(nova.spec(flavor))[0] for flavor in flavors]
    agreed = 0
    for number, (flavor, one) in enumerate(zip(flavors, booted, strict=True)):
        if number >= 24:
            path = commands.save(cloud, tmp_path / 'cloud.json')
            asked = '--flavor', flavor.name, '--config-file', conf, '-fjson'
            first = commands.run('explain', '--cloud', path, *asked).json()[0]
            assert heard.decisions[number].mix.id in json.dumps(first)
            weights = {
                s.host: s.weight for s in heard.decisions[number].standings
            }
            assert weights[first['Host']] == pytest.approx(weights[one.host])
            agreed += first['Result'] == 'chosen'
        held = {
            uuids[name]: amounts for name, amounts in one.allocations.items()
        }
        made = cloud.add_server(
            f's{number}',
            flavor,
            one.host,
            allocations=held,
            created_at=number + 1,
        )
        next(h for h in cloud.hosts if h.uuid == made.host).instances.append(
            made.uuid
        )
        for uuid, amounts in held.items():
            for name, amount in amounts.items():
                cloud.providers[uuid].inventories[name].used += amount
    assert agreed >= 3


@pytest.mark.parametrize(
    ('servers', 'strategy', 'is_named'),
    [(16, '', True), (15, '', False), (16, 'pack', True)],
)
def test_a_count_that_rests_on_it_says_so(
    tmp_path, servers, strategy, is_named
):
    """Too few servers to have learnt from leave no doubt."""
    cloud = cards(0, 0)
    cloud.hosts[0].instances = [uuid_for(str(n)) for n in range(servers)]
    cloud.flavors = {f.name: f for f in map(slice_of, (2, 5))}
    setting = f'resource_provider_strategy = {strategy}' * bool(strategy)
    [row] = described.run(
        *(tmp_path, cloud, 'capacity', '--mix', 'g2,g5'),
        conf=commands.ENABLED + setting,
    ).json()
    assert row['Fits'] == 2
    assert ('the learnt demand' in row['Unknown']) == is_named
