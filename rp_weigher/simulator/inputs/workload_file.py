"""Reads a workload from the ``workload:`` section of a YAML file."""

from collections.abc import Iterator

from rp_weigher import exceptions
from rp_weigher.cloud import description
from rp_weigher.cloud import description_schema
from rp_weigher.cloud import description_values
from rp_weigher.cloud.data import Cloud, Json
from rp_weigher.documents import schema
from rp_weigher.documents import yaml_file
from rp_weigher.simulator import workload
from rp_weigher.simulator.workload import UnknownFlavors

MAX_PRESSURE_EVENTS = workload.MAX_REQUESTS

# One, or several that share the requests evenly.
_ZONES = {**schema.list_of(schema.NAME, 1), 'type': ['string', 'array']}
# A weight alone, or the details.
_SHARE = {
    **schema.POSITIVE,
    **schema.closed_record(
        '',
        weight=schema.POSITIVE,
        servers=schema.whole(1, workload.MAX_SERVERS),
        lifetime=schema.POSITIVE,
        policy=schema.NAME,
        zone=_ZONES,
        sriov_ports=description_schema.SRIOV_PORTS,
        hints=schema.map_of(schema.TEXT),
    ),
    'type': ['number', 'object'],
}
# A flavor can be asked for in several ways.
_SHARES = {
    **_SHARE,
    **schema.list_of(_SHARE, 1),
    'type': ['number', 'object', 'array'],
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
    mix=schema.map_of(_SHARES, 1),
    zone=_ZONES,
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


def _shares(
    flavor: str, given: Json, version: int, cloud: Cloud
) -> Iterator[workload.Share]:
    for key, since in (('zone', 3), ('sriov_ports', 4)):
        if key in given and version < since:
            raise ValueError(f'"{key}:" needs "version: {since}": write that')
    named = given.get('zone', [])
    zones: list[str | None] = [
        description_values.known('zone', name.strip(), cloud.zones())
        for name in ([named] if isinstance(named, str) else named)
    ]
    group = None
    if 'policy' in given:
        group = workload.WorkloadGroup(workload.group_policy(given['policy']))
    for zone in zones or [None]:
        yield workload.Share(
            flavor,
            given.get('weight', 1) / (len(zones) or 1),
            int(given.get('servers', 1)),
            given.get('lifetime'),
            group,
            tuple(given.get('hints', {}).items()),
            zone,
            description_values.physical_networks(
                given.get('sriov_ports', ()), cloud.physical_networks()
            ),
        )


def _build(
    document: Json, cloud: Cloud, flavors: UnknownFlavors
) -> workload.FlavorMix:
    whole = schema.record('', workload=_WORKLOAD)
    document = yaml_file.unquoted(document, whole)
    schema.check(document, whole)
    if 'mix' not in document.get('workload', ()):
        raise ValueError('add a "workload:" section, with a "mix:"')
    section = document['workload']
    requests = int(section['requests'])
    version = document.get('version', description.VERSION)
    usual = {k: section[k] for k in ('lifetime', 'zone') if k in section}
    shares: list[workload.Share] = []
    for name, entry in sorted(section['mix'].items()):
        if not flavors.keeps(name):
            continue
        for way in entry if isinstance(entry, list) else [entry]:
            details = way if isinstance(way, dict) else {'weight': way}
            shares += _shares(name, usual | details, version, cloud)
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
        requests, shares, pressure, flavors.notes('line(s) of the mix')
    )
