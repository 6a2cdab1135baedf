"""Workloads as people write them, through the command."""

import json

import pytest

from rp_weigher.tests import commands
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import host

# Two servers fit, and each stays three days: the third of three is refused.
SMALL = described.description([host('h', 4)])
DAYS = 1, 2, 3, 13, 14, 15


def functions(network, count):
    kind = {'pci': '15b3:101e', 'type': 'type-VF'}
    return {**kind, 'count': count, 'physical_network': network}


def nfv(mix, requests=12, servers=(), **more):
    devices = [functions('left', 3), functions('right', 8)]
    return described.description(
        [
            host('a', 64, devices=devices, aggregates=['east']),
            host('b', 64, devices=devices, aggregates=['west']),
            host('plain', 64),
        ],
        servers,
        aggregates={n: {'availability_zone': n} for n in ('east', 'west')},
        workload={'requests': requests, 'mix': mix, **more},
    )


@pytest.fixture
def simulate(tmp_path):
    def simulate(cloud, *arguments, trace=None, **options):
        """Our column by measure, or else the error."""
        if trace:
            path = commands.write(tmp_path / 'trace.csv', trace)
            arguments += ('--workload', path)
        done = described.run(
            *(tmp_path, cloud, 'simulate', '--seeds=1', '--jobs=1'),
            *('--strategy=spread', *arguments),
            **options,
        )
        if done.status:
            return done.refusal()
        return {row['Measure']: row['spread'] for row in done.json()}

    return simulate


def dated(form, lifetime='259200', separator=','):
    rows = [('time', 'flavor', 'lifetime')]
    rows += [(form(day), 'c2', lifetime) for day in DAYS]
    return ''.join(separator.join(row) + '\n' for row in rows)


ISO = '2025-03-{:02}'.format
DOTS = '{:02}.03.2025'.format


def serial(day):
    return str(45716 + day)


@pytest.mark.parametrize(
    ('trace', 'arguments'),
    [
        (dated('{} Mar 2025'.format), ()),
        (dated('2025/03/{:02}'.format) + 'Total,,1555200\n', ()),
        (dated(DOTS, separator=';'), ['--time-format=day-first']),
        (dated(serial), ['--time-format=spreadsheet']),
    ],
)
def test_a_trace_gives_what_the_clean_one_would(simulate, trace, arguments):
    table = simulate(SMALL, *arguments, trace=trace)
    assert (table['Requests placed'], table['Requests refused']) == (4, 2)


@pytest.mark.parametrize(
    ('trace', 'said'),
    [
        (dated(DOTS), '2025-01-03 or 2025-03-01: give --time-format day-'),
        (dated(serial), 'the date 2025-03-01: give --time-format number or'),
        (dated(ISO, '259.200', ';'), '259.200 could be 259200 or 259.2'),
        (dated(ISO, '"3,600"'), 'line 2: lifetime 3,600 could be 3600 or 3.6'),
    ],
)
def test_a_cell_with_two_meanings_is_refused(simulate, trace, said):
    assert said in simulate(SMALL, trace=trace)


def test_quoted_numbers_are_numbers(tmp_path, simulate):
    cloud = {
        'version': '4',
        'hosts': [
            host('7', '8', count='2', allocation_ratios={'VCPU': '1.5'})
        ],
        'flavors': {'f': {'vcpus': '4', 'ram_mb': '512'}},
        'servers': [described.server('s', 'f', '7-1', locked='true')],
        'workload': {'requests': '7', 'mix': {'f': '2'}},
    }
    [row] = described.run(tmp_path, cloud, 'capacity').json()
    assert row['Fits'] == simulate(cloud)['Requests placed'] == 5


@pytest.mark.parametrize('placement', ['memory', 'real'])
def test_ports_take_functions_of_their_network(simulate, placement):
    running = described.server('old', 'c1', 'a', sriov_ports=['left'])
    cloud = nfv({'c1': {'sriov_ports': ['left', 'right']}}, 6, [running])
    table = simulate(cloud, f'--placement={placement}')
    assert table['Requests placed'] == 5
    assert table['PCI 15b3:101e on left used (%)'] == 100
    assert table['PCI 15b3:101e on right stranded (%)'] == 68.8  # 11 of 16


def test_functions_that_a_request_can_take_are_not_stranded(simulate):
    table = simulate(nfv({'c1': [1, {'sriov_ports': ['right']}]}))
    assert 0 < table['PCI 15b3:101e on right used (%)'] < 75
    assert table['PCI 15b3:101e on right stranded (%)'] == 0


def test_functions_that_nothing_asks_for_are_not_drawn(
    simulate, tmp_path, monkeypatch
):
    from rp_weigher.simulator import host_picture

    drawn = []
    monkeypatch.setattr(
        host_picture,
        '_bars',
        lambda _, hosts, name: drawn.append((name, hosts)),
    )
    simulate(nfv({'c1': 1}), '--report', tmp_path / 'page.html')
    assert [(name, len(hosts)) for name, hosts in drawn] == [('VCPU', 3)] * 2
    assert not any(h.classes[n].stranded for n, hosts in drawn for h in hosts)


@pytest.mark.parametrize(('zone', 'fit'), [('east', 3), (['east', 'west'], 6)])
def test_zones_of_a_mix(simulate, zone, fit):
    cloud = nfv({'c1': {'sriov_ports': ['left']}}, 20, zone=zone)
    assert simulate(cloud)['Requests placed'] == fit


def test_zones_and_ports_of_a_trace(simulate):
    trace = 'flavor,zone,sriov_ports\n' + 'c1,west,left left\n' * 2
    assert simulate(nfv({'c1': 1}), trace=trace)['Requests placed'] == 1


def test_ports_need_their_network_and_their_filter(simulate):
    said = simulate(nfv({'c1': {'sriov_ports': ['lefty']}}))
    assert "no physical network 'lefty': did you mean 'left'" in said
    cloud = nfv({'c1': {'sriov_ports': ['left']}})
    assert 'needs PciPassthroughFilter' in simulate(cloud, conf='')


def test_the_first_lines_do_not_recommend_crowding(tmp_path):
    cloud = described.description(
        [host('h', 4, count=4, allocation_ratios={'VCPU': 4})],
        workload={'requests': 16, 'mix': {'c1': 1}},
    )
    asked = 'simulate', '--seeds=1', '--jobs=1', '--strategy=pack'
    done = described.run(tmp_path, cloud, *asked, form='table')
    answer, stock, pack = done.out.splitlines()[:3]
    assert answer == (
        'It is a trade, since every setting that gains has a risk: pack gives '
        '3 of the hosts empty (stock 0), but a CPU overcommit of 4 on the '
        'busiest host (stock 1) and 1 of the hosts crowded (stock 0).'
    )
    assert stock.startswith('Stock Nova: 0 of 16 requests refused; a CPU')
    assert 'ms to schedule' in stock
    assert pack.startswith('pack. Better: 3 of the hosts')


def test_a_profile_has_the_ports(tmp_path):
    path = tmp_path / 'mix.json'
    cloud = nfv({'c1': [1, {'sriov_ports': ['left']}]})
    done = described.run(tmp_path, cloud, 'simulate', '--save-profile', path)
    assert done.json() == [{'Flavor': 'c1', 'Servers': 12}]
    assert json.dumps(json.loads(path.read_text())).count('SRIOV_NET_VF') == 1
