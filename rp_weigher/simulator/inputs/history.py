"""Turns the history that a snapshot holds into a workload."""

import dataclasses
import datetime

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud, Server
from rp_weigher.simulator import workload

# It gave up its host at a time that no API tells.
_SHELVED = 'shelved_offloaded'


def load(path: str, cloud: Cloud) -> workload.History:
    start, end = cloud.history or (0.0, 0.0)
    # A request differs by project only if an aggregate names the project.
    named = ' '.join(
        value for each in cloud.aggregates for value in each.metadata.values()
    )
    boots, leaving = [], []
    for server in (*cloud.servers.values(), *cloud.deleted):
        if server.project_id and server.project_id not in named:
            server = dataclasses.replace(server, project_id=None)
        created = server.created_at
        if created is None or created < start:
            if server.deleted_at is not None and server.host:
                leaving.append(server)
        elif server.state != _SHELVED:
            boots.append(_boot(server, created))
    if not 0 < len(boots) <= workload.MAX_REQUESTS:
        raise exceptions.Error(
            f'{path}: {len(boots)} servers were created in its history, and '
            f'from 1 to {workload.MAX_REQUESTS} can be replayed: take a '
            f'snapshot with another --history, or name a --workload'
        )
    notes = [
        f'Replaying the history from {_shown(start)} to {_shown(end)} UTC.'
    ]
    if hostless := sum(
        not (each.server and each.server.host) for each in boots
    ):
        notes.append(
            f'{hostless} of its servers are on no host of the snapshot, most '
            f'often because they were refused. They are asked for again.'
        )
    leaving.sort(key=lambda server: server.created_at or 0)
    return workload.History(boots, notes, leaving)


def _boot(server: Server, created: float) -> workload.Boot:
    ended = server.deleted_at
    lifetime = None if ended is None else max(ended - created, 0)
    return workload.Boot(
        created, server.flavor.name, lifetime=lifetime, server=server
    )


def _shown(seconds: float) -> str:
    moment = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    return f'{moment:%Y-%m-%d %H:%M}'
