"""Each benchmark runs at a tiny size, ends well and prints its figures."""

import pathlib
import re

import pytest

import benchmarks
from benchmarks import commands
from rp_weigher.cli import main
from rp_weigher.tests.benchmarks import forked
from rp_weigher.tests.benchmarks import made_up_data

# Each command line, and some of what it prints. A # stands for a number.
ALONE = {
    'bursts --seeds 1 --boots 1': '4 workers, 1 boots: stock #, #, #; ours #',
    'capacity --hosts 3 --flavor general0.2': '3 hosts, # servers, 1 flavors',
    'commands --sites pool --only empty': 'plan empty az1-gp-1 #',
    'domains DATA --requests 2': 'groups, levels set: requests #; refused #',
    'exchanges DATA': 'tiny: 2 of 3 hosts emptied, 2 moves',
    'forecasts --seeds 1 --only steady': 'steady: 1 of 1 dated, # days ahead',
    'life --clouds 1': 'idle GPUs (%) # #',
    'losses --hosts 4 --shared-storage': '4 hosts, # servers, # rows: # s',
    'maintenance equal --hosts 4 --loads 0.6': '60%, # servers: # waves',
    'maintenance traces --data DATA --hosts 4 --loads 0.6': (
        'numa_vms at 60%, # servers: # waves'
    ),
    'measured_load DATA --hosts 2 --days 1 --seeds 1 --trace google': (
        'ours+relief #% of the time'
    ),
    'packing DATA --only paper --only openb --only workers --variant default '
    '--seeds 1 --plot DATA/plot.png': 'four workers GPUs allocated (%): #',
    'packing DATA --only numa --variant C1 --contestant defragment '
    '--seeds 1': 'hosts needed: #',
    'packing DATA --only azure --contestant "stock packing" --seeds 1': (
        'hosts needed: #'
    ),
    'packing DATA --only scale --variant 10': 'placed: #',
    'pcie_discovery --functions 64 --runs 1': 'one_pool # functions # groups',
    'planning DATA --hosts 6 --seeds 0': 'numa_vms hosts 6 0 #: # # #, #',
    'planning_scale DATA medium --hosts 2': 'relieve: # s after # s',
    'planning_scale DATA allocated': 'GPUs allocated: #%, #% after # moves',
    'scheduling added scaling leak --hosts 10 --rounds 1 --requests 5': (
        '5 requests after a warm-up: # allocated blocks'
    ),
    'snapshot --hosts 2 --children 1': 'check: # s; CPU: # s',
}
WITH_SERVICES = {
    'domain_cost --hosts 21 --servers 1 --rounds 1': (
        'apart(rack) preferred: # s, #x stock'
    ),
    'group_cost --hosts 11 --rounds 1': 'with a scheduler CPU stock # s',
    'metrics 5': '5 hosts: a request # ms; counting # ms',
    'snapshot_database --hosts 2 --servers 4 --archived 2': (
        '4 servers and 2 deleted ones'
    ),
    'whole_request 1-gpu burst pressure memory --hosts 3 --rounds 1': (
        '3 hosts, 28 flavors: # MB kept'
    ),
}
WITH_PROMETHEUS = 'pressure_agent --hosts 2 --children 1'
# cloud/test_tiny_benchmarks.py runs these.
ON_THE_CLOUD = ['groups_at_once', 'load']


@pytest.fixture(scope='module')
def data(tmp_path_factory):
    made_up_data.write(directory := tmp_path_factory.mktemp('data'))
    return directory


@pytest.fixture(scope='module')
def results_with_services(tmp_path_factory):
    lines = list(WITH_SERVICES)
    results = forked.run(lines, tmp_path_factory.mktemp('services'), True)
    return dict(zip(lines, results, strict=True))


def check(result, figures):
    assert result.failure is None, result.failure
    pattern = re.escape(figures).replace(r'\#', r'[-+]?\d[\d.]*')
    assert re.search(pattern, ' '.join(result.out.split())), result.out


def test_no_benchmark_is_left_out():
    sources = pathlib.Path(benchmarks.__file__).parent.glob('*.py')
    programs = {p.stem for p in sources if "'__main__'" in p.read_text()}
    lines = [*ALONE, *WITH_SERVICES, WITH_PROMETHEUS, *ON_THE_CLOUD]
    assert {line.split()[0] for line in lines} == programs


@pytest.mark.parametrize('line', ALONE)
def test_alone(line, data, tmp_path):
    [result] = forked.run([line.replace('DATA', str(data))], tmp_path)
    check(result, ALONE[line])


@pytest.mark.parametrize('line', WITH_SERVICES)
def test_with_services(line, results_with_services):
    check(results_with_services[line], WITH_SERVICES[line])


def test_with_prometheus(tmp_path):
    # It gives up if a starved Prometheus has missed its scrapes.
    for _ in range(5):
        [result] = forked.run([WITH_PROMETHEUS], tmp_path)
        if 'hosts have a trait, not' not in (result.failure or ''):
            break
    check(result, '--clear # s # MB')


@pytest.mark.parametrize('line', commands.COMMANDS.values())
def test_the_commands_that_are_timed_still_parse(line):
    """To run them all would take over a minute."""
    app = main.App()
    kind, name, words = app.command_manager.find_command(line.split())
    files = ['--cloud', 'site.yaml', '--config-file', 'nova.conf']
    assert kind(app, None).get_parser(name).parse_args([*words, *files])
