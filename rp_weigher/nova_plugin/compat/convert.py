"""Copies Nova's objects into the scoring model. It changes none of them."""

from collections.abc import Iterable, Mapping, Sequence
import functools
import re
from typing import Any
from uuid import UUID
from uuid import uuid5

from nova import objects
import nova.conf
from nova.scheduler import utils
from nova.scheduler.filters import numa_topology_filter
from nova.virt import hardware

from rp_weigher.conf import aggregates
from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.compat.optimizations import topologies
from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.cycle import order
from rp_weigher.scoring.specs import extra_specs
from rp_weigher.scoring.specs import hints

Json = Mapping[str, Any]

# The service version of nova-compute 34; that of 33 is 72.
SPARES_PCI_NODES_SINCE = 73

_ACCEL_GROUP = re.compile(r'device_profile_([0-9]+)')
# Neutron's SR-IOV driver names a PF's provider uuid5(this, "host:device").
_SRIOV_NAMESPACE = UUID('87f1895c-73bb-11e8-9008-c4d987b2a692')

# Several times faster than a named tuple's own constructor.
_new = tuple.__new__


def flavor_specs(spec: Any) -> Mapping[str, str]:
    return field(spec.flavor, 'extra_specs') or {}


def hints_of(spec: Any) -> hints.Hints:
    given = field(spec, 'scheduler_hints') or {}
    return {key: list(map(str, values)) for key, values in given.items()}


def hard_specs(spec: Any) -> dict[str, str]:
    """Those of its flavor and its hints. A rebuild stays where it is."""
    if utils.request_is_rebuild(spec):
        return {}
    of_flavor = extra_specs.hard_specs(flavor_specs(spec))
    return of_flavor | hints.hard(hints_of(spec))


def request(spec: Any, query: Any, filters: Iterable[object]) -> model.Request:
    """From a RequestSpec, the ResourceRequest made of it, and the filters."""
    nova_groups = internals.request_groups(query)
    pci = field(spec, 'pci_requests')
    nova_pci_requests = pci.requests if pci else []
    pci_requests = [_pci_request(r, nova_groups) for r in nova_pci_requests]

    # suffix -> (name, origin), for the groups that are not the flavor's own
    labels = {}
    for group in field(spec, 'requested_resources') or ():
        suffix = group.requester_id
        if match := _ACCEL_GROUP.fullmatch(suffix):
            labels[suffix] = f'accel.{match[1]}', 'accel'
        else:
            labels[suffix] = model.PORTS, suffix
    for theirs, ours in zip(nova_pci_requests, pci_requests, strict=True):
        for suffix in ours.groups:
            labels[suffix] = f'pci.{theirs.alias_name}', theirs.request_id

    groups = {}
    required = set(spec.root_required)
    for suffix, group in nova_groups.items():
        required |= group.required_traits
        name, origin = labels.get(suffix, (suffix, 'flavor'))
        if group.resources:
            groups[suffix] = model.Group(
                name,
                dict(group.resources),
                frozenset(group.required_traits),
                frozenset(group.forbidden_traits),
                origin,
            )
    guest = _guest(spec, filters)
    return model.Request(
        groups,
        extra_specs.parse(flavor_specs(spec)),
        frozenset(required),
        guest,
        pci_requests,
        server_group=_server_group(spec),
        zone=field(spec, 'availability_zone'),
        metadata=_metadata(spec, filters) | topology.pages_asked(guest),
    )


def host(
    state: Any, summaries: Mapping[str, Json], with_numa: bool
) -> model.Host:
    """From a HostState, and the summaries of its providers."""
    tree, reached = _providers(state.uuid, summaries)
    numa = state.numa_topology
    pages = topologies.derived(numa, _huge_pages) if numa else frozenset()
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
        metadata=pages,
    )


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


def field(nova_object: Any, name: str) -> Any:
    """None if it is not set: reading it would ask the database."""
    return getattr(nova_object, name) if name in nova_object else None


def service_version(state: Any) -> int:
    """A compute node can be a release or two behind the scheduler."""
    version: int | None = getattr(state, 'service', {}).get('version')
    return version or objects.service.SERVICE_VERSION


def _server_group(spec: Any) -> model.ServerGroup | None:
    group = field(spec, 'instance_group')
    if not group:
        return None
    members = frozenset(field(group, 'members') or ())
    rules = field(group, '_rules') or {}
    return model.ServerGroup(
        field(group, 'policy') or '',
        members,
        per_host=int(rules.get('max_server_per_host', 1)),
        uuid=field(group, 'uuid') or '',
    )


