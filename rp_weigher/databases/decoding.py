"""Turns what Nova stores about a server into the cloud's data."""

import datetime
import functools
import json
from typing import Any

from nova import objects

from rp_weigher.cloud import residents
from rp_weigher.cloud.data import Flavor, GuestCell, Server
from rp_weigher.databases import hosts


def flavor(nova: Any) -> Flavor:
    return Flavor(
        nova.name,
        nova.vcpus,
        nova.memory_mb,
        nova.root_gb or 0,
        hosts.texts(hosts.field(nova, 'extra_specs', {})),
        nova.ephemeral_gb or 0,
        nova.swap or 0,
    )


def server_of(row: Any, node: hosts.NodeRecord | None) -> Server:
    if row.flavor:
        size = _stored_flavor(row.flavor)
    else:
        size = Flavor('', row.vcpus or 0, row.memory_mb or 0, row.root_gb or 0)
        size.ephemeral_gb = row.ephemeral_gb or 0
    return Server(
        row.uuid,
        row.display_name or '',
        size,
        node.host.uuid if node else None,
        state='deleted' if row.deleted else row.vm_state or 'building',
        task=row.task_state,
        project_id=row.project_id,
        boots_from_volume=not row.image_ref,
        created_at=_seconds(row.created_at),
        deleted_at=_seconds(row.deleted_at) if row.deleted else None,
        image_id=row.image_ref or None,
        reservation_id=row.reservation_id or None,
        launch_index=row.launch_index or 0,
    )


def _seconds(moment: datetime.datetime | None) -> float:
    utc = datetime.timezone.utc
    return moment.replace(tzinfo=utc).timestamp() if moment else 0.0


@functools.lru_cache(maxsize=4096)
def _stored_flavor(stored: str) -> Flavor:
    return flavor(objects.Flavor.obj_from_primitive(json.loads(stored)['cur']))


def guest_cells(stored: str | None) -> list[GuestCell] | None:
    if not stored:
        return []
    primitive = json.loads(stored)
    if 'nova_object.name' not in primitive:
        return None  # from before 2015
    found = []
    for cell in objects.InstanceNUMATopology.obj_from_primitive(
        primitive
    ).cells:
        pins = hosts.field(cell, 'cpu_pinning_raw', {})
        found.append(
            GuestCell(
                cell.id,
                cell.memory,
                # Before Victoria, cpuset had the pinned CPUs too.
                len(cell.cpuset - set(map(int, pins))),
                sorted(pins.values()),
                sorted(hosts.field(cell, 'cpuset_reserved', ())),
                hosts.field(cell, 'pagesize'),
                hosts.field(cell, 'cpu_thread_policy'),
            )
        )
    return found


def add_request(server: Server, stored: str) -> None:
    """Decodes only the image as an object: a whole spec takes far longer."""
    spec = json.loads(stored)['nova_object.data']
    server.zone = spec.get('availability_zone')
    server.hints = spec.get('scheduler_hints') or {}
    server.hints.pop('_nova_check_type', None)
    server.boots_from_volume = spec.get('is_bfv', server.boots_from_volume)
    server.image_properties = {}
    if spec.get('image'):
        image = spec['image']['nova_object.data']
        server.disk_format = image.get('disk_format') or None
        if 'properties' in image:
            server.image_properties = _image_properties(
                json.dumps(image['properties'])
            )


@functools.lru_cache(maxsize=4096)
def _image_properties(stored: str) -> dict[str, str]:
    """Back in the form that Glance has."""
    image = objects.ImageMetaProps.obj_from_primitive(json.loads(stored))
    found: dict[str, Any] = {}
    for name in image.fields:
        value = hosts.field(image, name)
        if name == 'traits_required':
            found |= {f'trait:{trait}': 'required' for trait in value or ()}
        elif name == 'hw_numa_mem':
            found |= {f'{name}.{n}': mb for n, mb in enumerate(value or ())}
        elif name == 'hw_numa_cpus':
            for number, cpus in enumerate(value or ()):
                found[f'{name}.{number}'] = ','.join(map(str, sorted(cpus)))
        elif isinstance(value, str | int):
            found[name] = value
    return residents.scheduling_properties(found)
