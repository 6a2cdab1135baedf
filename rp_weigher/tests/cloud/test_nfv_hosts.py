"""What the tools say of NUMA nodes and PCI devices is what Nova then does."""

import datetime
import re
import subprocess
import threading
import time
import uuid

import pytest

from rp_weigher.cloud import snapshot
from rp_weigher.tests import commands
from rp_weigher.tests.cloud.rig import nfv
from rp_weigher.tests.cloud.rig.api import HOST


@pytest.fixture
def operator(nfv_operator):
    return nfv_operator


def held(operator, tmp_path):
    """The servers as their compute nodes have recorded them."""
    path = tmp_path / 'cloud.json'
    operator.ask('snapshot', path)
    return snapshot.load(str(path))


def test_a_guest_gets_the_node_and_devices_that_explain_named(
    api, operator, tmp_path
):
    flavor = api.flavor(nfv.WITH_BOTH, vcpus=4)
    api.boot(api.flavor(nfv.PINNED, vcpus=6), host='nfv2')
    api.boot(api.flavor(nfv.WITH_GPU, vcpus=2), host='nfv1')
    api.boot(api.flavor(nfv.WITH_VF, vcpus=4), host='nfv3')
    nodes = set()
    for _ in range(3):
        said = operator.ask('explain', '--flavor', flavor)[0]
        server = api.boot(flavor)

        assert (said['Result'], said['Host']) == ('chosen', server[HOST])
        got = held(operator, tmp_path).servers[server['id']]
        assert [cell.node for cell in got.cells] == said['NUMA nodes']
        assert said['PCI devices'] == {
            f'{pool.vendor_id}:{pool.product_id} on node {pool.numa_node} at '
            f'{pool.tags["address"]}': 1
            for pool in got.devices
        }
        assert len(got.devices) == 2
        nodes.update(said['NUMA nodes'])
    assert nodes == set(nfv.NODES)


@pytest.mark.parametrize(
    ('specs', 'vcpus', 'ram', 'fits'),
    [
        (nfv.PINNED, 5, 512, 5),
        (nfv.PINNED | {'hw:cpu_thread_policy': 'require'}, 6, 512, 5),
        (nfv.PINNED | {'hw:numa_nodes': '2'}, 8, 512, 4),
        (nfv.HUGE, 2, 3072, 6),
        (nfv.WITH_BOTH, 2, 512, 5),
        (nfv.WITH_VF | {'pci_passthrough:alias': 'vf:2'}, 2, 512, 5),
    ],
    ids=['pinned', 'threads', 'two nodes', 'huge pages', 'gpu', 'vfs'],
)
def test_as_many_boot_as_capacity_says(api, operator, specs, vcpus, ram, fits):
    api.boot(api.flavor(nfv.WITH_BOTH, vcpus=6))
    flavor = api.flavor(specs, vcpus, ram=ram)

    [row] = operator.ask('capacity', '--flavor', flavor)

    assert (row['Fits'], row['Exact']) == (fits, True)
    statuses = [api.boot(flavor, every=0.2)['status'] for _ in range(fits + 1)]
    assert statuses == ['ACTIVE'] * fits + ['ERROR']


def test_each_move_is_accepted_live_or_cold_as_planned(
    api, operator, tmp_path
):
    kinds = {
        api.flavor(nfv.WITH_BOTH, vcpus=2): 'cold',
        api.flavor(nfv.WITH_VF, vcpus=2): 'live',
        api.flavor(nfv.HUGE, vcpus=4, ram=2048): 'live',
    }
    servers = [api.boot(flavor, host='nfv1') for flavor in kinds]
    api.boot(api.flavor(nfv.PINNED | {'hw:numa_nodes': '2'}, 12), host='nfv2')

    steps = operator.plan('empty', 'nfv1', '--allow-cold')

    assert {s['Server']: (s['Kind'], s['Unchecked']) for s in steps} == {
        name: (kind, '') for name, kind in kinds.items()
    }
    for step in steps:
        if step['Kind'] == 'live':
            move = {'host': step['To'], 'block_migration': 'auto'}
            api.act({'id': step['ID']}, 'os-migrateLive', move)
        else:
            cold = {'id': step['ID']}
            api.act(cold, 'migrate', {'host': step['To']}, 'VERIFY_RESIZE')
    # Until it is confirmed, the cold one can go back.
    for source in (operator, operator.through_the_apis()):
        done = source.run('plan', 'empty', 'nfv1')
        assert done.status == 1
        assert f'resize confirm {cold["id"]}' in done.err
    api.act(cold, 'confirmResize')
    assert {api.settled(s)[HOST] for s in servers} == {s['To'] for s in steps}
    assert operator.ask('plan', 'empty', 'nfv1') == []
    cloud = held(operator, tmp_path)
    assert not (cloud.migrations or cloud.other_allocations)
    for server in cloud.servers.values():
        claimed = server.allocations.keys() - {server.host}
        assert claimed == {pool.tags['rp_uuid'] for pool in server.devices}
    for host in cloud.hosts:
        pinned = [
            cpu
            for server in cloud.servers.values()
            if server.host == host.uuid
            for cell in server.cells
            for cpu in cell.pinned
        ]
        assert len(pinned) == len(set(pinned))


