"""A cell's compute nodes, as the scheduler loads them."""

import json
from typing import Any, NamedTuple

from nova import objects
from nova.db.main import models
from nova.objects import pci_device_pool
from oslo_utils import timeutils
import sqlalchemy as sa

from rp_weigher.cloud import snapshot_layout
from rp_weigher.cloud.data import Cloud, CpuLayout, Host, NumaNode, PciPool


class NodeRecord(NamedTuple):
    id: int  # in its cell's database
    name: str
    host: Host


def read(
    database: Any, cell: Any, cloud: Cloud, down_after: float | None
) -> list[NodeRecord]:
    """Those that have a service, and a provider in ``cloud``."""
    services, nodes = models.Service.__table__, models.ComputeNode.__table__
    by_host = {
        service.host: service
        for service in database.execute(
            sa.select(services).filter_by(binary='nova-compute', deleted=0)
        )
    }
    now = timeutils.utcnow()
    found = []
    for row in database.execute(
        sa.select(nodes).filter_by(deleted=0).order_by('id')
    ):
        service, root = by_host.get(row.host), cloud.providers.get(row.uuid)
        if service is None or root is None or root.parent:
            continue
        silence = now - (service.last_seen_up or service.created_at)
        host = _host(row)
        host.cell = cell.uuid
        host.service_version = service.version
        # The scheduler puts no new server in a disabled cell.
        host.is_enabled = not (service.disabled or cell.disabled)
        host.is_up = not service.forced_down and (
            down_after is None or abs(silence.total_seconds()) <= down_after
        )
        found.append(NodeRecord(row.id, row.hypervisor_hostname, host))
    return found


def _host(row: Any) -> Host:
    stats = json.loads(row.stats or '{}')
    pools = pci_device_pool.from_pci_stats(row.pci_stats)
    return Host(
        row.uuid,
        row.host,
        _numa_nodes(row.numa_topology),
        [
            PciPool(
                p.vendor_id, p.product_id, p.count, p.numa_node, texts(p.tags)
            )
            for p in pools
        ],
        hypervisor_type=row.hypervisor_type,
        hypervisor_version=row.hypervisor_version,
        reported=snapshot_layout.reported(row._mapping),
        stats=texts(stats),
        cpu_info=row.cpu_info or '',
        supported_instances=json.loads(row.supported_instances or '[]'),
        metrics=row.metrics,
        allocation_ratios={
            kind: ratio
            for kind in ('cpu', 'ram', 'disk')
            if (ratio := getattr(row, f'{kind}_allocation_ratio'))
        },
    )


def texts(values: Any) -> dict[str, str]:
    return {k: str(value) for k, value in values.items() if value is not None}


def field(item: Any, name: str, default: Any = None) -> Any:
    """An object that an older release wrote lacks the newer fields."""
    value = getattr(item, name) if item.obj_attr_is_set(name) else None
    return default if value is None else value


def _numa_nodes(stored: str | None) -> list[NumaNode]:
    if not stored:
        return []
    topology = objects.NUMATopology.obj_from_db_obj(stored)
    return [_numa_node(cell) for cell in topology.cells]


def _numa_node(cell: Any) -> NumaNode:
    cpus = CpuLayout(
        sorted(cell.cpuset),
        sorted(field(cell, 'pcpuset', ())),
        sorted(field(cell, 'pinned_cpus', ())),
        [sorted(core) for core in field(cell, 'siblings', ())],
    )
    pages = {
        page.size_kb: (page.total, page.used, field(page, 'reserved', 0))
        for page in field(cell, 'mempages', ())
    }
    node = NumaNode(
        cell.memory,
        pcpus=len(cpus.dedicated),
        vcpus=len(cpus.shared),
        memory_mb_used=cell.memory_usage,
        pcpus_used=len(cpus.pinned),
        vcpus_used=cell.cpu_usage,
        threads_per_core=max(map(len, cpus.siblings), default=1) or 1,
        socket=field(cell, 'socket'),
        huge_pages={size: pages[size][:2] for size in sorted(pages)[1:]},
        number=cell.id,
        cpus=cpus,
        pages=pages,
    )
    if networks := field(cell, 'network_metadata'):
        node.physnets = sorted(field(networks, 'physnets', ()))
        node.is_tunneled = field(networks, 'tunneled', False)
    return node
