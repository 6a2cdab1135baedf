"""Puts the server to explain, and the group that it is given, in a cloud."""

from collections.abc import Sequence
import dataclasses

from rp_weigher import exceptions
from rp_weigher.cloud import data
from rp_weigher.cloud.data import Cloud, Flavor, uuid_for
from rp_weigher.explain import operations
from rp_weigher.explain import request
from rp_weigher.sandbox import fleet
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import request_specs

_NEW = uuid_for('the server to explain')


def join(
    cloud: Cloud, server: request.ExplainedServer, homes: Sequence[str]
) -> tuple[Cloud, data.Server]:
    """A cloud that has the server and its group. ``homes`` are UUIDs."""
    base = server.existing or data.Server(_NEW, 'new', server.flavor)
    keeps_flavor = server.flavor == base.flavor and bool(
        server.operation and server.operation.kind != operations.BOOT
    )
    made = dataclasses.replace(
        base,
        flavor=server.flavor,
        # It is asked for anew; ``existing`` keeps what it holds now.
        host=None,
        allocations={},
        # A move asks for what its aliases meant when it booted.
        alias_requests=base.alias_requests if keeps_flavor else None,
        zone=server.availability_zone or base.zone,
        project_id=server.project_id or base.project_id,
        boots_from_volume=server.boots_from_volume or base.boots_from_volume,
    )
    if server.device_groups:
        made.device_groups = list(server.device_groups)
    if server.hints:
        given = request_specs.hints(server.hints)
        made.hints = (base.hints or {}) | given
        if 'group' in given and not server.group_policy:
            made.group = _find_group(cloud, given['group'][0])
    if server.group_policy:
        cloud, made.group = _with_group(cloud, server.group_policy, homes)
    # The copy's Placement learns its custom classes and traits from this.
    asking = dataclasses.replace(made, uuid=_NEW, group=None)
    servers = {**cloud.servers, _NEW: asking}
    for uuid in fellows(server.operation):
        servers[uuid] = dataclasses.replace(made, uuid=uuid)
    return dataclasses.replace(cloud, servers=servers), made


def introduce(
    scheduler: local_scheduler.LocalScheduler,
    server: request.ExplainedServer,
    names: dict[str, str],
) -> list[str]:
    """One that is booted afresh leaves its host, to be out of its own way."""
    existing, operation = server.existing, server.operation
    assert existing
    if operation and operation.kind != operations.BOOT:
        to = f' to {server.flavor.name}' * (
            operation.kind == operations.RESIZE
        )
        return [
            f'The {operation.kind} of server {existing.name}{to} failed at '
            f'{operation.time} ({operation.request_id}). This asks for it '
            f'again, on the cloud as it is now.'
        ]
    start = f'Server {existing.name} is in the state {existing.state}'
    seated = scheduler.cloud.servers.get(existing.uuid)
    if not seated or seated.host not in names:
        return [
            f'{start}, on no host. This is for the cloud as it is now, which '
            f'may have changed since the boot.'
        ]
    hosts = fleet.Fleet(scheduler)
    hosts.remove(hosts.seated(seated))
    scheduler.placement.load(scheduler.cloud)
    return [
        f'{start}, on {names[seated.host]}. This is where it would go if it '
        f'were deleted and booted again now.'
    ]


def fellows(operation: operations.Operation | None) -> list[str]:
    """UUIDs for the other servers of a multi-create."""
    count = operation.servers if operation else 1
    return [uuid_for(f'fellow {number}') for number in range(1, count)]


def _find_group(cloud: Cloud, wanted: str) -> str:
    groups = cloud.server_groups.values()
    for group in groups:
        if wanted in (group.uuid, group.name):
            return group.uuid
    names = [group.name for group in groups]
    raise exceptions.Error(exceptions.no_such('server group', wanted, names))


def _with_group(
    cloud: Cloud, policy: str, homes: Sequence[str]
) -> tuple[Cloud, str]:
    """Each member takes the place of a server that its host only counts."""
    group = data.ServerGroup(uuid_for('server group'), 'group', policy)
    members = [
        data.Server(
            uuid_for(f'member {number} of the group'),
            f'member {number}',
            Flavor('member'),
            home,
            allocations={},
            group=group.uuid,
        )
        for number, home in enumerate(homes)
    ]
    hosts = []
    for host in cloud.hosts:
        own = [member.uuid for member in members if member.host == host.uuid]
        known = [uuid for uuid in host.instances if uuid in cloud.servers]
        counted = [u for u in host.instances if u not in cloud.servers]
        instances = own + known + counted[len(own) :]
        hosts.append(dataclasses.replace(host, instances=instances))
    return dataclasses.replace(
        cloud,
        hosts=hosts,
        servers=cloud.servers | {member.uuid: member for member in members},
        server_groups=cloud.server_groups | {group.uuid: group},
    ), group.uuid