def names_host(spec: Any) -> bool:
    destination = field(spec, 'requested_destination')
    return bool(
        field(spec, 'force_hosts')
        or field(spec, 'force_nodes')
        or (destination and field(destination, 'host'))
        or (destination and field(destination, 'node'))
    )


def _metadata(spec: Any, filters: Iterable[object]) -> frozenset[str]:
    """What Nova may look for among a host's aggregates."""
    asked = set(aggregates.metadata_asked(flavor_specs(spec)))
    # Requests that differ here share no scores, so add only what is read.
    enabled = {type(each).__name__ for each in filters}
    if aggregates.BY_FLAVOR in enabled:
        asked.add(f'{aggregates.FLAVOR_KEY}={field(spec.flavor, "name")}')
    if aggregates.BY_IMAGE in enabled and (image := field(spec, 'image')):
        its = field(image, 'properties')
        keys = (key for key in its.fields if key in its) if its else ()
        asked.update(f'{key}={getattr(its, key)}' for key in keys)
    if destination := field(spec, 'requested_destination'):
        # An entry with commas leaves a choice of aggregates.
        required = field(destination, 'aggregates') or ()
        asked.update(aggregates.segment(a) for a in required if ',' not in a)
    return frozenset(asked)


def _gets_limits(spec: Any, filters: Iterable[object]) -> bool:
    """Only NUMATopologyFilter sets them, and a forced host skips it."""
    is_forced = field(spec, 'force_hosts') or field(spec, 'force_nodes')
    return not is_forced and any(
        isinstance(each, numa_topology_filter.NUMATopologyFilter)
        for each in filters
    )


def _guest(spec: Any, filters: Iterable[object]) -> topology.Guest | None:
    numa = field(spec, 'numa_topology')
    if not numa:
        return None
    return topology.Guest(
        tuple(
            topology.GuestCell(
                len(cell.cpuset),
                len(field(cell, 'pcpuset') or ()),
                cell.memory,
                field(cell, 'cpu_policy') or 'shared',
                field(cell, 'cpu_thread_policy'),
                field(cell, 'pagesize'),
            )
            for cell in numa.cells
        ),
        numa.emulator_threads_isolated,
        _networks(spec),
        nova.conf.CONF.compute.packing_host_numa_cells_allocation_strategy,
        _pins_by_pages(),
        _gets_limits(spec, filters),
    )


@functools.cache
def _pins_by_pages() -> bool:
    """Tries this Nova on a node that has a free page but no free memory."""
    node = objects.NUMACell(
        id=0,
        cpuset=set(),
        pcpuset={0},
        pinned_cpus=set(),
        siblings=[{0}],
        memory=1,
        memory_usage=1,
        mempages=[objects.NUMAPagesTopology(size_kb=1024, total=1, used=0)],
    )
    cell = objects.InstanceNUMACell(
        id=0, cpuset=set(), pcpuset={0}, memory=1, cpu_policy='dedicated'
    )
    return bool(
        hardware.numa_fit_instance_to_host(
            objects.NUMATopology(cells=[node]),
            objects.InstanceNUMATopology(cells=[cell]),
            None,
        )
    )


def _networks(owner: Any) -> frozenset[str]:
    metadata = field(owner, 'network_metadata')
    if not metadata:
        return frozenset()
    tunnel = [topology.TUNNEL] if field(metadata, 'tunneled') else []
    return frozenset([*(field(metadata, 'physnets') or ()), *tunnel])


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
        field(cell, 'socket'),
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
        _networks(cell),
    )


def _pages(pages: Any) -> topology.Pages:
    free = pages.total - pages.used - (field(pages, 'reserved') or 0)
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


def _pci_request(
    pci_request: Any, suffixes: Sequence[str] | Json
) -> topology.PciRequest:
    is_port = not field(pci_request, 'alias_name')
    prefix = f'{field(pci_request, "request_id")}-'
    return topology.PciRequest(
        pci_request.count,
        tuple(map(dict, pci_request.spec)),
        field(pci_request, 'numa_policy') or 'legacy',
        tuple(s for s in suffixes if not is_port and s.startswith(prefix)),
        (field(pci_request, 'requester_id') or '') if is_port else None,
    )


def scatter() -> order.Scatter:
    options = nova.conf.CONF.filter_scheduler
    return order.Scatter(
        options.host_subset_size, options.shuffle_best_same_weighed_hosts
    )
