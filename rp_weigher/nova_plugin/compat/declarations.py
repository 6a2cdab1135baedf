"""What each of Nova's filters and weighers reads, since they do not say.

The tools ask one again only when something that it reads has changed. A class
that is not listed here, a subclass too, may read anything, unless it has a
``facts`` attribute of its own.
"""

from collections.abc import Callable
import dataclasses
import re
from typing import Any

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.scoring.rule import Facts

# For a filter that passes every host for some requests, and so reads nothing.
_ForRequest = Callable[[Any, Any], Facts]

# The figures of a HostState that a boot changes.
_USAGE = re.compile(r'free_|_used|num_|limits|stats|instances')


@dataclasses.dataclass(frozen=True)
class _WithHint:
    hint: str
    facts: Facts

    def __call__(self, spec: Any, state: Any) -> Facts:
        is_asked = self.hint in convert.hints_of(spec)
        return self.facts if is_asked else Facts.NOTHING


def _group(spec: Any, state: Any) -> Facts:
    return Facts.SERVERS if spec.instance_group else Facts.NOTHING


def _numa(spec: Any, state: Any) -> Facts:
    return Facts.RESOURCES if spec.numa_topology else Facts.NOTHING


def _pci(spec: Any, state: Any) -> Facts:
    return Facts.RESOURCES if spec.pci_requests.requests else Facts.NOTHING


def _capabilities(spec: Any, state: Any) -> Facts:
    facts = Facts.NOTHING
    for key in spec.flavor.extra_specs:
        if key.startswith('hw:maxphysaddr'):
            facts |= Facts.IDENTITY
        elif key.startswith('capabilities:') or hasattr(state, key):
            facts |= Facts.USAGE if _USAGE.search(key) else Facts.IDENTITY
    return facts


_FILTERS: dict[str, Facts | _ForRequest] = {
    'affinity_filter.DifferentHostFilter': _WithHint(
        'different_host', Facts.SERVERS
    ),
    'affinity_filter.SameHostFilter': _WithHint('same_host', Facts.SERVERS),
    'affinity_filter.ServerGroupAffinityFilter': _group,
    'affinity_filter.ServerGroupAntiAffinityFilter': _group,
    'affinity_filter.SimpleCIDRAffinityFilter': _WithHint(
        'build_near_host_ip', Facts.IDENTITY
    ),
    'aggregate_image_properties_isolation.AggregateImagePropertiesIsolation': (
        Facts.SETTINGS
    ),
    'aggregate_instance_extra_specs.AggregateInstanceExtraSpecsFilter': (
        Facts.SETTINGS
    ),
    'aggregate_multitenancy_isolation.AggregateMultiTenancyIsolation': (
        Facts.SETTINGS | Facts.PROJECT
    ),
    'all_hosts_filter.AllHostsFilter': Facts.NOTHING,
    'compute_capabilities_filter.ComputeCapabilitiesFilter': _capabilities,
    'compute_filter.ComputeFilter': Facts.SETTINGS,
    'image_props_filter.ImagePropertiesFilter': Facts.SETTINGS,
    'io_ops_filter.AggregateIoOpsFilter': Facts.SETTINGS | Facts.BUILDS,
    'io_ops_filter.IoOpsFilter': Facts.BUILDS,
    'isolated_hosts_filter.IsolatedHostsFilter': Facts.IDENTITY | Facts.IMAGE,
    'json_filter.JsonFilter': _WithHint('query', Facts.IDENTITY | Facts.USAGE),
    'metrics_filter.MetricsFilter': Facts.IDENTITY,
    'num_instances_filter.AggregateNumInstancesFilter': (
        Facts.SETTINGS | Facts.SERVER_COUNT
    ),
    'num_instances_filter.NumInstancesFilter': Facts.SERVER_COUNT,
    'numa_topology_filter.NUMATopologyFilter': _numa,
    'pci_passthrough_filter.PciPassthroughFilter': _pci,
    'type_filter.AggregateTypeAffinityFilter': Facts.SETTINGS,
}
_WEIGHERS = {
    'affinity.ServerGroupSoftAffinityWeigher': Facts.GROUP_MEMBERS,
    'affinity.ServerGroupSoftAntiAffinityWeigher': Facts.GROUP_MEMBERS,
    'compute.BuildFailureWeigher': Facts.USAGE,
    'cpu.CPUWeigher': Facts.USAGE,
    'cross_cell.CrossCellWeigher': Facts.IDENTITY,
    'disk.DiskWeigher': Facts.USAGE,
    'hypervisor_version.HypervisorVersionWeigher': Facts.SETTINGS,
    'image_props.ImagePropertiesWeigher': Facts.SERVERS | Facts.IMAGE,
    'io_ops.IoOpsWeigher': Facts.BUILDS,
    'metrics.MetricsWeigher': Facts.IDENTITY,
    'num_instances.NumInstancesWeigher': Facts.SERVER_COUNT,
    'pci.PCIWeigher': Facts.RESOURCES,
    'ram.RAMWeigher': Facts.USAGE,
}
# The tools have all that these read, or else name what they lack.
_PREFILTERS = {
    'accelerators_filter',
    'compute_status_filter',
    'ephemeral_encryption_filter',
    'isolate_aggregates',
    'map_az_to_placement_aggregate',
    'owner_nova_filter',
    'packed_virtqueue_filter',
    'remote_managed_ports_filter',
    'require_image_type_support',
    'require_tenant_aggregate',
    'routed_networks_filter',
    'tpm_secret_security_filter',
    'transform_image_metadata',
    'virtio_sound_filter',
}
_KNOWN: dict[str, Facts | _ForRequest] = {
    **{f'nova.scheduler.filters.{k}': v for k, v in _FILTERS.items()},
    **{f'nova.scheduler.weights.{k}': v for k, v in _WEIGHERS.items()},
    'rp_weigher.nova_plugin.weigher.ResourceProviderWeigher': Facts.ANYTHING,
}


