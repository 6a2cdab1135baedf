"""Builds the RequestSpec that nova-api would send for a server."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from nova import exception as nova_exception
from nova import objects
from nova.pci import request as pci_request
from nova.virt import hardware
from oslo_utils import uuidutils

from rp_weigher.cloud.data import (
    AliasRequest,
    Flavor,
    Port,
    RequestGroup,
    Server,
    uuid_for,
)


def build(
    context: Any,
    flavor: Flavor,
    groups: Sequence[Any] = (),
    image: Any = None,
    ports: Sequence[Port] = (),
    aliases: Sequence[AliasRequest] | None = None,
    **fields: Any,
) -> Any:
    """``groups`` are the RequestGroups of ports and of a device profile.

    ``aliases`` stand in for those that the flavor names.
    ``fields`` are set on the result, such as ``is_bfv`` or ``force_hosts``.
    """
    nova_flavor = objects.Flavor(
        id=1,
        flavorid=flavor.name,
        name=flavor.name,
        vcpus=flavor.vcpus,
        memory_mb=flavor.ram_mb,
        root_gb=flavor.disk_gb,
        ephemeral_gb=flavor.ephemeral_gb,
        swap=flavor.swap_mb,
        extra_specs=dict(flavor.extra_specs),
        rxtx_factor=1.0,
        vcpu_weight=0,
        disabled=False,
        is_public=True,
        description=None,
        projects=[],
    )
    image = image or objects.ImageMeta(properties=objects.ImageMetaProps())
    numa_policy = hardware.get_pci_numa_policy_constraint(nova_flavor, image)
    if aliases is None:
        devices = pci_request.get_pci_requests_from_flavor(
            nova_flavor, numa_policy
        )
    else:
        stored = list(map(_alias_device, aliases))
        devices = objects.InstancePCIRequests(requests=stored)
    # Nova's are random, and Placement's candidates are listed in their order.
    for number, request in enumerate(devices.requests):
        request.request_id = f'{number:08x}{uuid_for("alias")[8:]}'
    devices.requests += [
        _port_device(port, numa_policy) for port in ports if port.device_spec
    ]
    spec = objects.RequestSpec.from_components(
        context,
        uuidutils.generate_uuid(),
        image,
        nova_flavor,
        hardware.numa_get_constraints(nova_flavor, image),
        devices,
        {},
        None,
        None,
        port_resource_requests=[group.obj_clone() for group in groups],
    )
    spec.is_bfv = False
    for name, value in fields.items():
        setattr(spec, name, value)
    return spec


def of_server(context: Any, server: Server, **fields: Any) -> Any:
    """With its image, ports, device groups, zone, hints and project."""
    ports = server.ports or []
    groups = [group for port in ports for group in port.groups]
    spec = build(
        context,
        server.flavor,
        [_request_group(g) for g in [*groups, *(server.device_groups or ())]],
        _image(server),
        ports,
        server.alias_requests,
        instance_uuid=server.uuid,
        availability_zone=server.zone,
        project_id=server.project_id or context.project_id,
        is_bfv=server.boots_from_volume,
        scheduler_hints=dict(server.hints or {}),
        **fields,
    )
    spec.request_level_params.same_subtree = [
        [group.requester for group in port.groups]
        for port in ports
        if len(port.groups) > 1
    ]
    if server.physnets or server.is_tunneled:
        spec.network_metadata = objects.NetworkMetadata(
            physnets=set(server.physnets), tunneled=server.is_tunneled
        )
    return spec


def _image(server: Server) -> Any:
    known = {'id': server.image_id, 'disk_format': server.disk_format}
    return objects.ImageMeta.from_dict(
        {key: value for key, value in known.items() if value}
        | {'properties': dict(server.image_properties or {})}
    )


def _alias_device(stored: AliasRequest) -> Any:
    return objects.InstancePCIRequest(
        count=stored.count,
        spec=list(map(dict, stored.specs)),
        alias_name=stored.name,
        numa_policy=stored.numa_policy,
    )


def _port_device(port: Port, numa_policy: str | None) -> Any:
    return objects.InstancePCIRequest(
        count=1,
        spec=[dict(port.device_spec or {})],
        alias_name=None,
        request_id=uuid_for(f'device of port {port.uuid}'),
        requester_id=port.uuid,
        numa_policy=port.numa_policy or numa_policy,
    )


def _request_group(group: RequestGroup) -> Any:
    return objects.RequestGroup(
        requester_id=group.requester,
        resources=dict(group.resources),
        required_traits=set(group.required),
        forbidden_traits=set(group.forbidden),
    )


def hints(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Scheduler hints, as a RequestSpec holds them."""
    found: dict[str, list[str]] = {}
    for key, value in pairs:
        found.setdefault(key, []).append(value)
    return found


def needs(groups: Iterable[RequestGroup]) -> list[Any]:
    """The groups, less the names of those who ask."""
    return [(g.resources, g.required, g.forbidden) for g in groups]


def likeness(server: Server) -> Hashable:
    """Equal for servers whose requests differ only in names and groups."""
    hints = {k: v for k, v in (server.hints or {}).items() if k != 'group'}
    return repr(
        [
            server.flavor,
            server.zone,
            server.project_id,
            server.boots_from_volume,
            server.image_properties or {},
            server.image_id,
            server.disk_format,
            hints,
            [
                (port.device_spec, port.numa_policy, needs(port.groups))
                for port in server.ports or ()
            ],
            server.alias_requests or None,
            server.physnets,
            server.is_tunneled,
            needs(server.device_groups or ()),
        ]
    )


def refusal(flavor: Flavor, error: Exception) -> str:
    """Why Nova makes no request of a flavor, for people."""
    hint = ''
    if isinstance(error, nova_exception.PciRequestAliasNotDefined):
        hint = ': give a --config-file that has it in [pci] alias'
    cause = ' '.join(str(error).split())
    return f'flavor {flavor.name!r} cannot be used: {cause}{hint}'
