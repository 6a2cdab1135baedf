"""A cloud as it would be with no server, and with every host in service."""

from collections.abc import Hashable, Iterable
import dataclasses

import os_traits

from rp_weigher.cloud.data import Cloud, Host, NumaNode, PciPool, Provider

# The starts of the traits that come and go.
_PASSING = (
    os_traits.COMPUTE_STATUS_DISABLED,
    'CUSTOM_PRESSURE_',
    'CUSTOM_LOAD_CPU_',
)


def of(cloud: Cloud) -> Cloud:
    """A copy."""
    held: dict[str | None, list[PciPool]] = {}
    for server in cloud.servers.values():
        held.setdefault(server.host, []).extend(server.devices or ())
    return dataclasses.replace(
        cloud,
        providers={u: _provider(p) for u, p in cloud.providers.items()},
        hosts=[_host(host, held.get(host.uuid, [])) for host in cloud.hosts],
        servers={},
        deleted=[],
        migrations=[],
        other_allocations={},
    )


def _provider(provider: Provider) -> Provider:
    return dataclasses.replace(
        provider,
        inventories={
            name: dataclasses.replace(stock, used=0)
            for name, stock in provider.inventories.items()
        },
        traits={t for t in provider.traits if not t.startswith(_PASSING)},
    )


def _host(host: Host, held: list[PciPool]) -> Host:
    return dataclasses.replace(
        host,
        numa_nodes=list(map(_numa_node, host.numa_nodes)),
        pci_pools=_merged([*host.pci_pools, *held]),
        instances=[],
        is_enabled=True,
        is_up=True,
        reported={},
        stats={
            name: value
            for name, value in host.stats.items()
            if not name.startswith(('num_', 'io_workload', 'failed_builds'))
        },
    )


def _numa_node(node: NumaNode) -> NumaNode:
    return dataclasses.replace(
        node,
        memory_mb_used=0,
        pcpus_used=0,
        vcpus_used=0,
        huge_pages={size: (n, 0) for size, (n, _) in node.huge_pages.items()},
        cpus=node.cpus and dataclasses.replace(node.cpus, pinned=[]),
        pages=node.pages
        and {size: (n, 0, kept) for size, (n, _, kept) in node.pages.items()},
    )


def _merged(pools: Iterable[PciPool]) -> list[PciPool]:
    found: dict[Hashable, PciPool] = {}
    for pool in pools:
        empty = dataclasses.replace(pool, count=0)
        kind = pool.vendor_id, pool.product_id, pool.numa_node
        key = pool.tags.get('rp_uuid') or (kind, *sorted(pool.tags.items()))
        found.setdefault(key, empty).count += pool.count
    return list(found.values())
