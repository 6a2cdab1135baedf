import pathlib

import pytest

from rp_weigher import exceptions
from rp_weigher.cloud import data
from rp_weigher.cloud import loader
from rp_weigher.tests import commands

SAMPLE = pathlib.Path(__file__).with_name('version-2.yaml')


def test_version_2_has_servers_and_groups():
    cloud = loader.load(str(SAMPLE))
    hosts = {host.uuid: host.name for host in cloud.hosts}
    groups = {uuid: g.per_host for uuid, g in cloud.server_groups.items()}
    assert [
        (s.name, hosts.get(s.host), groups.get(s.group), s.state)
        for s in cloud.servers.values()
    ] == [
        ('db1', 'gpu-1', 1, 'active'),
        ('web-1', 'gpu-1', 2, 'stopped'),
        ('web-2', 'gpu-2', 2, 'stopped'),
        ('web-3', 'gpu-1', 2, 'stopped'),
        ('failed', None, None, 'error'),
    ]
    db1, *_, failed = cloud.servers.values()
    assert db1.allocations is None
    assert db1.flavor == data.Flavor('small', 2, 4096, 20, {}, 40, 2048)
    assert (failed.zone, failed.project_id) == ('east', 'blue')
    assert failed.boots_from_volume
    assert failed.image_properties == {'hw_numa_nodes': '2'}
    assert failed.hints == {
        'different_host': [db1.uuid],
        'rp_weigher:prefer': ['together(rack)'],
    }


def test_version_4_has_locks_tags_and_where_disks_are():
    cloud = loader.load(str(SAMPLE.with_name('version-4.yaml')))
    assert [host.images_type for host in cloud.hosts] == ['rbd', None]
    assert [
        (server.is_locked, server.tags, server.has_encrypted_volume)
        for server in cloud.servers.values()
    ] == [(True, ['licensed', 'gold'], False), (False, [], True)]


def test_a_hosts_load_gives_it_the_trait():
    cloud = loader.load(str(SAMPLE.with_name('version-4.yaml')))
    assert [(h.load, cloud.providers[h.uuid].traits) for h in cloud.hosts] == [
        (0.7, {'CUSTOM_LOAD_CPU_70'}),
        (None, set()),
    ]
    assert [server.load for server in cloud.servers.values()] == [0.9, None]


@pytest.mark.parametrize(
    ('old', 'new', 'message'),
    [
        ('0.7', '70', "host 'ceph': give load as a share"),
        ('0.9', '90', "server 'db': give load as a share"),
        ('0.7', '0.7, traits: [CUSTOM_LOAD_CPU_10]', 'not both'),
        ('VCPU: 8, ', '', 'add VCPU'),
    ],
)
def test_a_mistaken_load_is_named(tmp_path, old, new, message):
    text = SAMPLE.with_name('version-4.yaml').read_text().replace(old, new)
    with pytest.raises(exceptions.Error, match=message):
        loader.load(str(commands.write(tmp_path / 'c.yaml', text)))


def test_version_1_takes_ephemeral_disk_and_swap(tmp_path):
    text = SAMPLE.read_text().partition('server_groups')[0]
    text = text.replace('version: 2', 'version: 1')
    path = commands.write(tmp_path / 'c.yaml', text)
    flavor = loader.load(str(path)).flavors['small']
    assert (flavor.ephemeral_gb, flavor.swap_mb) == (40, 2048)


@pytest.mark.parametrize(
    ('old', 'new', 'message'),
    [
        ('version: 2', 'version: 1', '"server_groups:" needs "version: 2"'),
        ('version: 2', 'version: 5', 'upgrade rp-weigher'),
        ('group: db', 'locked: true', '"locked:" needs "version: 4"'),
        ('host: gpu-1', 'host: gpu1', "no host 'gpu1': did you mean 'gpu-1'"),
        ('host: gpu-1, ', '', "server 'db1': add a host"),
        ('group: db', 'group: bd', "no server group 'bd'"),
        ('1, flavor: small', '1, flavor: smal', "no flavor 'smal'"),
        ('db: anti-affinity', 'db: apart', "'db': there is no policy"),
        ('y: anti-affinity', 'y: affinity', 'needs the policy anti-affinity'),
        ('SHUTOFF', 'off', 'servers[2].state: found False'),
        ('SHUTOFF', 'asleep', "no state 'asleep'"),
        ('SHUTOFF', 'shelved_offloaded', 'is on no host'),
        ('name: failed', 'name: web-2', "the name 'web-2' is taken"),
        ('[db1]', '[db2]', "no server 'db2'"),
        ('different_host', 'group', 'not as a hint'),
        ('count: 3', 'count: 200000', 'use at most 200000 servers'),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    text = SAMPLE.read_text().replace(old, new)
    with pytest.raises(exceptions.Error) as raised:
        loader.load(str(commands.write(tmp_path / 'c.yaml', text)))
    assert message in str(raised.value)
