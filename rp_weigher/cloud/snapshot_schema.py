"""What a version 1 snapshot holds, as a JSON Schema."""

from typing import Any

from rp_weigher.cloud.data import MAX_UNIT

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

_Schema = dict[str, Any]


def _record(**properties: _Schema) -> _Schema:
    return {
        'type': 'object',
        'required': list(properties),
        'properties': properties,
    }


def _list(items: _Schema) -> _Schema:
    return {'type': 'array', 'items': items}


def _map(values: _Schema) -> _Schema:
    return {'type': 'object', 'additionalProperties': values}


def _whole(least: int = 0, most: int = MAX_UNIT) -> _Schema:
    return {'type': 'integer', 'minimum': least, 'maximum': most}


_TEXT = {'type': 'string'}
_SWITCH = {'type': 'boolean'}
_UUID = {'type': 'string', 'pattern': '^[0-9a-fA-F-]{36}$'}
_INVENTORY = _record(
    total=_whole(),
    used=_whole(0, 2**62),
    allocation_ratio={'type': 'number', 'minimum': 0, 'maximum': 3.5e38},
    reserved=_whole(),
    min_unit=_whole(1),
    max_unit=_whole(1),
    step_size=_whole(1),
)

SNAPSHOT = _record(
    version={'const': 1},
    providers=_list(
        _record(
            uuid=_UUID,
            name=_TEXT,
            parent={**_UUID, 'type': ['string', 'null']},
            inventories=_map(_INVENTORY),
            traits=_list(_TEXT),
            aggregates=_list(_UUID),
        )
    ),
    hosts=_list(
        _record(
            uuid=_UUID,
            name=_TEXT,
            servers=_whole(0, MAX_SERVERS_ON_A_HOST),
            hypervisor_type=_TEXT,
            hypervisor_version=_whole(),
            enabled=_SWITCH,
            up=_SWITCH,
            reported=_map(_whole(-MAX_UNIT)),
        )
    ),
    aggregates=_list(
        _record(
            uuid=_UUID, name=_TEXT, hosts=_list(_TEXT), metadata=_map(_TEXT)
        )
    ),
    flavors=_list(
        _record(
            name=_TEXT,
            vcpus=_whole(),
            ram_mb=_whole(),
            disk_gb=_whole(),
            extra_specs=_map(_TEXT),
            ephemeral_gb=_whole(),
            swap_mb=_whole(),
        )
    ),
)
