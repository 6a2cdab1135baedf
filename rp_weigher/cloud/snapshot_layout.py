"""How a snapshot stores the classes of data.py, and what values it allows.

What version 1 held is always written, under the keys that it had.
"""

from collections.abc import Mapping
from typing import Any

from rp_weigher.cloud import codec
from rp_weigher.cloud import data
from rp_weigher.scoring import model

MAX_SERVERS_ON_A_HOST = 10_000
MAX_CPUS = 65_536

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

_UUID = codec.matching('[0-9a-fA-F-]{36}', 'a UUID')
_AMOUNT = codec.whole(0, data.MAX_UNIT)
_UNIT = codec.whole(1, data.MAX_UNIT)
_CPUS = codec.whole(0, MAX_CPUS)
_SIZES = ('vcpus', 'ram_mb', 'disk_gb', 'ephemeral_gb', 'swap_mb')
_INVENTORY = {
    'total': _AMOUNT,
    'used': codec.whole(0, 2**62),
    'allocation_ratio': codec.number(3.5e38),
    'reserved': _AMOUNT,
    'min_unit': _UNIT,
    'max_unit': _UNIT,
    'step_size': _UNIT,
}
# Nova's own count of a node's usage can drift below zero.
_USAGE = codec.whole(-codec.LARGEST)

CODEC = codec.Codec(
    {
        data.Inventory: codec.Layout(_INVENTORY, leaves=_INVENTORY),
        data.Provider: codec.Layout(
            ('parent', 'inventories', 'traits', 'aggregates'),
            leaves=dict.fromkeys(('uuid', 'parent', 'aggregates'), _UUID),
        ),
        data.Host: codec.Layout(
            (
                'hypervisor_type',
                'hypervisor_version',
                'is_enabled',
                'is_up',
                'reported',
            ),
            keys={'is_enabled': 'enabled', 'is_up': 'up'},
            leaves={
                'uuid': _UUID,
                'cell': _UUID,
                'hypervisor_version': _AMOUNT,
                'reported': codec.whole(-data.MAX_UNIT, data.MAX_UNIT),
            },
        ),
        data.NumaNode: codec.Layout(
            leaves={
                'pcpus': _CPUS,
                'vcpus': _CPUS,
                'threads_per_core': codec.whole(1, MAX_CPUS),
                'memory_mb_used': _USAGE,
                'vcpus_used': _USAGE,
                'pages': _USAGE,
                'huge_pages': _USAGE,
            }
        ),
        data.PciPool: codec.Layout(
            ('count',), leaves={'numa_node': codec.whole(-1)}
        ),
        data.Aggregate: codec.Layout(
            ('hosts', 'metadata'), leaves={'uuid': _UUID}
        ),
        data.Flavor: codec.Layout(
            (*_SIZES, 'extra_specs'), leaves=dict.fromkeys(_SIZES, _AMOUNT)
        ),
        data.ServerGroup: codec.Layout(
            leaves={
                'uuid': _UUID,
                'policy': codec.one_of(*model.GROUP_POLICIES),
                'per_host': _UNIT,
            }
        ),
        data.AliasRequest: codec.Layout(leaves={'count': _UNIT}),
        data.Migration: codec.Layout(leaves={'uuid': _UUID}),
        data.Server: codec.Layout(
            ('host', 'state'),
            keys={'is_locked': 'locked'},
            leaves={'uuid': _UUID, 'allocations': _AMOUNT},
        ),
    }
)


def reported(node: Mapping[str, Any]) -> dict[str, int]:
    """From a compute node, as the API or the database has it."""
    found = {name: node[name] for name in REPORTED if node[name] is not None}
    # The scheduler takes the lower of the two.
    least = node['disk_available_least']
    if least is not None and 'free_disk_gb' in found:
        found['free_disk_gb'] = min(found['free_disk_gb'], least)
    return found
