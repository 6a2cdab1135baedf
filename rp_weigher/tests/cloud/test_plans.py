"""Plans for the live cloud, carried out by ``apply``."""

import pytest

from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig import operators
from rp_weigher.tests.cloud.rig.api import HOST


@pytest.fixture
def operator(cloud, api, scheduler, tmp_path, monkeypatch):
    return operators.Operator(cloud, tmp_path, monkeypatch, '--os-cloud=admin')


def test_a_plan_empties_a_host_and_can_be_run_again(api, operator):
    near = api.boot(api.flavor(hardware.NEAR), host='small1')
    stopped = api.boot(api.flavor({}), host='small1')
    api.act(stopped, 'os-stop', until='SHUTOFF')
    before = api.allocations()

    _, steps = operator.save('empty', 'small1', '--allow-cold')

    assert api.allocations() == before
    assert {step['ID']: step['Kind'] for step in steps} == {
        near['id']: 'live',
        stopped['id']: 'cold',
    }
    for _ in range(2):
        operator.apply()
        assert len(api.nova.get('/os-migrations').json()['migrations']) == 2
    assert api.settled(near)[HOST] == 'small2'
    assert hardware.is_near(api.allocations()[near['id']])
    assert api.settled(stopped, 'SHUTOFF')[HOST] != 'small1'
    assert not any('small1' in held for held in api.allocations().values())
    assert operator.ask('plan', 'empty', 'small1') == []


@pytest.fixture
def fpgas(api):
    """Each host has a device of two units."""
    names = {f'{host}-fpga': host for host in api.ready_hosts()}
    for name, host in names.items():
        api.add_device(host, name, 'FPGA', total=2)
    yield
    api.delete_everything()
    for name in names:
        api.remove_device(name)


def test_a_plan_makes_room(api, operator, fpgas):
    half, whole = (api.flavor({'resources:FPGA': n}) for n in '12')
    for host in api.ready_hosts():
        api.boot(half, host=host)
    assert api.boot(whole)['status'] == 'ERROR'
    rows = operator.ask('capacity', '--flavor', half, '--flavor', whole)
    assert [row['Fits'] for row in rows] == [3, 0]

    _, [step] = operator.save('room-for', whole)
    operator.apply()

    booted = api.boot(whole)
    assert (booted['status'], booted[HOST]) == ('ACTIVE', step['From'])
