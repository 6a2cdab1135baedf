"""Copies Nova's hosts into the scoring model. It changes none of them."""

from collections.abc import Mapping, Sequence
import functools
from typing import Any
from uuid import UUID
from uuid import uuid5

from nova import objects
import nova.conf

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.compat.convert import Json
from rp_weigher.nova_plugin.compat.optimizations import topologies
from rp_weigher.scoring import capabilities
from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import model
from rp_weigher.scoring import topology

# The service version of nova-compute 34; that of 33 is 72.
SPARES_PCI_NODES_SINCE = 73

# Neutron's SR-IOV driver names a PF's provider uuid5(this, "host:device").
_SRIOV_NAMESPACE = UUID('87f1895c-73bb-11e8-9008-c4d987b2a692')

# Several times faster than a named tuple's own constructor.
_new = tuple.__new__


def host(
    state: Any, summaries: Mapping[str, Json], with_numa: bool
) -> model.Host:
    """From a HostState, and the summaries of its providers."""
    tree, reached = _providers(state.uuid, summaries)
    numa = state.numa_topology
    metadata = capabilities_of(state)
    if numa and (pages := topologies.derived(numa, _huge_pages)):
        metadata |= pages
    numa = numa if with_numa else None
    return model.Host(
        host_name(state.host, state.nodename),
        state.uuid,
        tree,
        reached,
        model.traits_of(tree),
        {},
        pci_pools(state, tree),
        topologies.derived(numa, _numa_nodes) if numa else (),
        state.cpu_allocation_ratio or 1.0,
        state.ram_allocation_ratio or 1.0,
        state.instances,
        state.failed_builds,
        (state.total_usable_ram_mb, state.free_ram_mb),
        not numa or service_version(state) >= SPARES_PCI_NODES_SINCE,
        metadata=metadata,
    )


def capabilities_of(state: Any) -> frozenset[str]:
    its = capabilities.of_host(
        state.cpu_info,
        state.hypervisor_type,
        state.hypervisor_version,
        state.cell_uuid,
    )
    options = nova.conf.CONF.filter_scheduler
    is_isolated = state.host in options.isolated_hosts and (
        'IsolatedHostsFilter' in options.enabled_filters
    )
    return its | {capabilities.ISOLATED} if is_isolated else its


def unloaded_host(root: str, summaries: Mapping[str, Json]) -> model.Host:
    """One that Nova has made no HostState for."""
    tree, reached = _providers(root, summaries)
    return model.Host(root, root, tree, reached, model.traits_of(tree), {})


def pci_pools(
    state: Any, tree: Mapping[str, model.Provider]
) -> Sequence[topology.PciPool]:
    pools = state.pci_stats.pools if state.pci_stats else ()
    return [_pool(pool, state, tree) for pool in pools] if pools else ()


def _providers(
    root: str, summaries: Mapping[str, Json]
) -> tuple[dict[str, model.Provider], dict[str, model.Provider]]:
    """The tree, without and with the sharing providers."""
    tree: dict[str, model.Provider] = {}
    shared: dict[str, model.Provider] = {}
    for uuid, summary in summaries.items():
        inventories = {}
        for name, amounts in summary['resources'].items():
            pair = amounts['capacity'], amounts['used']
            inventories[name] = _new(model.Inventory, pair)
        owner = tree if summary['root_provider_uuid'] == root else shared
        parent, traits = summary['parent_provider_uuid'], summary['traits']
        owner[uuid] = _new(model.Provider, (uuid, parent, inventories, traits))
    return tree, tree | shared if shared else tree


def host_name(service: str, node: str) -> str:
    """With the node's name too where one service has many, as Ironic's."""
    if node == service or node.startswith(f'{service}.'):
        return service
    return f'{service}/{node}'


def service_version(state: Any) -> int:
    """A compute node can be a release or two behind the scheduler."""
    version: int | None = getattr(state, 'service', {}).get('version')
    return version or objects.service.SERVICE_VERSION


def _huge_pages(numa: Any) -> frozenset[str]:
    pages = (each for cell in numa.cells for each in cell.mempages)
    return topology.huge_pages_of(p.size_kb for p in pages if p.total)


def _numa_nodes(numa: Any) -> Sequence[topology.NumaNode]:
    return tuple(map(_numa_node, numa.cells))


def _numa_node(cell: Any) -> topology.NumaNode:
    shared, dedicated, cores = cell.cpuset, cell.pcpuset, cell.siblings
    free = set(dedicated).difference(cell.pinned_cpus)
    return topology.NumaNode(
        cell.id,
        convert.field(cell, 'socket'),
        len(shared),
        cell.cpu_usage,
        len(dedicated),
        len(free),
        cell.memory,
        cell.memory_usage,
        tuple(sorted(map(_pages, cell.mempages))),
        max(map(len, cores), default=1) or 1,
        tuple([len(free.intersection(core)) for core in cores]),
        shared == dedicated,
        convert.networks(cell),
    )


def _pages(pages: Any) -> topology.Pages:
    free = pages.total - pages.used - (convert.field(pages, 'reserved') or 0)
    return topology.Pages(pages.size_kb, pages.total, free)


def _pool(
    pool: Json, state: Any, tree: Mapping[str, model.Provider]
) -> topology.PciPool:
    port_provider = None
    if len(tree) > 1 and (device := pool.get('parent_ifname')):
        for name in (state.nodename, state.host):
            if (uuid := _pf_provider(name, device)) in tree:
                port_provider = uuid
    return topology.PciPool(
        pool['count'],
        pool.get('numa_node'),
        pool.get('rp_uuid'),
        device_kinds.class_of_pool(pool),
        port_provider,
        dict(pool),
    )


@functools.lru_cache(maxsize=65536)
def _pf_provider(hypervisor: str, device: str) -> str:
    return str(uuid5(_SRIOV_NAMESPACE, f'{hypervisor}:{device}'))
