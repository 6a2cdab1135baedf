"""``--add``, and the mixes, losses, forecasts and page of ``capacity``."""

import dataclasses
import datetime
import functools
import html
import re
import shlex

import pytest
import yaml

from benchmarks import forecasts
from rp_weigher.capacity import usage
from rp_weigher.cloud.data import Cloud, Flavor, uuid_for
from rp_weigher.tests import commands
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server

DAY = 24 * 3600
END = datetime.datetime(2026, 6, 1, tzinfo=datetime.timezone.utc).timestamp()


def growing(ages=range(32), days=32, name='one'):
    """A snapshot of two hosts of 32 CPUs. Servers of one CPU are so old."""
    cloud = Cloud(is_snapshot=True, history=(END - days * DAY, END))
    one = cloud.flavors[name] = Flavor(name)
    for each in 'ab':
        cloud.add_host(each, {'VCPU': 32, 'MEMORY_MB': 65536}, ['OWNER_NOVA'])
    cloud.add_aggregate('east', 'ab', {'availability_zone': 'east'})
    for number, age in enumerate([*ages, days]):
        made = cloud.add_server(
            f's{number}',
            one,
            'ab'[number % 2],
            created_at=END - (age + 0.5) * DAY,
        )
        made.allocations = {made.host: {'VCPU': 1, 'MEMORY_MB': 1024}}
        for held, amount in made.allocations[made.host].items():
            cloud.providers[made.host].inventories[held].used += amount
        cloud.hosts[number % 2].instances.append(made.uuid)
    # It shows that the deleted servers have not been purged.
    cloud.deleted.append(gone(made, END - days * DAY))
    return cloud


def gone(like, when):
    return dataclasses.replace(
        like,
        uuid=uuid_for(f'{like.uuid} {when}'),
        deleted_at=when,
        allocations={},
    )


def added(tmp_path, **document):
    text = yaml.safe_dump({'version': 3, **document})
    return '--add', commands.write(tmp_path / 'new.yaml', text)


def test_added_hosts_join_the_clouds_zone_and_take_its_servers(tmp_path):
    new = added(
        tmp_path,
        hosts=[host('new', 40, aggregates=['east'])],
        flavors={'big': flavor(40, {'trait:OWNER_NOVA': 'required'})},
    )
    run = functools.partial(described.run, tmp_path, growing())

    rows = run('capacity', '--by=zone', *new).json()
    assert {(r['Flavor'], r['Scope'], r['Fits']) for r in rows} == {
        *(('one', 'cloud', 71), ('one', 'east', 71)),
        *(('big', 'cloud', 1), ('big', 'east', 1)),
    }
    assert run('explain', '--flavor=big', *new).json()[0]['Host'] == 'new'
    moves = run('plan', 'empty', 'a', 'b', *new).json()
    assert {(row['To'], row['Kind']) for row in moves} == {('new', 'live')}


def test_added_numa_nodes_do_not_make_a_count_exact(capacity, tmp_path):
    """The snapshot does not show those of the cloud's own hosts."""
    new = added(
        tmp_path,
        hosts=[host('new', numa_nodes=2)],
        flavors={'numa': flavor(1, {'hw:numa_nodes': 1})},
    )
    [row] = capacity(growing(), '--flavor=numa', *new).json()
    assert (row['Fits'], row['Unknown']) == (39, 'NUMA')


@pytest.mark.parametrize(
    ('document', 'said'),
    [
        ({'hosts': [host('a')]}, "has a 'a' already"),
        ({'flavors': {'one': flavor(2)}}, "another flavor 'one'"),
        (
            {
                'hosts': [host('new', aggregates=['east'])],
                'aggregates': {'east': {'availability_zone': 'west'}},
            },
            'does not have that availability_zone',
        ),
    ],
)
def test_what_clashes_with_the_cloud_is_refused(
    capacity, tmp_path, document, said
):
    line = capacity(growing(), *added(tmp_path, **document)).refusal()
    assert 'new.yaml' in line
    assert said in line


