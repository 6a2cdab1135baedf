"""Copies a live cloud through its APIs, with GET requests alone."""

from collections.abc import Iterable, Iterator, Mapping
import datetime
import logging
import time
from typing import Any

from oslo_utils import timeutils

from rp_weigher.clients import catalog
from rp_weigher.clients import compute
from rp_weigher.clients import placement
from rp_weigher.clients import service
from rp_weigher.cloud import capture_placement
from rp_weigher.cloud import residents
from rp_weigher.cloud import snapshot
from rp_weigher.cloud import snapshot_layout
from rp_weigher.cloud.data import Cloud, Flavor, Json, Server, ServerGroup

LOG = logging.getLogger(__name__)


def cloud(
    placement_client: placement.Client,
    nova: compute.Client,
    concurrency: int = capture_placement.CONCURRENCY,
    with_servers: bool = True,
    since: float | None = None,
) -> Cloud:
    """``since`` asks for the history from that time on."""
    with service.expecting('Nova'):
        hypervisors = nova.hosts()
        hosts = list(map(_host, hypervisors))
        aggregates = nova.aggregates()
        listed = nova.flavors()
        flavors = list(map(_flavor, listed))
    found = capture_placement.providers(
        placement_client, concurrency, with_servers
    )
    with service.expecting('Nova or Placement'):
        copy = without_servers(found, hosts, aggregates, flavors)
    if not with_servers:
        return copy
    with service.expecting('Nova'):
        nodes = {
            (each['service']['host'], each['hypervisor_hostname']): each['id']
            for each in hypervisors
        }
        volumes: dict[str, list[str]] = {}
        servers = list(_servers(nova, nodes, since, volumes))
        groups = [_group(item) for item in nova.server_groups()]
        copy.flavor_access = _flavor_access(nova, listed)
    if since is not None:
        copy.history = since, time.time()
    residents.settle(copy, found, servers, groups)
    with service.expecting('Nova'):
        if copy.servers:
            moves = nova.migrations_since(residents.recent_start())
            residents.note_moves(copy.servers.values(), moves, nodes)
        for server in filter(residents.is_moving, copy.servers.values()):
            copy.migrations += residents.migrations(
                nova.migrations(server.uuid),
                {key: u for key, u in nodes.items() if u in copy.providers},
            )
    residents.drop_departed(copy, found)
    residents.add_device_groups(copy, catalog.Cyborg.beside(nova))
    _add_encryption(copy, volumes, catalog.Cinder.beside(nova))
    return copy


def without_servers(
    found: list[Json],
    hosts: list[Json],
    aggregates: list[Any],
    flavors: list[Json],
) -> Cloud:
    # A host that Placement does not know is never offered to the scheduler.
    roots = {item['uuid'] for item in found if not item['parent']}
    return snapshot.from_json(
        {
            'version': snapshot.VERSION,
            'providers': found,
            'hosts': [host for host in hosts if host['uuid'] in roots],
            'aggregates': aggregates,
            'flavors': flavors,
        }
    )


def _servers(
    nova: compute.Client,
    nodes: Mapping[tuple[str, str], str],
    since: float | None,
    volumes: dict[str, list[str]],
) -> Iterator[Server]:
    """Fills in ``volumes``, by the UUID of the server that has them."""
    for item in capture_placement.progress(nova.servers(), 'servers'):
        attached = item['os-extended-volumes:volumes_attached']
        volumes[item['id']] = [each['id'] for each in attached]
        yield _server(item, nodes)
    if since is None:
        return
    start = datetime.datetime.fromtimestamp(since, datetime.timezone.utc)
    listed = nova.deleted_servers(start)
    for item in capture_placement.progress(listed, 'deleted servers'):
        server = _server(item, nodes)
        # A soft-deleted server can be restored, and still holds its place.
        if server.state != 'soft-delete':
            ended = item['OS-SRV-USG:terminated_at'] or item['updated']
            server.deleted_at = _seconds(ended)
        yield server


def _server(item: Json, nodes: Mapping[tuple[str, str], str]) -> Server:
    flavor, image = item['flavor'], item['image'] or {}
    node = (
        item['OS-EXT-SRV-ATTR:host'],
        item['OS-EXT-SRV-ATTR:hypervisor_hostname'],
    )
    server = Server(
        item['id'],
        item['name'] or '',
        Flavor(
            flavor['original_name'],
            flavor['vcpus'],
            flavor['ram'],
            flavor['disk'],
            flavor['extra_specs'],
            flavor['ephemeral'] or 0,
            flavor['swap'] or 0,
        ),
        nodes.get(node),
        state=item['OS-EXT-STS:vm_state'] or 'building',
        task=item['OS-EXT-STS:task_state'],
        zone=item.get('pinned_availability_zone'),
        project_id=item['tenant_id'],
        boots_from_volume=not image,
        created_at=_seconds(item['created']),
        image_id=image.get('id'),
        hints=item.get('scheduler_hints'),
        reservation_id=item.get('OS-EXT-SRV-ATTR:reservation_id'),
        launch_index=item.get('OS-EXT-SRV-ATTR:launch_index') or 0,
        is_locked=item['locked'],
        tags=sorted(item['tags']),
    )
    if 'properties' in image:
        server.image_properties = residents.scheduling_properties(
            image['properties']
        )
    return server


def _add_encryption(
    copy: Cloud, volumes: Mapping[str, list[str]], cinder: catalog.Cinder
) -> None:
    """Nova's API does not say which volumes are encrypted."""
    known: dict[str, bool] = {}
    if any(volumes.values()):
        try:
            with service.expecting('Cinder'):
                known = cinder.encryption()
        except service.RequestError as error:
            LOG.warning("Volumes' encryption is left out: %s", error)
    for uuid in volumes.keys() & copy.servers.keys():
        found = set(map(known.get, volumes[uuid]))
        if True in found or None not in found:
            copy.servers[uuid].has_encrypted_volume = True in found


def _group(item: Json) -> tuple[ServerGroup, list[str]]:
    per_host = int(item['rules'].get('max_server_per_host', 1))
    group = ServerGroup(item['id'], item['name'], item['policy'], per_host)
    return group, item['members']


def _seconds(text: str) -> float:
    return timeutils.parse_isotime(text).timestamp()


def _host(hypervisor: Json) -> Json:
    return {
        'uuid': hypervisor['id'],
        'name': hypervisor['service']['host'],
        'servers': hypervisor['running_vms'] or 0,
        'hypervisor_type': hypervisor['hypervisor_type'],
        'hypervisor_version': hypervisor['hypervisor_version'],
        'enabled': hypervisor['status'] == 'enabled',
        'up': hypervisor['state'] == 'up',
        'reported': snapshot_layout.reported(hypervisor),
    }


def _flavor_access(
    nova: compute.Client, flavors: Iterable[Json]
) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for item in flavors:
        if item.get('OS-FLV-DISABLED:disabled'):
            found[item['name']] = []
        elif not item.get('os-flavor-access:is_public', True):
            found[item['name']] = nova.projects_of_flavor(item['id'])
    return found


def _flavor(item: Json) -> Json:
    return {
        'name': item['name'],
        'vcpus': item['vcpus'],
        'ram_mb': item['ram'],
        'disk_gb': item['disk'],
        'extra_specs': item['extra_specs'],
        'ephemeral_gb': item['OS-FLV-EXT-DATA:ephemeral'] or 0,
        'swap_mb': item['swap'] or 0,
    }
