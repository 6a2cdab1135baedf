"""Rules over several servers, with the real ``openstack`` client."""

import json
import os
import pathlib
import subprocess
import sys

import pytest

from rp_weigher.tests.cloud.rig import processes
from rp_weigher.tests.cloud.rig import stand_ins
from rp_weigher.tests.cloud.rig.api import HOST

RACKS = {'one': ['big', 'small1'], 'two': ['small2']}


@pytest.fixture
def openstack(cloud, api):
    """On a scheduler that knows the racks."""

    def openstack(*words):
        done = subprocess.run(
            [pathlib.Path(sys.executable).with_name('openstack'), *words],
            env={
                **os.environ,
                'OS_CLIENT_CONFIG_FILE': cloud.clouds_yaml,
                'OS_CLOUD': 'admin',
                'OS_COMPUTE_API_VERSION': '2.86',
            },
            capture_output=True,
            text=True,
            timeout=processes.PATIENCE,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    for rack, hosts in RACKS.items():
        openstack('aggregate', 'create', rack, '--property', f'rack={rack}')
        for host in hosts:
            openstack('aggregate', 'add', 'host', rack, host)
    cloud.scheduler.run(resource_provider_topology_levels='rack')
    yield openstack
    api.delete_aggregates()


def test_apart_and_together_through_boots_and_migrations(api, openstack):
    def new_group(name):
        create = ['server', 'group', 'create', '--policy=soft-anti-affinity']
        return json.loads(openstack(*create, name, '-fjson'))['id']

    def create(name, flavor, group, *more):
        openstack(
            *('server', 'create', name, '--flavor', flavor, '--nic', 'none'),
            *('--image', stand_ins.IMAGE, '--hint', f'group={group}', *more),
        )
        named = [s for s in api.servers() if s['name'].startswith(name)]
        return {s[HOST]: s for s in map(api.settled, named)}

    def migrated(server):
        openstack('server', 'migrate', server['id'])
        assert api.settled(server, 'VERIFY_RESIZE')['status'] != 'ERROR'
        return api.act(server, 'confirmResize')[HOST]

    flavor, group = api.flavor({}), new_group('replicas')
    apart = ['--hint', 'rp_weigher:require=apart(rack)']
    replicas = create('db', flavor, group, *apart, '--min=2', '--max=2')
    assert replicas.keys() == {'big', 'small2'}
    [third] = create('third', flavor, group, *apart).values()
    assert 'No valid host' in third['fault']['message']
    # Its own rack is the only one that the other replica leaves it.
    assert migrated(replicas['big']) == 'small1'

    rule = 'rp_weigher:require=together(rack)'
    openstack('flavor', 'set', flavor, '--property', rule)
    job = create('job', flavor, new_group('job'), '--min=2', '--max=2')
    assert job.keys() == {'big', 'small1'}
    # Soft anti-affinity alone would send it to small2.
    assert migrated(job['big']) == 'small1'
