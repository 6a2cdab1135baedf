"""Joins the servers that Nova lists to what Placement and Cyborg know."""

import collections
from collections.abc import Iterable, Mapping, Sequence
import datetime
import logging
import re

from oslo_utils import timeutils

from rp_weigher.clients import catalog
from rp_weigher.clients import service
from rp_weigher.cloud.data import (
    Cloud,
    Json,
    Migration,
    RequestGroup,
    Server,
    ServerGroup,
)
from rp_weigher.scoring import model
from rp_weigher.scoring.domains.members import ENDED_MIGRATIONS
from rp_weigher.scoring.domains.members import MOVING_TASKS

LOG = logging.getLogger(__name__)

Allocations = dict[str, dict[str, int]]

# How far back moves are looked for.
RECENT_HOURS = 7 * 24

_PROFILE = 'accel:device_profile'
# No filter reads these, and a kernel's command line may hold a password.
_PRIVATE_PROPERTY = re.compile(
    'os_command_line|os_admin_user|img_signature|secret|mapping'
)

# These tasks end with the host, and leave the server where and what it was.
# After any other it may be deleted, or running on another host already.
_LOCAL_TASKS = (
    'reboot',
    'powering-',
    'image_',
    'pausing',
    'suspending',
    'updating_password',
)


def scheduling_properties(properties: Json) -> dict[str, str]:
    """Of an image's standard properties, those that a snapshot keeps."""
    return {
        key: str(value)
        for key, value in properties.items()
        if not _PRIVATE_PROPERTY.search(key)
    }


def allocations(providers: Iterable[Json]) -> dict[str, Allocations]:
    """By consumer, from what capture_placement read."""
    found: dict[str, Allocations] = collections.defaultdict(dict)
    for provider in providers:
        for consumer, amounts in provider['consumers'].items():
            found[consumer][provider['uuid']] = {
                name: amount
                for name, amount in amounts.items()
                if name in provider['inventories']
            }
    return found


def settle(
    cloud: Cloud,
    providers: Sequence[Json],
    servers: Iterable[Server],
    groups: Iterable[tuple[ServerGroup, Iterable[str]]],
) -> None:
    """Adds servers, and groups with their members.

    A server listed twice was deleted between the listings: the last counts.
    """
    group_of = {}
    for group, members in groups:
        if group.policy in model.GROUP_POLICIES:
            cloud.server_groups[group.uuid] = group
            group_of.update(dict.fromkeys(members, group.uuid))
    held = allocations(providers)
    on_host: dict[str, list[str]] = {host.uuid: [] for host in cloud.hosts}
    by_uuid = {server.uuid: server for server in servers}
    for server in sorted(
        by_uuid.values(), key=lambda each: (each.created_at, each.uuid)
    ):
        # The API does not list a group's deleted members.
        hinted, *_ = (server.hints or {}).get('group') or ['']
        server.group = group_of.get(server.uuid) or (
            hinted if hinted in cloud.server_groups else None
        )
        if server.host not in on_host:
            server.host = None
        if server.deleted_at is None:
            server.allocations = held[server.uuid]
            cloud.servers[server.uuid] = server
            if server.host:
                on_host[server.host].append(server.uuid)
        elif cloud.history and server.deleted_at >= cloud.history[0]:
            server.allocations = {}
            cloud.deleted.append(server)
    cloud.other_allocations = {
        consumer: held[consumer]
        for consumer in sorted(held.keys() - cloud.servers.keys())
    }
    for host in cloud.hosts:
        listed = on_host[host.uuid]
        unlisted = max(len(host.instances) - len(listed), 0)
        host.instances = listed + host.instances[:unlisted]


def migrations(
    records: Iterable[Json], nodes: Mapping[tuple[str, str], str]
) -> list[Migration]:
    """Of those that the API or the database has, all that have not ended.

    ``nodes`` has each compute node's UUID, by its host's name and its own.
    """
    return [
        Migration(
            each['uuid'],
            each['instance_uuid'],
            nodes.get((each['source_compute'], each['source_node'])),
            nodes.get((each['dest_compute'], each['dest_node'])),
            each['status'],
        )
        for each in records
        if each['uuid'] and each['status'] not in ENDED_MIGRATIONS
    ]


def recent_start() -> datetime.datetime:
    now = datetime.datetime.now(datetime.timezone.utc)
    return now - datetime.timedelta(hours=RECENT_HOURS)


def note_moves(
    servers: Iterable[Server],
    records: Iterable[Json],
    nodes: Mapping[tuple[str, str], str],
) -> None:
    """Gives each the time of its last migration, even of a failed one."""
    by_uuid = {server.uuid: server for server in servers}
    for each in records:
        stamp = str(each['updated_at'] or each['created_at'])
        when = timeutils.parse_isotime(stamp).timestamp()
        server = by_uuid.get(each['instance_uuid'])
        if server and when >= (server.moved_at or 0):
            source = nodes.get((each['source_compute'], each['source_node']))
            server.moved_at = when
            server.moved_from = None if source == server.host else source


def is_moving(server: Server) -> bool:
    """Whether it may have a migration that has not ended."""
    return server.state == 'resized' or (server.task or '').startswith(
        MOVING_TASKS
    )


def allows_evacuation(task: str | None) -> bool:
    """Nova itself does not ask."""
    return not task or task.startswith(_LOCAL_TASKS)


def drop_departed(cloud: Cloud, providers: Iterable[Json]) -> None:
    """Once the servers and the migrations are in, and consumers were read.

    Nova's count of a host's servers lags until its next audit. Placement's
    does not: a server that holds nothing there has gone.
    """
    consumers = {each['uuid']: each['consumers'] for each in providers}
    known = cloud.servers.keys()
    moves = {each.uuid for each in cloud.migrations}
    for host in cloud.hosts:
        listed = sum(uuid in known for uuid in host.instances)
        unlisted = len(consumers[host.uuid].keys() - known - moves)
        del host.instances[listed + unlisted :]


def add_device_groups(cloud: Cloud, cyborg: catalog.Cyborg) -> None:
    """Nova does not store them: it asks Cyborg at each boot."""
    servers = [*cloud.servers.values(), *cloud.deleted]
    profiles: dict[str, list[RequestGroup]] = {}
    specs = (server.flavor.extra_specs for server in servers)
    if names := {each[_PROFILE] for each in specs if _PROFILE in each}:
        try:
            with service.expecting('Cyborg'):
                profiles = {
                    profile['name']: [
                        _device_group(number, group)
                        for number, group in enumerate(profile['groups'])
                    ]
                    for profile in cyborg.device_profiles()
                }
        except service.RequestError as error:
            LOG.warning("Servers' device profiles are left out: %s", error)
        else:
            for lost in sorted(names - profiles.keys()):
                LOG.warning(
                    'Cyborg does not list the device profile %r.', lost
                )
    for server in servers:
        name = server.flavor.extra_specs.get(_PROFILE)
        server.device_groups = [] if name is None else profiles.get(name)


def _device_group(number: int, keys: Json) -> RequestGroup:
    group = RequestGroup(f'device_profile_{number}')
    for key, value in keys.items():
        kind, _, name = key.partition(':')
        if kind == 'resources':
            group.resources[name] = int(value)
        elif kind == 'trait' and value == 'required':
            group.required.append(name)
        elif kind == 'trait' and value == 'forbidden':
            group.forbidden.append(name)
    return group
