import dataclasses
import json
import pathlib

import pytest

from rp_weigher import exceptions
from rp_weigher.cloud import anonymize
from rp_weigher.cloud import data
from rp_weigher.cloud import snapshot
from rp_weigher.tests import commands
from rp_weigher.tests.unit.cloud import full_cloud

SAMPLE = pathlib.Path(__file__).with_name('version-1.json')
SAMPLE_2 = SAMPLE.with_name('version-2.json')
SAMPLE_3 = SAMPLE.with_name('version-3.json')
SAMPLE_4 = SAMPLE.with_name('version-4.json')
MS = 1_767_225_600_000
NOT_SECONDS = f'found {MS}; write seconds since 1970 (if these are milli'


def test_version_1_still_reads():
    cloud = snapshot.load(str(SAMPLE))
    host = cloud.hosts[0]
    root, _, gpu = cloud.trees()[host.uuid]
    assert (host.name, len(host.instances)) == ('gpu1.example.org', 2)
    assert host.reported['free_disk_gb'] == 1840
    assert root.inventories['VCPU'].capacity == 256
    assert root.aggregates == {cloud.aggregates[0].uuid}
    assert (gpu.inventories['VGPU'].used, gpu.parent) == (1, root.uuid)
    assert cloud.flavors['acme.vgpu'].extra_specs['resources:VGPU'] == '1'


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig'])
def test_order_encoding_and_new_keys_do_not_matter(tmp_path, encoding):
    document = json.loads(SAMPLE.read_text())
    document['providers'].reverse()
    document['flavors'][0]['later'] = document['later'] = 1
    path = tmp_path / 's.json'
    path.write_text(json.dumps(document, indent=1), encoding, newline='\r\n')
    cloud = snapshot.load(str(path))
    assert cloud == snapshot.load(str(SAMPLE))
    assert not any(p.parent for p in list(cloud.providers.values())[:3])
    assert snapshot.load(str(commands.save(cloud, path))) == cloud


def test_version_2_still_reads():
    assert snapshot.load(str(SAMPLE_2)) == full_cloud.as_of_version_2()


def test_version_3_still_reads():
    assert snapshot.load(str(SAMPLE_3)) == full_cloud.as_of_version_3()


def test_version_4_reads_and_is_written_whole(tmp_path):
    cloud = full_cloud.build()
    assert snapshot.load(str(SAMPLE_4)) == cloud
    path = commands.save(cloud, tmp_path / 's.json')
    assert snapshot.load(str(path)) == cloud


def test_the_sample_sets_every_field():
    unset = {
        (kind, field.name)
        for kind in vars(data).values()
        if dataclasses.is_dataclass(kind)
        for field in dataclasses.fields(kind)
    }
    # These come from a description, and from --enable.
    unset -= {(data.Cloud, 'dealt_among'), (data.Cloud, 'to_enable')}

    def visit(value):
        if dataclasses.is_dataclass(value):
            for field in dataclasses.fields(value):
                held = getattr(value, field.name)
                if held != field.default and held not in ([], {}, set()):
                    unset.discard((type(value), field.name))
                visit(held)
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                visit(item)

    visit(snapshot.load(str(SAMPLE_4)))
    assert not unset


