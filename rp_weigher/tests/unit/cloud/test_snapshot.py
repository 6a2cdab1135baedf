import json
import pathlib

import pytest

from rp_weigher import exceptions
from rp_weigher.cloud import anonymize
from rp_weigher.cloud import snapshot
from rp_weigher.tests import commands

SAMPLE = pathlib.Path(__file__).with_name('version-1.json')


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
        (lambda t: t.replace('"version": 1', '"version": 2'), 'upgrade'),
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
        'ssd': 'true',
    }


@pytest.mark.parametrize('name', ['', 'absent/s.json'])
def test_an_unusable_path_fails_before_any_request(tmp_path, name):
    assert (
        'cannot write' in commands.run('snapshot', tmp_path / name).refusal()
    )