def facts(part: Any, spec: Any, state: Any) -> Facts:
    """What a filter or weigher reads for a request. Any HostState will do."""
    declared = _declared(part)
    return declared if isinstance(declared, Facts) else declared(spec, state)


def always(part: Any) -> Facts:
    """What it reads whatever the request."""
    declared = _declared(part)
    return declared if isinstance(declared, Facts) else Facts.NOTHING


def has_foreign_code(host_manager: Any) -> bool:
    """Whether it has a filter or weigher whose code we have not read."""
    parts = *host_manager.enabled_filters, *host_manager.weighers
    return not all(map(is_known, parts))


def reads_hints(part: Any) -> bool:
    return isinstance(_declared(part), _WithHint) or not is_known(part)


def is_declared(part: Any) -> bool:
    """By us, or by its own author."""
    return is_known(part) or isinstance(vars(type(part)).get('facts'), Facts)


def is_known_prefilter(function: Any) -> bool:
    is_novas = function.__module__ == 'nova.scheduler.request_filter'
    return is_novas and function.__name__ in _PREFILTERS


def is_final(nova_filter: Any) -> bool:
    """Whether a host that it refuses could take no more of the request.

    That is whichever hosts and devices the earlier servers were given.
    """
    return is_known(nova_filter) and type(nova_filter).__name__ not in (
        'NUMATopologyFilter',
        'PciPassthroughFilter',
        'ServerGroupAffinityFilter',
    )


def is_known(part: Any) -> bool:
    return _path(part) in _KNOWN


def _declared(part: Any) -> Facts | _ForRequest:
    own = vars(type(part)).get('facts')
    if isinstance(own, Facts):
        return own
    return _KNOWN.get(_path(part), Facts.ANYTHING)


def _path(part: Any) -> str:
    return f'{type(part).__module__}.{type(part).__qualname__}'
