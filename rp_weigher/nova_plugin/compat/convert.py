"""Copies Nova's requests into the scoring model. It changes none of them."""

from collections.abc import Iterable, Mapping, Sequence
import functools
import re
from typing import Any

from nova import objects
import nova.conf
from nova.scheduler import utils
from nova.scheduler.filters import numa_topology_filter
from nova.virt import hardware

from rp_weigher.conf import aggregates
from rp_weigher.nova_plugin.compat import internals
from rp_weigher.scoring import capabilities
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.cycle import order
from rp_weigher.scoring.specs import extra_specs
from rp_weigher.scoring.specs import hints

Json = Mapping[str, Any]

_ACCEL_GROUP = re.compile(r'device_profile_([0-9]+)')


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


def field(nova_object: Any, name: str) -> Any:
    """None if it is not set: reading it would ask the database."""
    return getattr(nova_object, name) if name in nova_object else None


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
    """What Nova may look for among a host's aggregates and capabilities."""
    specs, image = flavor_specs(spec), field(spec, 'image')
    its = field(image, 'properties') if image else None
    properties = [key for key in its.fields if key in its] if its else []
    asked = set(aggregates.metadata_asked(specs))
    asked |= capabilities.asked([*specs, *properties])
    isolated = nova.conf.CONF.filter_scheduler.isolated_images
    if image and field(image, 'id') in isolated:
        asked.add(capabilities.ISOLATED)
    # Requests that differ here share no scores, so add only what is read.
    enabled = {type(each).__name__ for each in filters}
    if aggregates.BY_FLAVOR in enabled:
        asked.add(f'{aggregates.FLAVOR_KEY}={field(spec.flavor, "name")}')
    if aggregates.BY_IMAGE in enabled:
        asked.update(f'{key}={getattr(its, key)}' for key in properties)
    if destination := field(spec, 'requested_destination'):
        if field(destination, 'cell') and not field(
            destination, 'allow_cross_cell_move'
        ):
            asked.add(capabilities.CELL)
        # An entry with commas leaves a choice of aggregates.
        for entry in field(destination, 'aggregates') or ():
            asked.update(map(aggregates.segment, entry.split(',')))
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
        networks(spec),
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


def networks(owner: Any) -> frozenset[str]:
    metadata = field(owner, 'network_metadata')
    if not metadata:
        return frozenset()
    tunnel = [topology.TUNNEL] if field(metadata, 'tunneled') else []
    return frozenset([*(field(metadata, 'physnets') or ()), *tunnel])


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
