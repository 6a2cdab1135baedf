"""Flavors, boots and moves, through the public APIs."""

from keystoneauth1 import exceptions as ks_exceptions
import pytest

from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig.api import HOST

pytestmark = pytest.mark.usefixtures('scheduler')


def test_the_api_stores_our_extra_specs_and_refuses_bad_ones(api):
    specs = {**hardware.NEAR, **hardware.PREFERS_SSD}
    flavor = api.flavor(specs)
    stored = api.nova.get(f'/flavors/{flavor}').json()['flavor']
    assert stored['extra_specs'] == specs

    with pytest.raises(ks_exceptions.BadRequest) as refusal:
        api.flavor({'rp_weigher:require': 'same_numa(_gpu'})
    assert 'at position' in refusal.value.response.text


def test_a_preferred_trait_outweighs_a_bigger_host(api, scheduler):
    assert api.boot(api.flavor({}))[HOST] == 'big'
    server = api.boot(api.flavor(hardware.PREFERS_SSD))
    assert server[HOST] == 'small1'
    [decision] = scheduler.decisions(server['id'])
    assert 'decided by traits' in decision[0]


def test_a_hard_rule_that_cannot_be_met_is_named(api, scheduler):
    rule = 'same_switch(_gpu:_nic)'
    server = api.boot(
        api.flavor({**hardware.PAIR, 'rp_weigher:require': rule})
    )
    assert 'No valid host' in server['fault']['message']
    assert f'3 removed: {rule} (a hard rule)' in scheduler.complaints()[-1]
    assert not api.allocations()


def test_migrations_and_a_resize_keep_a_hard_rule(api, cloud):
    """Nova alone would move it to the big host, which has no near pair."""
    server = api.boot(api.flavor({**hardware.NEAR, **hardware.PREFERS_SSD}))

    def assert_near_on(host):
        # The source host gives up its share last.
        cloud.supervisor.wait(
            'the move to end', lambda: len(api.allocations()) == 1
        )
        assert api.settled(server)[HOST] == host
        assert hardware.is_near(api.allocations()[server['id']])

    assert_near_on('small1')

    api.act(server, 'migrate', until='VERIFY_RESIZE')
    api.act(server, 'confirmResize')
    assert_near_on('small2')

    api.act(
        server, 'os-migrateLive', {'host': None, 'block_migration': 'auto'}
    )
    assert_near_on('small1')

    larger = api.flavor({**hardware.NEAR, **hardware.PREFERS_SSD}, vcpus=2)
    api.act(server, 'resize', {'flavorRef': larger}, until='VERIFY_RESIZE')
    api.act(server, 'confirmResize')
    assert_near_on('small2')


def test_a_multi_create_keeps_a_hard_rule_for_each_server(api):
    api.boot(api.flavor(hardware.NEAR), min_count=4)
    servers = [api.settled(server) for server in api.servers()]
    assert [server['status'] for server in servers] == ['ACTIVE'] * 4
    allocations = api.allocations()
    assert allocations.keys() == {server['id'] for server in servers}
    assert all(map(hardware.is_near, allocations.values()))


def test_eight_gpus_and_eight_nics_boot_on_an_untuned_placement(api):
    """Placement would go through 8 ** 16 permutations of Nova's own query."""
    classes = {'gpu': 'PGPU', 'nic': 'PCI_DEVICE'}
    devices = {
        f'{kind}{n}': classes[kind] for kind in classes for n in range(8)
    }
    for name, resource_class in devices.items():
        api.add_device('small2', f'wide-{name}', resource_class, total=1)
    specs = {f'resources_{name}:{c}': '1' for name, c in devices.items()}
    server = api.boot(api.flavor({**specs, 'group_policy': 'none'}))
    allocation = api.allocations().get(server['id'], {})

    api.delete_everything()
    for name in devices:
        api.remove_device(f'wide-{name}')
    assert server['status'] == 'ACTIVE'
    assert allocation.keys() == {'small2', *(f'wide-{n}' for n in devices)}


def test_the_pressure_agent_steers_servers_away(api, start_agent):
    flavor = api.flavor({})
    traits = api.traits('big')
    agent = start_agent('big')

    agent.press(True)
    assert api.boot(flavor)[HOST] in ('small1', 'small2')
    tolerant = api.flavor({'rp_weigher:tolerate': 'PRESSURE_CPU'})
    assert api.boot(tolerant)[HOST] == 'big'

    agent.press(False)
    assert api.boot(flavor)[HOST] == 'big'

    agent.press(True)
    agent.stop()
    assert api.traits('big') == traits


def test_every_service_listens_on_loopback_only(cloud):
    addresses = {
        connection.laddr.ip
        for service in cloud.supervisor.services
        for process in service.family()
        for connection in process.net_connections()
        if connection.status in ('LISTEN', 'NONE')  # TCP, UDP
    }
    # epmd always adds IPv6's.
    assert addresses - {'::1'} == {'127.0.0.1'}