class Tenants(threading.Thread):
    """They boot and delete servers until they are stopped."""

    def __init__(self, api):
        super().__init__()
        self._api, self._flavor = api, api.flavor({})
        self.stopped, self.boots = threading.Event(), 0

    def run(self):
        while not self.stopped.wait(3):
            server = self._api.boot(self._flavor)
            self.boots += server['status'] == 'ACTIVE'
            self.stopped.wait(8)
            self._api.delete_until_gone(server)


def until(moment):
    return '--until', f'{datetime.datetime.fromtimestamp(moment):%F %T}'


def test_apply_services_every_host_over_two_windows(
    cloud, api, operator, tmp_path
):
    pinned, gpu = (api.flavor(s, vcpus=2) for s in (nfv.PINNED, nfv.WITH_GPU))
    pair = {'group': api.server_group('anti-affinity')}
    servers = [
        api.boot(pinned, hints=pair, host='nfv1'),
        api.boot(pinned, hints=pair, host='nfv2'),
        api.boot(gpu, host='nfv1'),
        api.boot(gpu, host='nfv3'),
    ]
    before = {h: s['status'] for h, s in api.services().items()}
    path, _ = operator.save('maintain', *nfv.HOSTS, '--allow-cold')
    calls, end = (commands.write(tmp_path / n, '') for n in ('calls', 'end'))
    patch = commands.write(
        tmp_path / 'patch',
        f'#!/bin/sh\necho $1 >>{calls}\n'
        f'while [ $(date +%s) -lt $(cat {end}) ]; do sleep 1; done\n'
        f'touch {cloud.directory}/$1/{nfv.REBOOTED}\n',
    )
    patch.chmod(0o755)
    failures = commands.write(cloud.directory / nfv.FAILURES, '10')
    tenants = Tenants(api)
    tenants.start()
    try:
        # The first host's command lasts to the end of its window.
        seconds = 15
        while not calls.read_text():
            moment = int(time.time()) + seconds
            end.write_text(str(moment))
            early = operator.apply('--run', patch, *until(moment), status=1)
            seconds *= 2
        assert 'the window has ended' in early.err
        assert len(calls.read_text().split()) == 1
        assert {h: s['status'] for h, s in api.services().items()} == before

        options = '--run', patch, *until(time.time() + 3600)
        with subprocess.Popen(
            commands.command_line('apply', path, '--yes', *options),
            stderr=subprocess.PIPE,
            text=True,
        ) as killed:
            for line in killed.stderr:
                if re.search(' to .*: started', line):
                    killed.kill()
        done = operator.apply(*options)
    finally:
        tenants.stopped.set()
        tenants.join()
        failures.unlink()

    assert killed.returncode == -9
    assert 'failed' in done.out and tenants.boots
    assert sorted(calls.read_text().split()) == list(nfv.HOSTS)
    assert {h: s['status'] for h, s in api.services().items()} == before
    now = [api.settled(server) for server in servers]
    assert {server['status'] for server in now} == {'ACTIVE'}
    assert now[0][HOST] != now[1][HOST]
    hosts = {server['id']: {server[HOST]} for server in now}
    cloud.supervisor.wait(
        "the tenants' servers to go", lambda: len(api.servers()) == len(now)
    )
    assert hosts == {
        consumer: {name.partition('_')[0] for name in held}
        for consumer, held in api.allocations().items()
    }


def test_tenant_isolation_keeps_the_room_that_a_plan_has_freed(
    cloud, api, operator
):
    filters = f'{nfv.FILTERS},AggregateMultiTenancyIsolation'
    cloud.scheduler.run(enabled_filters=filters)
    half = api.flavor(nfv.WITH_GPU, vcpus=2)
    both = api.flavor(
        nfv.PINNED | {'pci_passthrough:alias': 'gpu:2', 'hw:numa_nodes': '2'},
        4,
    )
    for host in nfv.HOSTS:
        api.boot(half, host=host)
    owner = uuid.uuid4().hex
    _, [step] = operator.save(
        'room-for', both, '--allow-cold', '--project-id', owner
    )
    try:
        kept = api.add_aggregate(
            'kept', [step['From']], filter_tenant_id=owner
        )
        operator.apply()

        assert api.boot(both)['status'] == 'ERROR'
        mine = {'filter_tenant_id': api.session.get_project_id()}
        api.change_aggregate(kept, 'set_metadata', metadata=mine)
        assert api.boot(both)[HOST] == step['From']
    finally:
        api.delete_aggregates()
