"""Installs the last commit as users would, and runs it somewhere else."""

import json
import pathlib
import subprocess
import sys

import pytest

ROOT = pathlib.Path(__file__).parents[3]
COMMANDS = ['check', 'demo', 'explain', 'pcie-groups', 'simulate', 'snapshot']


class Virtualenv:
    def __init__(self, path):
        self.path = path
        run(sys.executable, '-m', 'venv', path)

    def run(self, program, *arguments, **options):
        return run(
            self.path / 'bin' / program, *arguments, cwd=self.path, **options
        )

    def has(self, module):
        code = f'import importlib.util as u; print(u.find_spec({module!r}))'
        return self.run('python', '-c', code).stdout != 'None\n'


def run(*command, cwd=ROOT, succeeds=True):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert (result.returncode == 0) is succeeds, result.stdout + result.stderr
    return result


@pytest.fixture(scope='module')
def sources(tmp_path_factory):
    out = tmp_path_factory.mktemp('sources')
    run('git', 'clone', '--quiet', ROOT, out / 'clone')
    run('git', 'archive', '--prefix=tree/', '-o', out / 'archive.tar', 'HEAD')
    run(sys.executable, '-m', 'build', '--outdir', out, out / 'clone')
    return {
        'wheel': next(out.glob('*.whl')),
        'sdist': next(out.glob('*.tar.gz')),
        'git URL': f'git+{(out / "clone").as_uri()}',
        'git archive': out / 'archive.tar',
    }


@pytest.fixture(scope='module')
def base(sources, tmp_path_factory):
    virtualenv = Virtualenv(tmp_path_factory.mktemp('base'))
    virtualenv.run('pip', 'install', sources['wheel'])
    return virtualenv


@pytest.fixture(scope='module')
def sim(sources, tmp_path_factory):
    virtualenv = Virtualenv(tmp_path_factory.mktemp('sim'))
    python = virtualenv.path / 'bin' / 'python'
    uv = [sys.executable, '-m', 'uv', 'pip', 'install', '--python', python]
    run(*uv, f'{sources["wheel"]}[sim,cyborg]')
    return virtualenv


@pytest.mark.parametrize(
    'source', ['wheel', 'sdist', 'git URL', 'git archive']
)
def test_the_main_job_runs(sim, sources, source):
    sim.run('pip', 'uninstall', '--yes', 'rp-weigher')
    assert not sim.has('rp_weigher')
    sim.run('pip', 'install', sources[source])
    rows = json.loads(sim.run('rp-weigher', 'demo', '-f', 'json').stdout)
    assert (rows[0]['Stock Nova'], rows[0]['rp-weigher']) == (
        'gpu-1',
        'plain-1',
    )
    [installed] = sim.path.glob('lib/*/site-packages/rp_weigher')
    for name in run(
        'git', 'ls-tree', '-r', '--name-only', 'HEAD:rp_weigher'
    ).stdout.split():
        assert name.startswith('tests/') or (installed / name).exists()


def test_the_base_install_has_neither_nova_nor_cyborg(base):
    assert base.has('rp_weigher')
    assert not any(map(base.has, ['nova', 'cyborg', 'placement', 'numpy']))


@pytest.mark.parametrize('command', COMMANDS)
def test_each_command_starts_without_them(base, command):
    shown = base.run('rp-weigher', command, '--help').stdout
    assert f'usage: rp-weigher {command}' in shown


def test_the_agent_and_check_work_without_them(base):
    assert '--dry-run' in base.run('rp-weigher-pressure-agent', '-h').stdout
    example = ROOT / 'etc' / 'nova.conf'
    base.run('rp-weigher', 'check', '--offline', '--config-file', example)


def test_the_demo_says_what_to_install(base):
    [line] = base.run('rp-weigher', 'demo', succeeds=False).stderr.splitlines()
    assert '"sim" extra' in line


def test_the_generator_gives_a_sample(base):
    sample = base.run('oslo-config-generator', '--namespace', 'rp_weigher')
    assert '[filter_scheduler]' in sample.stdout
    assert '#resource_provider_strategy = <None>' in sample.stdout
    assert '#resource_provider_locality_multiplier = 1.0' in sample.stdout


def validate(virtualenv, path, *arguments, succeeds=True):
    code = (
        'from rp_weigher.sandbox.nova import offline; '
        'offline.skip_route_lookup(); '
        'from oslo_config import validator; exit(validator.main())'
    )
    arguments = ['--input-file', path, *arguments]
    virtualenv.run('python', '-c', code, *arguments, succeeds=succeeds)


@pytest.mark.parametrize(
    'example', sorted((ROOT / 'etc').rglob('*.conf')), ids=lambda p: p.name
)
def test_the_validator_accepts_each_example(sim, example, tmp_path):
    arguments = {
        'nova': ['--namespace=nova.conf', '--namespace=rp_weigher'],
        'pressure': [
            '--namespace=rp_weigher.pressure',
            '--namespace=oslo.log',
        ],
        'cyborg': [
            '--namespace=cyborg',
            '--namespace=rp_weigher.pcie',
            # The operator names these sections, so no namespace can list them.
            '--exclude-group=pcie_group_pair',
            '--exclude-group=pcie_group_quad',
        ],
    }[example.stem.split('-')[0]]
    validate(sim, example, *arguments)
    misspelt = tmp_path / example.name
    misspelt.write_text(example.read_text() + '\n[no_such]\noption = 1\n')
    validate(sim, misspelt, *arguments, succeeds=False)