def test_a_mix_counts_whole_sets_and_says_what_runs_out(capacity):
    gpus = [{'count': 4, 'resources': {'VGPU': 1}}]
    cloud = description(
        [host('a', 20, devices=gpus)],
        flavors={'gpu': flavor(2, {'resources:VGPU': 1})},
    )
    [row] = capacity(cloud, '--mix', 'gpu=1, c2=2').json()
    assert (row['Flavor'], row['Fits'], row['Exact']) == ('mix', 3, True)
    assert row['Limited by'] == 'c2: VCPU'
    assert (row['Unusable']['VCPU'], row['Unusable']['VGPU']) == (2, 1)

    [row] = capacity(cloud, '--mix', 'gpu=2,c1=1').json()
    assert (row['Fits'], row['Limited by']) == (2, 'gpu: VGPU')
    assert 'no flavor' in capacity(cloud, '--mix', 'gpus=1').refusal()


def test_the_worst_loss_is_first_and_fails_the_check(capacity):
    cloud = description(
        [host('a'), host('b', 4), host('c', 4)],
        [server('wide', 'c6', 'a'), server('small', 'c1', 'b')],
    )
    asked = '--flavor=c1', '--without-each=host'
    done = capacity(cloud, *asked, '--fail-if-stuck')

    assert [
        (r['Without'], r['Stuck servers'], r['Fits']) for r in done.json()
    ] == [*(('a', ['wide'], 7), ('b', [], 5), ('c', [], 5))]
    assert (done.status, capacity(cloud, *asked).status) == (1, 0)
    assert 'wide: no host takes it: short of VCPU' in done.err
    cloud['servers'].pop(0)
    assert capacity(cloud, *asked, '--fail-if-stuck').status == 0


def test_steady_growth_runs_out_on_the_day_that_it_fills_the_cloud(capacity):
    [row] = capacity(growing(), '--forecast').json()

    assert (row['Fits'], row['Growth a day']) == (31, 1)
    assert (row['Runs out'], row['Forecast']) == ('2026-07-03', 'VCPU')


def test_growth_is_net_of_deletions_and_flavors_compete(capacity):
    cloud = growing(range(48), 48)
    other = cloud.flavors['other'] = Flavor('other')
    for number, each in enumerate(list(cloud.servers.values())[:48]):
        if number % 2:
            each.flavor = other
        cloud.deleted.append(gone(each, each.created_at + 60))

    rows = capacity(cloud, '--forecast').json()
    assert [row['Growth a day'] for row in rows] == [0.5, 0.5]
    assert {row['Runs out'] for row in rows} == {'2026-06-17', '2026-06-19'}


def test_less_even_growth_has_a_range(capacity):
    [row] = capacity(growing([*range(32), 2, 13, 21, 28]), '--forecast').json()
    assert row['Earliest'] < row['Runs out'] < row['Latest']


@pytest.mark.parametrize(
    ('ages', 'days', 'said'),
    [
        (range(10), 10, 'too short'),
        ([3] * 20, 32, 'too uneven'),
        ([1, 10, 20], 32, 'too few'),
        ([], 32, 'not growing'),
        ([*range(32), *range(8)], 32, 'speeding up, from 1.0 to 1.5 servers'),
        ([*range(32), *range(16, 24)][4:], 32, 'slowing down'),
        (range(0, 32, 2), 32, 'not within 32 days'),
    ],
)
def test_it_says_when_it_cannot_give_a_date(capacity, ages, days, said):
    [row] = capacity(growing(ages, days), '--forecast').json()
    assert row['Runs out'] is None
    assert said in row['Forecast']


def test_a_steady_flavor_has_no_date_beside_one_that_speeds_up(capacity):
    cloud = growing([*range(32), *range(8)])
    other = cloud.flavors['other'] = Flavor('other')
    for each in list(cloud.servers.values())[32:40]:
        each.flavor = other
    [row] = capacity(cloud, '--forecast', '--flavor=one').json()
    assert (row['Growth a day'], row['Runs out']) == (1, None)
    assert 'the growth on its hosts is speeding up' in row['Forecast']


