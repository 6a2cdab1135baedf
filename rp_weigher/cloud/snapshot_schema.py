"""What a version 1 snapshot holds, as a JSON Schema."""

from rp_weigher.cloud.data import MAX_UNIT
from rp_weigher.documents import schema

MAX_SERVERS_ON_A_HOST = 10_000

# The fields of a compute node that Nova's own weighers read.
REPORTED = (
    'vcpus',
    'vcpus_used',
    'memory_mb',
    'free_ram_mb',
    'local_gb',
    'local_gb_used',
    'free_disk_gb',
)
UNIQUE = {
    'providers': ('uuid', 'name'),
    'hosts': ('uuid',),
    'aggregates': ('uuid', 'name'),
    'flavors': ('name',),
}

_UUID = {'type': 'string', 'pattern': '^[0-9a-fA-F-]{36}$'}
_INVENTORY = schema.record(
    total=schema.whole(),
    used=schema.whole(0, 2**62),
    allocation_ratio={'type': 'number', 'minimum': 0, 'maximum': 3.5e38},
    reserved=schema.whole(),
    min_unit=schema.whole(1),
    max_unit=schema.whole(1),
    step_size=schema.whole(1),
)
_PROVIDER = schema.record(
    uuid=_UUID,
    name=schema.TEXT,
    parent=schema.or_null(_UUID),
    inventories=schema.map_of(_INVENTORY),
    traits=schema.list_of(schema.TEXT),
    aggregates=schema.list_of(_UUID),
)
_HOST = schema.record(
    uuid=_UUID,
    name=schema.TEXT,
    servers=schema.whole(0, MAX_SERVERS_ON_A_HOST),
    hypervisor_type=schema.TEXT,
    hypervisor_version=schema.whole(),
    enabled=schema.SWITCH,
    up=schema.SWITCH,
    reported=schema.map_of(schema.whole(-MAX_UNIT)),
)
_AGGREGATE = schema.record(
    uuid=_UUID,
    name=schema.TEXT,
    hosts=schema.list_of(schema.TEXT),
    metadata=schema.map_of(schema.TEXT),
)
_FLAVOR = schema.record(
    name=schema.TEXT,
    vcpus=schema.whole(),
    ram_mb=schema.whole(),
    disk_gb=schema.whole(),
    extra_specs=schema.map_of(schema.TEXT),
    ephemeral_gb=schema.whole(),
    swap_mb=schema.whole(),
)

SNAPSHOT = schema.record(
    version={'const': 1},
    providers=schema.list_of(_PROVIDER),
    hosts=schema.list_of(_HOST),
    aggregates=schema.list_of(_AGGREGATE),
    flavors=schema.list_of(_FLAVOR),
)
