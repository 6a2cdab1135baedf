"""Asks Glance and Neutron for what Nova's API does not show of a server."""

from collections.abc import Mapping, Sequence
import dataclasses
from typing import Any

from oslo_utils import strutils

from rp_weigher import exceptions
from rp_weigher.clients import catalog
from rp_weigher.clients import service
from rp_weigher.cloud import residents
from rp_weigher.cloud.data import Port, RequestGroup, Server

Json = Mapping[str, Any]

# As nova.network.neutron has them: each needs a PCI device, of this type.
_DEVICE_TYPES = {
    'direct': None,
    'macvtap': None,
    'virtio-forwarder': None,
    'remote-managed': None,
    'direct-physical': 'type-PF',
    'vdpa': 'vdpa',
}
_TUNNELS = ('gre', 'vxlan', 'geneve')


def complete(
    server: Server, nova: service.Service, port_ids: Sequence[str]
) -> tuple[Server, list[str]]:
    """Also gives notes on what could not be read, and so stays unknown."""
    server, notes = dataclasses.replace(server), []
    try:
        with service.expecting('Glance'):
            _add_image(server, catalog.Glance.beside(nova))
    except service.RequestError as error:
        notes.append(f'The image could not be read: {error}.')
    try:
        with service.expecting('Neutron'):
            _add_ports(server, catalog.Neutron.beside(nova), port_ids)
    except service.RequestError as error:
        if port_ids:
            raise exceptions.Error(f'--port: {error}') from None
        notes.append(f'The ports could not be read: {error}.')
    if server.ports is None and not server.host:
        notes.append(
            'A failed boot keeps no ports. If it was given one for SR-IOV or '
            'with bandwidth, name it with --port.'
        )
    return server, notes


def _add_image(server: Server, glance: catalog.Glance) -> None:
    """Nova's copy is as of the boot, but has no traits and no format."""
    if not server.image_id:
        return
    if (found := glance.image(server.image_id)) is None:
        raise service.RequestError('it has been deleted')
    texts = {key: text for key, text in found.items() if isinstance(text, str)}
    now = residents.scheduling_properties(texts)
    if server.image_properties is not None:
        now = {k: v for k, v in now.items() if k.startswith('trait:')}
    server.image_properties = now | (server.image_properties or {})
    server.disk_format = found['disk_format']


def _add_ports(
    server: Server, neutron: catalog.Neutron, port_ids: Sequence[str]
) -> None:
    found = {port['id']: port for port in neutron.ports_of(server.uuid)}
    for uuid in port_ids:
        if (port := neutron.port(uuid.strip().lower())) is None:
            raise service.RequestError(f'Neutron has no port {uuid[:80]!r}')
        found[port['id']] = port
    if not (found or server.host):
        return
    ports, physnets, is_tunneled = [], set(), False
    for port in found.values():
        if port.get('device_profile'):
            raise service.RequestError(
                f'the port {port["id"]} has a device profile, which explain '
                f'cannot follow'
            )
        its = neutron.network(port['network_id'])
        physnet = _physnet(its)
        physnets |= {physnet} if physnet else set()
        is_tunneled |= its.get('provider:network_type') in _TUNNELS
        ports.append(_port(port, physnet))
    server.ports = [port for port in ports if port.device_spec or port.groups]
    server.physnets, server.is_tunneled = sorted(physnets), is_tunneled


def _physnet(its_network: Json) -> str | None:
    """Nova takes the first segment that has one."""
    segments = its_network.get('segments') or [its_network]
    names = (each.get('provider:physical_network') for each in segments)
    return next(filter(None, names), None)


def _port(item: Json, physnet: str | None) -> Port:
    port = Port(
        item['id'],
        item.get('binding:vnic_type') or 'normal',
        numa_policy=item.get('numa_affinity_policy'),
    )
    if port.vnic_type in _DEVICE_TYPES:
        trusted = (item.get('binding:profile') or {}).get('trusted')
        tags: dict[str, Any] = {
            'physical_network': physnet,
            'remote_managed': str(port.vnic_type == 'remote-managed'),
        }
        if device_type := _DEVICE_TYPES[port.vnic_type]:
            tags['dev_type'] = device_type
        if trusted is not None:
            tags['trusted'] = str(strutils.bool_from_string(trusted))
        port.device_spec = tags
    # Without Neutron's port-resource-request-groups, the request is one group.
    request = item.get('resource_request') or {'request_groups': []}
    port.groups = [
        RequestGroup(
            group.get('id', port.uuid),
            dict(group['resources']),
            list(group.get('required', ())),
        )
        for group in request.get('request_groups', [request])
    ]
    return port
