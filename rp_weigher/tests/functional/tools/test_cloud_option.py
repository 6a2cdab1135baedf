"""Every command reads both kinds of cloud file."""

import pytest

from rp_weigher.cloud import loader
from rp_weigher.tests import commands
from rp_weigher.tests import manual

DESCRIPTION = """\
hosts:
  - name: gpu
    resources: {VCPU: 8, MEMORY_MB: 8192}
    devices: [{resources: {VGPU: 2}}]
  - name: plain
    resources: {VCPU: 8, MEMORY_MB: 8192}
flavors:
  vgpu: {vcpus: 1, ram_mb: 512, extra_specs: {"resources:VGPU": 1}}
  odd: {vcpus: 1, ram_mb: 512, extra_specs: {"rp_weigher:require": "x"}}
"""


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands.write(tmp_path / 'nova.conf', commands.ENABLED)
    commands.write(tmp_path / 'trace.csv', 'flavor\nvgpu\n')
    commands.write(tmp_path / 'cloud.YML', DESCRIPTION)
    for name in ('cloud.json', 'snapshot.yaml'):
        commands.save(loader.load('cloud.YML'), tmp_path / name)


@pytest.fixture(params=['cloud.YML', 'cloud.json'])
def cloud(request):
    return f'--cloud {request.param}'


def run(line):
    return commands.run(*line.split(), '-f', 'json')


def test_only_a_snapshot_says_that_it_is_one():
    assert loader.load('cloud.json').is_snapshot
    assert not loader.load('cloud.YML').is_snapshot


def test_check(cloud):
    rows = run(f'check --config-file nova.conf {cloud}').json()
    assert 'flavor odd' in [row['Subject'] for row in rows]


def test_explain(cloud):
    rows = run(f'explain --config-file nova.conf --flavor vgpu {cloud}').json()
    assert [(row['Host'], row['Result']) for row in rows] == [
        ('gpu', 'chosen'),
        ('plain', 'removed'),
    ]


def test_query(cloud):
    rows = run(f'explain --query resources=VCPU:1,VGPU:1 {cloud}').json()
    assert [row['Root'] for row in rows] == ['gpu']


def test_a_saved_profile_keeps_the_files_mode(cloud, tmp_path):
    path = commands.write(tmp_path / 'mix.json', 'old')
    path.chmod(0o644)
    done = run(f'simulate {cloud} --workload trace.csv --save-profile {path}')
    assert done.json() == [{'Flavor': 'vgpu', 'Servers': 1}]
    assert 'VGPU' in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o644


def test_a_profile_counts_the_servers_of_the_manuals_description(tmp_path):
    described = loader.load(str(manual.ROOT / 'etc' / 'cloud.yaml'))
    path = commands.save(described, tmp_path / 'described.json')
    assert run(f'simulate --cloud {path} --save-profile mix.json').json() == [
        {'Flavor': 'small', 'Servers': 3},
        {'Flavor': 'gpu', 'Servers': 1},
    ]


def test_the_snapshot_option_does_not_go_by_the_name():
    check = 'check --config-file nova.conf'
    found = run(f'{check} --snapshot snapshot.yaml').json()
    assert found == run(f'{check} --cloud cloud.json').json()


def test_a_past_decision_takes_no_cloud():
    line = run('explain --request-id x --cloud cloud.json').refusal()
    assert line.startswith('--cloud does not go with --request-id')
