"""What a description of a cloud holds, as a JSON Schema."""

from collections.abc import Iterator, Mapping
from typing import Any

from rp_weigher.documents import schema

MAX_HOSTS = 20_000
MAX_SERVERS = 200_000
MAX_DEVICES = 512  # in one entry

_NAMES = schema.list_of(schema.NAME)
SRIOV_PORTS = schema.list_of(schema.NAME, most=32)
_RESOURCES = schema.map_of(schema.whole(1), 1)
_TEXTS = schema.map_of({'type': ['string', 'number', 'boolean']})
_LOAD = {'type': 'number', 'minimum': 0}
_DEVICE = schema.closed_record(
    '',
    count=schema.whole(1, MAX_DEVICES),
    resources=_RESOURCES,
    traits=_NAMES,
    pci=schema.NAME,
    numa_node=schema.whole(),
    type=schema.NAME,
    physical_network=schema.NAME,
)
_HOST = schema.closed_record(
    'name resources',
    name=schema.NAME,
    count=schema.whole(1, MAX_HOSTS),
    resources=_RESOURCES,
    allocation_ratios=schema.map_of({**schema.POSITIVE, 'maximum': 1000}),
    traits=_NAMES,
    aggregates=_NAMES,
    numa_nodes=schema.whole(1, 64),
    devices=schema.list_of(_DEVICE),
    reserved=schema.map_of(schema.whole()),
    threads=schema.whole(1, 8),
    huge_pages=schema.map_of(schema.whole()),
    status=schema.NAME,
    metrics=schema.map_of({'type': 'number', 'minimum': 0, 'maximum': 2**63}),
    hosts_per=schema.map_of(schema.whole(1, MAX_HOSTS)),
    images_type=schema.NAME,
    load=_LOAD,
)
_STORAGE = schema.closed_record(
    'name disk_gb hosts',
    name=schema.NAME,
    disk_gb=schema.whole(1),
    hosts=schema.list_of(schema.NAME, 1),
)
_FLAVOR = schema.closed_record(
    'vcpus ram_mb',
    vcpus=schema.whole(1, 65536),
    ram_mb=schema.whole(1),
    disk_gb=schema.whole(),
    ephemeral_gb=schema.whole(),
    swap_mb=schema.whole(),
    extra_specs=_TEXTS,
)
# A policy alone, or the details.
_GROUP = {
    **schema.closed_record(
        'policy', policy=schema.NAME, max_server_per_host=schema.whole(1)
    ),
    'type': ['string', 'object'],
}
_SERVER = schema.closed_record(
    'name flavor',
    name=schema.NAME,
    count=schema.whole(1, MAX_SERVERS),
    flavor=schema.NAME,
    host=schema.NAME,
    group=schema.NAME,
    state=schema.NAME,
    zone=schema.NAME,
    project_id=schema.NAME,
    boot_from_volume=schema.SWITCH,
    image_properties=_TEXTS,
    hints=schema.map_of({**_NAMES, 'type': ['string', 'array']}),
    locked=schema.SWITCH,
    tags=_NAMES,
    encrypted_volume=schema.SWITCH,
    sriov_ports=SRIOV_PORTS,
    load=_LOAD,
)

DESCRIPTION = schema.closed_record(
    '',
    version=schema.whole(1),
    hosts=schema.list_of(_HOST, 1),
    aggregates=schema.map_of(_TEXTS),
    shared_storage=schema.list_of(_STORAGE),
    flavors=schema.map_of(_FLAVOR),
    server_groups=schema.map_of(_GROUP),
    servers=schema.list_of(_SERVER),
    workload={},  # the simulator checks it
)

# The keys of the file, a host, a device or a server that each version added.
_ADDED = {
    2: 'servers server_groups',
    3: 'shared_storage reserved threads huge_pages status metrics hosts_per '
    'type physical_network',
    4: 'images_type locked tags encrypted_volume sriov_ports load',
}
_SINCE = {key: since for since, keys in _ADDED.items() for key in keys.split()}


def newer_keys(document: Mapping[str, Any]) -> Iterator[tuple[str, int]]:
    """Those that version 1 lacks, each with its version."""
    hosts = document.get('hosts', ())
    devices = [each for host in hosts for each in host.get('devices', ())]
    for entry in (document, *hosts, *devices, *document.get('servers', ())):
        yield from ((key, _SINCE[key]) for key in entry if key in _SINCE)
