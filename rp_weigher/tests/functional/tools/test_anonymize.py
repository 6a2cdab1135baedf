"""An anonymized snapshot hides the names, and gives the same answers."""

import json
import re

import pytest

from rp_weigher.clients import sign_in
from rp_weigher.cloud import anonymize
from rp_weigher.cloud import capture
from rp_weigher.cloud import data
from rp_weigher.cloud import snapshot
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.tests import commands
from rp_weigher.tests.unit.cloud import full_cloud

UUID = re.compile(r'[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}')
CONF = commands.ENABLED + (
    'resource_provider_topology_levels = hall\n'
    'enabled_filters = ComputeCapabilitiesFilter,JsonFilter,'
    'AggregateInstanceExtraSpecsFilter,DifferentHostFilter,'
    'ServerGroupAntiAffinityFilter\n'
    '[DEFAULT]\ndefault_availability_zone = main\n'
)


@pytest.fixture
def anonymized(tmp_path, monkeypatch):
    """The text of the file, and its cloud."""

    def run(real):
        monkeypatch.setattr(sign_in, 'connect', lambda name: ())
        monkeypatch.setattr(capture, 'cloud', lambda *_: real)
        path = tmp_path / 'cloud.json'
        conf = commands.write(tmp_path / 'nova.conf', CONF)
        done = commands.run(
            'snapshot', path, '--anonymize', '--config-file', conf
        )
        assert done.status == bool(real.down_cells), done.err
        return path.read_text(), snapshot.load(str(path))

    return run


def test_no_name_or_uuid_is_left(anonymized):
    real = full_cloud.build()
    server = next(iter(real.servers.values()))
    server.hints |= {'note': ['for acme'], 'query': ['["=","$host","ACME1"]']}
    server.image_properties['img_owner_id'] = 'acme-owner'
    server.flavor.extra_specs['capabilities:host'] = '<or> acme1 <or> acme2'

    server.flavor.extra_specs['acme:customer'] = 'Acme & Sons, acme-2'
    real.providers[server.host].traits |= {
        'CUSTOM_PHYSNET_PHYSNET1',
        'CUSTOM_PHYSNET_ACME_DMZ',
    }

    text, hidden = anonymized(real)

    assert 'acme' not in text.lower()
    assert 'physnet1' not in text.lower()
    before = set(UUID.findall(snapshot.dumps(real, '')))
    assert len(before) > 10
    assert len(set(UUID.findall(text)) - before) == len(before)
    assert (hidden.history, hidden.is_from_database) == (real.history, True)
    [host, _], [server, _] = hidden.hosts, hidden.servers.values()
    [pool], [taken] = host.pci_pools, server.devices
    assert taken.tags == pool.tags
    assert (
        ['physnet-1']
        == [pool.tags['physical_network']]
        == [server.ports[0].device_spec['physical_network']]
        == server.physnets
        == host.numa_nodes[0].physnets
    )
    assert 'CUSTOM_PHYSNET_PHYSNET_1' in hidden.providers[host.uuid].traits
    assert hidden.providers[pool.tags['rp_uuid']].name.endswith(
        '_0000:81:00.0'
    )
    assert host.stats[f'num_proj_{server.project_id}'] == '1'


def test_a_word_of_a_grammar_is_not_taken_for_a_host():
    real = data.Cloud()
    for name in ('gpu', 'large.example.org', '1'):
        real.add_host(name, {'VCPU': 1})
    specs = {
        'pci_passthrough:alias': 'gpu:1',
        'hw:mem_page_size': 'large',
        'capabilities:vcpus_total': '>= 1',
        'hypervisor_type': 'QEMU',
    }
    real.flavors['f'] = data.Flavor('f', extra_specs=specs)
    assert anonymize.cloud(real).flavors['flavor-1'].extra_specs == specs


def test_only_a_trait_that_is_named_after_its_host_is_renamed():
    real = data.Cloud()
    kept = {'CUSTOM_GPU_READY', 'CUSTOM_NUMA_NODE_1'}
    real.add_host('gpu', {'CUSTOM_GPU': 1}, ['CUSTOM_GPU_READY'])
    real.add_host(
        'node-1.acme.org', {'VCPU': 1}, [*kept, 'CUSTOM_NODE_1_ACME_ORG_ONLY']
    )
    specs = {
        'resources:CUSTOM_GPU': '1',
        'rp_weigher:tolerate': 'CUSTOM_NODE_1',
    }
    real.flavors['f'] = data.Flavor('f', extra_specs=specs)
    hidden = anonymize.cloud(real)
    _, node = hidden.providers.values()
    assert node.traits == {*kept, 'CUSTOM_HOST_2_ONLY'}
    assert hidden.flavors['flavor-1'].extra_specs == specs | {
        'rp_weigher:tolerate': 'CUSTOM_HOST_2'
    }