@pytest.mark.parametrize(
    ('place', 'value', 'message'),
    [
        ('version', 0, 'version: write a number from 1 to 4'),
        ('history', [2, 1], 'ends before it starts'),
        ('history', [1], 'history: found [1]; write a list of 2'),
        ('history 1', MS, f'history[2]: {NOT_SECONDS}'),
        ('servers 0 created_at', MS, f'servers[1].created_at: {NOT_SECONDS}'),
        ('servers 0 moved_at', MS, f'servers[1].moved_at: {NOT_SECONDS}'),
        ('deleted 0 deleted_at', MS, f'deleted[1].deleted_at: {NOT_SECONDS}'),
        ('deleted 0 created_at', str(MS), 'milliseconds, divide them by 1000'),
        ('taken_at', MS, f'taken_at: found the number {MS}, which could be'),
        ('taken_at', str(MS), 'or milliseconds; write a date, such as'),
        ('hosts 1 servers', 10**6, 'hosts[2].servers: found 1000000'),
        ('hosts 0 numa_nodes 0 pcpus', 10**9, 'a whole number <= 65536'),
        ('hosts 0 numa_nodes 0 pages', {'2M': [1, 0, 0]}, 'pages.2M: found'),
        ('servers 0 cells 0 pinned 1', True, 'cells[1].pinned[2]: found True'),
        ('servers 0 cells 0 node', 0.5, 'write a whole number'),
        ('hosts 0 enabled', 'on', "hosts[1].enabled: found 'on'; write true"),
        ('servers 0 locked', 7, 'servers[1].locked: found 7; write true or'),
        ('hosts 0 uuid', 'x', "hosts[1].uuid: found 'x'; write a UUID"),
        ('hosts 0 cell', 'x', "hosts[1].cell: found 'x'; write a UUID"),
        (
            'servers 0 allocations',
            {'a': {'VCPU': 1}, 'b': {'VCPU': 1, 'VGPU': -1}, 'c': {}},
            'servers[1].allocations.b.VGPU: found -1; write a whole number >=',
        ),
        (
            'providers 0 inventories VCPU',
            {'total': 8},
            "providers[1].inventories.VCPU: add the key 'used'",
        ),
        ('servers 0 flavor', 'small', 'write keys and values'),
        ('servers 0 host', 'acme1', "has the host 'acme1', which is not in"),
        ('servers 0 allocations', {'x': {}}, "has the provider 'x'"),
        ('providers 0 inventories', {}, "inventory of 'MEMORY_MB'"),
        ('server_groups', [], 'has the server group'),
        ('server_groups 0 policy', 'near', 'write affinity or'),
        ('deleted 0 uuid', data.uuid_for('server acme-db1'), 'two servers'),
    ],
)
def test_a_bad_value_is_named(tmp_path, place, value, message):
    holder = document = json.loads(SAMPLE_2.read_text())
    *above, last = (int(p) if p.isdigit() else p for p in place.split())
    for part in above:
        holder = holder[part]
    holder[last] = value
    path = commands.write(tmp_path / 's.json', json.dumps(document))
    with pytest.raises(exceptions.Error) as raised:
        snapshot.load(str(path))
    assert message in str(raised.value)


def in_a_loop(text):
    document = json.loads(text)
    document['providers'][0]['parent'] = document['providers'][-1]['uuid']
    return json.dumps(document)


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        (lambda text: text[:900], 'is cut short'),
        (lambda text: '', 'is cut short'),
        (lambda text: '[]', 'is not an rp-weigher snapshot'),
        (lambda text: '[' * 100_000, 'nests too deeply'),
        (lambda t: t.replace('"version": 1', '"version": 5'), 'upgrade'),
        (lambda t: t.replace('4.0', 'NaN'), 'VCPU.allocation_ratio'),
        (lambda t: t.replace('"total": 64', '"total": -1'), 'VCPU.total'),
        (lambda t: t.replace('"hosts": [\n', '"h": ['), "add the key 'hosts'"),
        (lambda t: t.replace('plain2', 'plain1'), 'two providers have the'),
        (in_a_loop, 'has no root'),
    ],
)
def test_a_bad_file_is_one_line(tmp_path, change, message):
    path = commands.write(tmp_path / 's.json', change(SAMPLE.read_text()))
    conf = commands.write(tmp_path / 'nova.conf', commands.ENABLED)
    done = commands.run('check', '--config-file', conf, '--snapshot', path)
    assert str(path) in done.refusal()
    assert message in done.refusal()


def test_another_encoding_is_refused(tmp_path):
    path = tmp_path / 's.json'
    path.write_text(SAMPLE.read_text(), 'utf-16')
    with pytest.raises(exceptions.Error, match='save it as UTF-8'):
        snapshot.load(str(path))


def test_anonymize_leaves_no_name_or_uuid(tmp_path):
    real = snapshot.load(str(SAMPLE))
    path = commands.save(anonymize.cloud(real), tmp_path / 's.json')
    for secret in (
        'acme',
        'example',
        *real.providers,
        real.aggregates[0].uuid,
    ):
        assert secret not in path.read_text()
    [aggregate] = snapshot.load(str(path)).aggregates
    assert anonymize.cloud(real).is_snapshot
    assert aggregate.hosts == ['host-1']
    assert aggregate.metadata == {
        'availability_zone': 'zone-1',
        'filter_tenant_id1': 'project-1,project-2',
        'key-1': 'true',
    }


@pytest.mark.parametrize('name', ['', 'absent/s.json'])
def test_an_unusable_path_fails_before_any_request(tmp_path, name):
    assert (
        'cannot write' in commands.run('snapshot', tmp_path / name).refusal()
    )
