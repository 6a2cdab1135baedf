"""Reads a workload from the ``workload:`` section of a YAML file."""

from rp_weigher import exceptions
from rp_weigher.cloud import description
from rp_weigher.cloud import description_values
from rp_weigher.cloud.data import Cloud
from rp_weigher.documents import schema
from rp_weigher.documents import yaml_file
from rp_weigher.simulator import workload
from rp_weigher.simulator.inputs.unknown_flavors import UnknownFlavors

MAX_PRESSURE_EVENTS = workload.MAX_REQUESTS

# A weight alone, or the details.
_SHARE = {
    **schema.POSITIVE,
    **schema.closed_record(
        '',
        weight=schema.POSITIVE,
        servers=schema.whole(1, workload.MAX_SERVERS),
        lifetime=schema.POSITIVE,
        policy=schema.NAME,
        zone=schema.NAME,
        hints=schema.map_of(schema.TEXT),
    ),
    'type': ['number', 'object'],
}
_PRESSURE = schema.closed_record(
    'kind share',
    kind=schema.NAME,
    share={**schema.POSITIVE, 'maximum': 1},
    duration=schema.whole(1),
)
_WORKLOAD = schema.closed_record(
    'requests',
    requests=schema.whole(1, workload.MAX_REQUESTS),
    mix=schema.map_of(_SHARE, 1),
    lifetime=schema.POSITIVE,
    pressure=schema.list_of(_PRESSURE),
)


def load(
    path: str, cloud: Cloud, skip_unknown: bool = False
) -> workload.FlavorMix:
    """Adds to the cloud any flavors that the file describes."""
    with exceptions.naming(path):
        document = description.checked(yaml_file.load(path))
        cloud.flavors |= description.build_flavors(document)
        return _build(
            document, cloud, UnknownFlavors(cloud.flavors, skip_unknown)
        )


def _zone(
    details: description.Json, document: description.Json, cloud: Cloud
) -> str | None:
    if 'zone' not in details:
        return None
    if document.get('version', description.VERSION) < 3:
        raise ValueError('"zone:" needs "version: 3": write that')
    zone = details['zone'].strip()
    return description_values.known('zone', zone, cloud.zones())


def _build(
    document: description.Json, cloud: Cloud, flavors: UnknownFlavors
) -> workload.FlavorMix:
    schema.check(document, schema.record('', workload=_WORKLOAD))
    if 'mix' not in document.get('workload', ()):
        raise ValueError('add a "workload:" section, with a "mix:"')
    section = document['workload']
    requests = int(section['requests'])
    shares = []
    for name, entry in section['mix'].items():
        if not flavors.keeps(name):
            continue
        details = entry if isinstance(entry, dict) else {'weight': entry}
        shares.append(
            workload.Share(
                name,
                details.get('weight', 1),
                int(details.get('servers', 1)),
                details.get('lifetime', section.get('lifetime')),
                workload.WorkloadGroup(
                    workload.group_policy(details['policy'])
                )
                if 'policy' in details
                else None,
                tuple(details.get('hints', {}).items()),
                _zone(details, document, cloud),
            )
        )
    if not shares:
        raise ValueError('the mix has no flavor of the cloud')
    pressure = [
        workload.Episodes(
            workload.pressure_trait(entry['kind']),
            entry['share'],
            int(entry.get('duration', requests)),
        )
        for entry in section.get('pressure', ())
    ]
    events = sum(p.share * requests / p.duration for p in pressure)
    if events * len(cloud.hosts) > MAX_PRESSURE_EVENTS:
        raise ValueError(
            f'the pressure would make over {MAX_PRESSURE_EVENTS} events: '
            f'use a longer duration'
        )
    return workload.FlavorMix(
        requests, sorted(shares), pressure, flavors.notes('line(s) of the mix')
    )
