"""Boots that fail on the real cloud, explained from the server's UUID."""

import pytest

from rp_weigher.tests import commands
from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig.api import HOST


@pytest.fixture
def explain(cloud, monkeypatch):
    cloud.scheduler.run(resource_provider_decision_records=True)
    monkeypatch.setenv('OS_CLIENT_CONFIG_FILE', str(cloud.clouds_yaml))

    def explain(server, *source):
        done = commands.run(
            *('explain', '-fjson', '--server', server['id']),
            *(source or ['--os-cloud=admin']),
            *('--config-file', cloud.directory / 'nova.conf'),
            *('--config-file', cloud.scheduler.config_file),
        )
        first = done.json()[0]
        assert first['Notes'][0] == 'No valid host.'
        assert 'could not be read' not in done.err
        return first

    return explain


def steps(first):
    return {c['to']: c['steps'] for c in reversed(first['Changes'])}


def test_a_boot_that_fails_in_placement(api, explain):
    wanted = {**hardware.SSD_REQUIRED, 'resources:VGPU': '70'}
    first = explain(api.boot(api.flavor(wanted)))

    assert first['Host'] == 'small1'
    assert first['Notes'][1] == (
        '2 hosts lack trait STORAGE_DISK_SSD, 1 is short of VGPU.'
    )
    assert steps(first) == {
        'request': ['ask for 64 of resources:VGPU, not 70']
    }
    changed = api.flavor(wanted | {'resources:VGPU': '64'})
    assert api.boot(changed)[HOST] == first['Changes'][0]['host']


def test_a_boot_that_fails_in_a_filter(cloud, api, explain):
    body = {'server_group': {'name': 'db', 'policy': 'anti-affinity'}}
    group = api.nova.post('/os-server-groups', json=body).json()
    hints = {'group': group['server_group']['id']}
    flavor = api.flavor(hardware.SSD_REQUIRED)
    assert api.boot(flavor, hints=hints)[HOST] == 'small1'
    failed = api.boot(flavor, hints=hints)

    for source in ([], ['--from-database']):
        first = explain(failed, *source)
        assert first['Funnel'] == {
            'lacks trait STORAGE_DISK_SSD': 2,
            'removed by ServerGroupAntiAffinityFilter': 1,
        }
        assert steps(first) == {
            'request': ['drop trait:STORAGE_DISK_SSD=required'],
            'cloud': ['give big the trait STORAGE_DISK_SSD'],
        }

    # The flavor alone has room, but its group has a member on that host.
    done = commands.run(
        *('plan', 'room-for', '--server', failed['id'], '--os-cloud=admin'),
        *('--config-file', cloud.directory / 'nova.conf'),
        *('--config-file', cloud.scheduler.config_file),
    )
    assert done.status == 1
    assert 'there is room for 0' in done.err


def test_a_boot_that_fails_on_a_hard_rule(api, explain):
    """Only big lacks both traits, and its GPU and NIC are on two nodes."""
    only_big = {
        f'trait:{t}': 'forbidden' for t in (hardware.SSD, hardware.NEW)
    }
    first = explain(api.boot(api.flavor(hardware.NEAR | only_big)))

    assert (first['Host'], first['Cause']) == (
        'big',
        'removed by rp-weigher (same_numa(_gpu:_nic))',
    )
    assert [
        'drop the rule same_numa(_gpu:_nic), setting group_policy=none'
    ] in [change['steps'] for change in first['Changes']]


def test_each_kind_of_failed_operation(cloud, api, explain, tmp_path):
    """Only small1 has the trait, so nothing that needs it can leave."""
    held = api.flavor(hardware.SSD_REQUIRED)
    too_big = api.flavor({'resources:VGPU': '999'})
    server = api.boot(held)
    log = tmp_path / 'scheduler.log'

    def fails(action, arguments, status='ACTIVE'):
        url = f'/servers/{server["id"]}/action'
        api.nova.post(url, json={action: arguments})
        api.settled(server, status)

    def explained(operation, *source):
        first = explain(server, *source)
        assert first['Operation'] == operation
        log.write_text(cloud.scheduler.process.log())
        asked = '--request-id', first['Request'], '--records', log
        assert f', {operation}\n' in commands.run('explain', *asked).out
        return first

    fails('os-migrateLive', {'host': 'big', 'block_migration': 'auto'})
    assert explained('live migration')['Funnel'] == {
        'lacks trait STORAGE_DISK_SSD': 2,
        "ruled out (the server's own host)": 1,
    }
    fails('migrate', None)
    explained('cold migration', '--from-database')
    fails('resize', {'flavorRef': too_big})
    assert 'VGPU' in explained('resize', '--from-database')['Cause']
    api.change_service('small1', forced_down=True)
    try:
        fails('evacuate', {})
        explained('evacuation')
    finally:
        api.change_service('small1', forced_down=False)

    api.delete(server)
    server = api.boot(held)
    api.act(server, 'shelve', until='SHELVED_OFFLOADED')
    api.change_service('small1', status='disabled')
    try:
        fails('unshelve', None, 'SHELVED_OFFLOADED')
        assert explained('unshelve')['Funnel']['disabled'] == 1
    finally:
        api.change_service('small1', status='enabled')

    forty = api.flavor(hardware.SSD_REQUIRED | {'resources:VGPU': '40'})
    server = api.boot(forty, min_count=3, max_count=3)
    notes = ' '.join(explain(server)['Notes'])
    assert 'for 3 servers, all or none, and 2 fit now' in notes