def halls():
    """Twelve hosts, each larger than the last, in three halls."""
    cloud = data.Cloud(is_snapshot=True, is_from_database=True)
    names = [f'acme{number}.example.org' for number in range(12)]
    for number, name in enumerate(names):
        cloud.add_host(name, {'VCPU': 8 + number, 'MEMORY_MB': 65536})
    for number, hall in enumerate(('north', 'south', 'west')):
        metadata = {'hall': f'acme-{hall}', 'shelf': f'acme-{number // 2}'}
        cloud.add_aggregate(hall, names[number * 4 :][:4], metadata)
    cloud.add_aggregate('e', names[1:3], {'availability_zone': 'acme-east'})
    cloud.add_aggregate('m', names[3:4], {'availability_zone': 'main'})
    cloud.add_aggregate('pin', names[5:6], {'only': names[5]})
    cloud.add_aggregate('a', names[8:9], {'acme': 'acme gold, acme-tin'})
    cloud.add_aggregate('b', names[7:8], {'acme': 'acme-lead', 'acme:n': '4'})
    cloud.providers[cloud.hosts[1].uuid].traits.add('CUSTOM_ON_ACME1')
    group = cloud.add_server_group('acme-db', 'anti-affinity').uuid

    def ask(specs=None, **details):
        name = f'acme-{len(cloud.servers)}'
        flavor = data.Flavor(name, extra_specs=specs or {})
        server = cloud.add_server(name, flavor, names[-1], **details)
        server.allocations = {}
        return server

    member = ask(group=group)
    cloud.hosts[-1].instances.append(member.uuid)
    scope = 'aggregate_instance_extra_specs'
    for server in (
        ask(group=group),
        ask(zone='acme-east'),
        ask(zone='main'),
        ask(hints={'different_host': [member.uuid]}),
        ask(hints={'query': [json.dumps(['=', '$host', names[6]])]}),
        ask({'capabilities:host': f'<or> {names[0]} <or> {names[4]}'}),
        ask({'capabilities:hypervisor_hostname': '<in> acme9'}),
        ask({f'{scope}:only': names[5]}),
        ask({f'{scope}:hall': 'acme-north'}),
        ask({'trait:CUSTOM_ON_ACME1': 'required'}),
        ask({'acme': 'acme gold', 'acme:note': 'for acme'}),
        ask({f'{scope}:acme': '<or> acme-zinc <or> acme-lead'}),
        ask({f'{scope}:acme:n': '>= 3.5'}),
    ):
        server.host = None
    return cloud


def test_the_scheduler_makes_the_same_choices(anonymized, tmp_path):
    def choices(cloud):
        conf = str(tmp_path / 'nova.conf')
        names = [host.name for host in cloud.hosts]
        found = []
        with local_scheduler.LocalScheduler(cloud, None, [conf]) as nova:
            for server in list(cloud.servers.values())[1:]:
                [[first, *_]] = nova.select(
                    nova.spec_of(server), [server.uuid]
                )
                found.append(names.index(first.service_host))
                nova.placement.client.delete(f'/allocations/{server.uuid}')
        return found

    real = halls()
    text, hidden = anonymized(real)
    assert 'acme' not in text.lower()
    assert (
        choices(hidden)
        == choices(real)
        == [*(7, 2, 3, 10, 6, 4, 9, 5, 3, 1), *(8, 7, 7)]
    )


def test_a_level_is_known_from_a_rule_or_by_its_name():
    real = halls()
    real.aggregates[0].metadata['rack'] = '7'
    server = next(iter(real.servers.values()))
    server.hints = {'rp_weigher:require': ['apart(shelf)<=2']}
    first, second, third, *_ = anonymize.cloud(real).aggregates
    assert first.metadata['rack'] == '7'
    assert first.metadata['shelf'] == second.metadata['shelf']
    assert first.metadata['shelf'] != third.metadata['shelf']
