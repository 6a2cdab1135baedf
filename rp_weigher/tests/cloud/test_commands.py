"""The operator's commands, signed in to Keystone with clouds.yaml."""

import json
import os
import subprocess

import pytest

from rp_weigher.tests.cloud.rig import deployment
from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig import launch
from rp_weigher.tests.cloud.rig import processes
from rp_weigher.tests.cloud.rig.api import HOST

ADMIN = ('--os-cloud', 'admin')


@pytest.fixture
def config(cloud):
    """The running scheduler's own files, as arguments."""
    cloud.scheduler.run(resource_provider_decision_records=True)
    return [
        *('--config-file', cloud.directory / 'nova.conf'),
        *('--config-file', cloud.scheduler.config_file),
    ]


@pytest.fixture
def run(cloud):
    def run(*arguments, status=0):
        result = subprocess.run(
            launch.command('rp-weigher', *arguments, '-f', 'json'),
            env={**os.environ, 'OS_CLIENT_CONFIG_FILE': cloud.clouds_yaml},
            capture_output=True,
            text=True,
            timeout=processes.PATIENCE,
        )
        assert result.returncode == status, result.stdout + result.stderr
        assert 'Traceback' not in result.stderr
        return json.loads(result.stdout) if result.stdout else result.stderr

    return run


def assert_same_weights(rows, others, devices_within=None):
    """Nova's terms move a little whenever a compute node audits its usage."""
    assert [row['Host'] for row in rows] == [row['Host'] for row in others]
    for row, other in zip(rows[:2], others[:2], strict=True):
        slack = 0.1 + (devices_within or 0)
        assert row['Weight'] == pytest.approx(other['Weight'], abs=slack)
        for rule in ('capacity', 'devices', 'locality', 'traits'):
            within = devices_within if rule == 'devices' else None
            expected = pytest.approx(other['Terms'][rule], abs=within)
            assert row['Terms'][rule] == expected


def test_explain_foretells_a_boot_and_recalls_it(
    api, cloud, config, run, tmp_path
):
    # Uneven use of the devices, so that one pair is best.
    flavor = api.flavor({**hardware.NEAR, **hardware.PREFERS_NEW})
    api.boot(flavor)
    before = api.allocations()

    live = run('explain', *ADMIN, *config, '--flavor', flavor)
    assert api.allocations() == before
    assert [(row['Host'], row['Result']) for row in live] == [
        ('small2', 'chosen'),
        ('small1', 'runner-up'),
        ('big', 'removed'),
    ]
    assert 'same_numa(_gpu:_nic)' in live[2]['Why']

    snapshot = tmp_path / 'cloud.json'
    summary = run('snapshot', *ADMIN, snapshot)
    assert summary['hosts'] == len(deployment.HOSTS)
    assert summary['providers'] == len(api.providers())
    assert cloud.service_account['auth_url'] not in snapshot.read_text()
    saved = run('explain', '--snapshot', snapshot, *config, '--flavor', flavor)
    assert_same_weights(saved, live)

    server = api.boot(flavor)
    allocation = api.allocations()[server['id']]
    del allocation[server[HOST]]
    assert (server[HOST], allocation) == (live[0]['Host'], live[0]['Devices'])

    log = cloud.scheduler.process.path
    past = run('explain', '--request-id', server['id'], '--records', log)
    # No request has shown this worker the host "big". explain takes it to know
    # all three, among which the other two stand out by their traits.
    assert_same_weights(past, live, devices_within=0.1)


def test_explain_answers_a_query(run):
    query = 'resources1=VGPU:1&resources2=SRIOV_NET_VF:1&group_policy=none'
    rows = run('explain', *ADMIN, '--query', f'{query}&same_numa(1:2)')
    assert sorted(sorted(row['Allocations']) for row in rows) == [
        [f'{host}-gpu{node}', f'{host}-nic{node}']
        for host in ('small1', 'small2')
        for node in (0, 1)
    ]


def test_check_finds_a_flavor_that_cannot_boot(api, config, run):
    good = api.flavor(hardware.NEAR)
    assert good not in str(run('check', *ADMIN, *config))

    bad = api.flavor({**hardware.PAIR, 'rp_weigher:require': 'same_numa(1:2)'})
    found = run('check', *ADMIN, *config, status=1)
    errors = [row['Subject'] for row in found if row['Level'] == 'error']
    assert errors == [f'flavor {bad}']
    assert api.boot(bad)['status'] == 'ERROR'


def test_a_member_is_told_which_role_is_missing(run, tmp_path):
    error = run('snapshot', '--os-cloud', 'member', tmp_path / 'x', status=1)
    assert '403' in error
    assert 'role' in error
    assert not list(tmp_path.iterdir())