@pytest.mark.parametrize(
    ('kept', 'growth', 'said'),
    [
        (0, None, 'no deleted server'),
        (7, None, 'too short, with 6 days since its first deletion'),
        (17, 0, 'not growing'),
    ],
)
def test_survivors_of_a_purge_are_not_growth(capacity, kept, growth, said):
    """Each day one server comes and one goes."""
    cloud = growing()
    oldest = list(cloud.servers.values())[-1]
    cloud.deleted = [gone(oldest, END - (n + 0.5) * DAY) for n in range(kept)]
    [row] = capacity(cloud, '--forecast').json()
    assert (row['Growth a day'], row['Runs out']) == (growth, None)
    assert said in row['Forecast']


def test_growth_that_speeds_up_is_in_range_or_has_no_date():
    demand = forecasts.DEMANDS['doubling in 180 days']
    outcomes = [forecasts.backtest(demand, seed) for seed in range(3)]
    assert all(each.error is None or each.is_in_range for each in outcomes)


def test_the_first_half_of_a_history_foretells_the_second():
    outcomes = [
        forecasts.backtest(forecasts.DEMANDS['steady'], n) for n in range(3)
    ]
    assert all(abs(each.error) <= each.ahead / 3 for each in outcomes)
    assert sum(each.is_in_range for each in outcomes) >= 2


def test_a_forecast_needs_a_history(capacity):
    assert (
        '--history'
        in capacity(description([host('a')]), '--forecast').refusal()
    )


def test_the_page_has_each_answer_and_keeps_names_as_text(capacity, tmp_path):
    path = tmp_path / 'review.html'
    cloud = growing(name='<script>')

    assert capacity(cloud, '--report', path).json() == capacity(cloud).json()

    page = path.read_text()
    assert '<script>' not in page
    assert (
        'The first flavor to run out is &lt;script&gt;, around 2026-07-03'
        in page
    )
    assert 'would leave 1 of its servers with nowhere to go' in page
    assert page.count('<img ') == 2  # the trend, and the forecast
    assert '>east<' in page


def test_the_page_opens_with_what_needs_a_decision(capacity, tmp_path):
    path = tmp_path / 'review.html'
    gpus = [{'count': 2, 'resources': {'PGPU': 1}}]
    both = {'resources1:PGPU': 1, 'resources2:PGPU': 1, 'group_policy': 'none'}
    cloud = description(
        [
            host('gpu', count=3, devices=gpus),
            host('"><b>', 4, allocation_ratios={'VCPU': 2}, load=0.93),
            host('off', status='disabled'),
        ],
        [
            server('g', 'one', 'gpu', count=3),
            server('busy', 'c1', '"><b>', count=7),
        ],
        {'one': flavor(1, {'resources:PGPU': 1}), 'two gpus': flavor(1, both)},
    )

    assert capacity(cloud, '--report', path, '--flavor=two gpus').json()

    page = path.read_text()
    assert '<b>:' not in page and '"><b>"' not in page
    items = re.findall('<li>(.*?)</li>', page.partition('</ol>')[0])
    said = [html.unescape(re.sub('</?code>', '', item)) for item in items]
    assert said == [
        'No two gpus fits, though 3 PGPU are free. rp-weigher plan room-for '
        "'two gpus'",
        'VCPU is 88% allocated on the hosts with 4 VCPU, 64 GiB.',
        'Under pressure, or over 80% busy: "><b>. rp-weigher plan relieve',
        'Disabled or down, and not counted: off.',
    ]
    assert '10 of 32' in page and 'overcommit 1.8 of 2.0' in page
    for title in ('gpu-1: 50% PGPU', ': 93% CPUs busy', 'gpu-1: not measured'):
        assert page.count(f'{title}"') == 1
    command = shlex.split(said[0].partition('rp-weigher ')[2])
    freed = described.run(tmp_path, cloud, *command, '--allow-cold')
    assert (freed.status, len(freed.json())) == (0, 1)


def test_the_trend_is_what_was_allocated():
    points = usage.trend(growing())['vCPUs']
    assert (points[0], points[-1]) == ((END - 32 * DAY, 1), (END, 33))
