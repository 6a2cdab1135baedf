"""Finds a server's last failed operation, in Nova's own records of it."""

from collections.abc import Mapping, Sequence
import datetime
from typing import Any, NamedTuple

from oslo_utils import timeutils

from rp_weigher.cloud.data import Cloud, Server

Json = Mapping[str, Any]

BOOT, RESIZE, UNSHELVE = 'boot', 'resize', 'unshelve'
COLD, LIVE, EVACUATION = 'cold migration', 'live migration', 'evacuation'
# Those in which the server has a host to leave.
MOVES = RESIZE, COLD, LIVE, EVACUATION

# By Nova's name for an action: ours, and the type of its migration.
_ACTIONS = {
    'resize': (RESIZE, 'resize'),
    'migrate': (COLD, 'migration'),
    'live-migration': (LIVE, 'live-migration'),
    'evacuate': (EVACUATION, 'evacuation'),
    'unshelve': (UNSHELVE, None),
}


class Operation(NamedTuple):
    kind: str
    time: str | None = None
    request_id: str | None = None
    # Of a boot: how many servers were asked for at once.
    servers: int = 1
    # The compute service that a move was sent to, if that is recorded.
    target: str | None = None
    # The name of a resize's new flavor, if that is known.
    flavor: str | None = None


def failed_boot(cloud: Cloud, server: Server) -> Operation | None:
    """Nova refuses all the servers of a request, or none."""
    if server.state != 'error' or server.host:
        return None
    batch = [
        each
        for each in (*cloud.servers.values(), *cloud.deleted)
        if server.reservation_id
        and each.reservation_id == server.reservation_id
    ]
    count = max([len(batch), *(each.launch_index + 1 for each in batch)])
    if any(each.host for each in batch):
        count = 1
    time = None
    if server.created_at is not None:
        utc = datetime.timezone.utc
        time = _shown(datetime.datetime.fromtimestamp(server.created_at, utc))
    return Operation(BOOT, time, servers=max(count, 1))


def last_failed(
    server: Server, actions: Sequence[Json], migrations: Sequence[Json]
) -> Operation | None:
    """Unless one of its kind has succeeded since.

    The records are as the API has them. A migration may also have the name of
    its ``new_flavor``.
    """
    later, succeeded = datetime.datetime.max, set()
    for action in sorted(actions, key=_start, reverse=True):
        if action['action'] not in _ACTIONS:
            continue
        kind, its_type = _ACTIONS[action['action']]
        # Some databases keep no fractions of a second.
        start = _start(action).replace(microsecond=0)
        own = [
            each
            for each in migrations
            if each['migration_type'] == its_type
            and start <= _time(each['created_at']) <= later
        ]
        record = min(own, key=lambda m: _time(m['created_at']), default={})
        has_failed = action['message'] == 'Error' or (
            record.get('status') in ('error', 'failed')
        )
        if kind == UNSHELVE and not has_failed:
            # Nova records no error when this finds no host.
            has_failed = (
                server.state == 'shelved_offloaded'
                and not server.task
                and not any(
                    each['action'].startswith('shelve')
                    and _start(each) > _start(action)
                    for each in actions
                )
            )
        is_possible = bool(server.host) == (kind in MOVES)
        if has_failed and is_possible and kind not in succeeded:
            return Operation(
                kind,
                _shown(start),
                action['request_id'],
                target=record.get('dest_compute'),
                flavor=record.get('new_flavor') if kind == RESIZE else None,
            )
        succeeded.add(kind)
        later = start
    return None


def _start(action: Json) -> datetime.datetime:
    return _time(action['start_time'])


def _time(value: str | datetime.datetime) -> datetime.datetime:
    moment = (
        timeutils.parse_isotime(value) if isinstance(value, str) else value
    )
    return timeutils.normalize_time(moment)


def _shown(moment: datetime.datetime) -> str:
    return f'{moment:%Y-%m-%dT%H:%M:%S}Z'
