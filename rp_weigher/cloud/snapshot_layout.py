"""Where a snapshot's keys differ from the fields of data.py.

What version 1 held is always written, under the keys that it had, and a file
that lacks one of those is refused.
"""

from collections.abc import Mapping
import dataclasses
from typing import Annotated, Any

import msgspec

from rp_weigher.cloud import data
from rp_weigher.documents import typed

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

_RENAMED = {'is_enabled': 'enabled', 'is_up': 'up', 'is_locked': 'locked'}
_ALWAYS: dict[type, list[str]] = {
    data.Inventory: [f.name for f in dataclasses.fields(data.Inventory)],
    data.Provider: ['parent', 'inventories', 'traits', 'aggregates'],
    data.Host: [
        'hypervisor_type',
        'hypervisor_version',
        'is_enabled',
        'is_up',
        'reported',
    ],
    data.PciPool: ['count'],
    data.Aggregate: ['hosts', 'metadata'],
    data.Flavor: [f.name for f in dataclasses.fields(data.Flavor)],
    data.Server: ['host', 'state'],
}


def _keys(kind: type, **more: Any) -> Any:
    """A type that needs its keys. ``more`` has types, with any defaults."""
    shapes = dict.fromkeys(_ALWAYS[kind], (Any,)) | more
    fields: list[Any] = [(name, *rest) for name, rest in shapes.items()]
    return msgspec.defstruct(
        kind.__name__, fields, kw_only=True, rename=_RENAMED
    )


def _list_of(item: Any) -> tuple[Any, Any]:
    return list[item], []


def _map_of(item: Any) -> tuple[Any]:
    return (dict[str, item],)


_FLAVOR, _POOL = _keys(data.Flavor), _keys(data.PciPool)
_SERVER = _keys(data.Server, flavor=(_FLAVOR,), is_locked=(bool | None, None))
_HOST = _keys(
    data.Host,
    is_enabled=(bool,),
    is_up=(bool,),
    servers=(Annotated[int, typed.between(0, MAX_SERVERS_ON_A_HOST)],),
    pci_pools=_list_of(_POOL),
)
_PROVIDER = _keys(data.Provider, inventories=_map_of(_keys(data.Inventory)))
# The keys that must be there, and those that are named otherwise than a field.
KEYS: Any = msgspec.defstruct(
    'Keys',
    [
        ('providers', *_list_of(_PROVIDER)),
        ('hosts', *_list_of(_HOST)),
        ('aggregates', *_list_of(_keys(data.Aggregate))),
        ('flavors', *_list_of(_FLAVOR)),
        ('servers', *_list_of(_SERVER)),
        ('deleted', *_list_of(_SERVER)),
    ],
)


def to_json(value: Any) -> Any:
    """For the ``default`` of ``json.dumps``."""
    item = typed.to_json(value, _ALWAYS.get(type(value), ()))
    if isinstance(value, data.Host):
        item['servers'] = len(value.instances)
    if isinstance(value, data.Host | data.Server):
        return {_RENAMED.get(key, key): held for key, held in item.items()}
    return item


def reported(node: Mapping[str, Any]) -> dict[str, int]:
    """From a compute node, as the API or the database has it."""
    found = {name: node[name] for name in REPORTED if node[name] is not None}
    # The scheduler takes the lower of the two.
    least = node['disk_available_least']
    if least is not None and 'free_disk_gb' in found:
        found['free_disk_gb'] = min(found['free_disk_gb'], least)
    return found
