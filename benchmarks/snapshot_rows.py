"""Writes servers into the databases: booting 20,000 would take hours.

Each has a port, an image, a request spec, allocations and a place in a group
of 20. Every other one is pinned.
"""

import collections
from collections.abc import Iterator
import json
from typing import Any

from nova import objects
from oslo_utils import timeutils
import sqlalchemy as sa

from benchmarks import services
from rp_weigher.cloud.data import Flavor, Host, uuid_for

GROUP_SIZE = 20
FLAVORS = (
    Flavor('shared', 2, 4096, 20),
    Flavor('pinned', 2, 4096, 20, {'hw:cpu_policy': 'dedicated'}),
)
_STAND_IN = uuid_for('to be replaced')

# A database, a table and a row.
Rows = Iterator[tuple[str, str, dict[str, Any]]]


def add_servers(scheduler: services.Scheduler, count: int) -> None:
    hosts = scheduler.cloud.hosts
    ids = {uuid: n for n, uuid in enumerate(scheduler.cloud.providers, 1)}
    stored = [_stored(scheduler, flavor) for flavor in FLAVORS]
    rows = collections.defaultdict(list)
    rows['placement', 'projects'] = [{'id': 1, 'external_id': 'project'}]
    rows['placement', 'users'] = [{'id': 1, 'external_id': 'user'}]
    for number in range(count):
        uuid, host = uuid_for(f'server {number}'), hosts[number % len(hosts)]
        kind = stored[number // len(hosts) % len(stored)]
        blobs = {k: text.replace(_STAND_IN, uuid) for k, text in kind.items()}
        for database, table, row in (
            *_in_cell(uuid, host, blobs),
            *_in_api(uuid, number, blobs['spec']),
            *_in_placement(uuid, ids[host.uuid]),
        ):
            rows[database, table].append(row)
    for name, schema in services.SCHEMAS.items():
        engine = scheduler.services.databases[name].writer.get_engine()
        with engine.begin() as connection:
            for table in schema.sorted_tables:
                if rows[name, table.name]:
                    connection.execute(table.insert(), rows[name, table.name])
        scheduler.services.analyze(name)


def archive(scheduler: services.Scheduler, count: int) -> None:
    """Adds servers that were deleted just now, to Nova's shadow tables."""
    engine = scheduler.services.databases['nova_cell'].writer.get_engine()
    blobs, rows = _stored(scheduler, FLAVORS[0]), collections.defaultdict(list)
    now = timeutils.utcnow()
    deleted = {'deleted': 1, 'created_at': now, 'deleted_at': now}
    for number in range(count):
        uuid, host = uuid_for(f'archived {number}'), scheduler.cloud.hosts[0]
        for _, table, row in _in_cell(uuid, host, blobs):
            rows[f'shadow_{table}'].append(row | deleted)
    with engine.begin() as connection:
        for name in ('shadow_instances', 'shadow_instance_extra'):
            shadow = sa.Table(name, sa.MetaData(), autoload_with=connection)
            connection.execute(shadow.insert(), rows[name])


def _stored(scheduler: services.Scheduler, flavor: Flavor) -> dict[str, str]:
    image = objects.ImageMeta.from_dict(
        {'id': uuid_for('image'), 'properties': {'hw_disk_bus': 'virtio'}}
    )
    spec = scheduler.spec(flavor, image=image, instance_uuid=_STAND_IN)
    network = {'id': uuid_for('net'), 'meta': {'physical_network': 'physnet1'}}
    current = spec.flavor.obj_to_primitive()
    blobs = {
        'spec': spec.obj_to_primitive(),
        'flavor': {'cur': current, 'old': None, 'new': None},
        'vifs': [{'id': _STAND_IN, 'vnic_type': 'normal', 'network': network}],
    }
    if spec.numa_topology:
        spec.numa_topology.cells[0].pin_vcpus((0, 2), (1, 3))
        blobs['numa'] = spec.numa_topology.obj_to_primitive()
    return {key: json.dumps(value) for key, value in blobs.items()}


def _in_cell(uuid: str, host: Host, blobs: dict[str, str]) -> Rows:
    instance = {
        'uuid': uuid,
        'display_name': uuid,
        'host': host.name,
        'node': host.name,
        'vm_state': 'active',
        'project_id': 'project',
        'image_ref': uuid_for('image'),
        'created_at': timeutils.utcnow(),
    }
    its = {'instance_uuid': uuid}
    extra = {'flavor': blobs['flavor'], 'numa_topology': blobs.get('numa')}
    cache = {'network_info': blobs['vifs']}
    yield 'nova_cell', 'instances', instance
    yield 'nova_cell', 'instance_extra', its | extra
    yield 'nova_cell', 'instance_info_caches', its | cache


def _in_api(uuid: str, number: int, spec: str) -> Rows:
    yield 'nova_api', 'request_specs', {'instance_uuid': uuid, 'spec': spec}
    key, place = divmod(number + GROUP_SIZE, GROUP_SIZE)
    if place == 0:
        group = {'id': key, 'uuid': uuid_for(f'group {key}'), 'name': 'group'}
        policy = {'group_id': key, 'policy': 'anti-affinity'}
        yield 'nova_api', 'instance_groups', group
        yield 'nova_api', 'instance_group_policy', policy
    member = {'group_id': key, 'instance_uuid': uuid}
    yield 'nova_api', 'instance_group_member', member


def _in_placement(uuid: str, provider: int) -> Rows:
    consumer = {'uuid': uuid, 'project_id': 1, 'user_id': 1}
    yield 'placement', 'consumers', consumer
    its = {'consumer_id': uuid, 'resource_provider_id': provider}
    # VCPU, MEMORY_MB and DISK_GB
    for number, used in enumerate((2, 4096, 20)):
        amount = {'resource_class_id': number, 'used': used}
        yield 'placement', 'allocations', its | amount
