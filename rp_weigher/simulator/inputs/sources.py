"""Finds the cloud and the workload in the files that the user names."""

import dataclasses
import datetime
import pathlib

from rp_weigher import exceptions
from rp_weigher.cloud import loader
from rp_weigher.cloud.data import Cloud, Server
from rp_weigher.documents import yaml_file
from rp_weigher.simulator import workload
from rp_weigher.simulator.inputs import trace_file
from rp_weigher.simulator.inputs import workload_file

EXAMPLES = pathlib.Path(__file__).with_name('examples')

# It gave up its host at a time that no API tells.
_SHELVED = 'shelved_offloaded'


def load_cloud(path: str) -> Cloud:
    cloud = loader.load(path)
    if not cloud.hosts:
        raise exceptions.Error(f'{path} has no hosts to simulate')
    return cloud


def load_workload(
    path: str,
    cloud: Cloud,
    skip_unknown: bool = False,
    time_format: str | None = None,
) -> workload.Workload:
    """Adds to the cloud any flavors that the file describes."""
    if yaml_file.is_yaml(path):
        return workload_file.load(path, cloud, skip_unknown)
    return trace_file.load(path, cloud, skip_unknown, time_format)


def load_history(path: str, cloud: Cloud) -> workload.History:
    """The one that a snapshot holds."""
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
