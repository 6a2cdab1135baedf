"""Remembers that a host has passed a filter, for like requests.

It is only for filters whose code we have read, and which read no more of a
host than its compute node's row and its candidates. So a filter that looks at
aggregates, services or servers is always asked. So is one that has refused the
host, and it logs why.
"""

from collections.abc import Callable, Hashable, Sequence
import functools
from typing import Any, NamedTuple
import weakref

import nova.conf
from nova.scheduler.filters import affinity_filter
from nova.scheduler.filters import compute_capabilities_filter
from nova.scheduler.filters import image_props_filter
from nova.scheduler.filters import numa_topology_filter
from nova.scheduler.filters import pci_passthrough_filter

from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.compat import fingerprints
from rp_weigher.nova_plugin.compat.optimizations import filters
from rp_weigher.nova_plugin.hosts import host_cache
from rp_weigher.scoring import model
from rp_weigher.scoring.cycle.request_keys import RequestKeys

# Of a filter with a kind of request. The least recently used goes.
MAX_KINDS = 24
MAX_CANDIDATES = 32

_NO_LIMITS: dict[str, Any] = {}
_POLICIES = 'cpu_policy', 'cpu_thread_policy'
# The parts of a HostState that are not from its compute node's row.
_NOT_OF_THE_ROW = (
    'aggregates',
    'allocation_candidates',
    'instances',
    'limits',
    'provider_summaries',
    'service',
)


def _pci(spec: Any) -> list[Any]:
    requests = spec.pci_requests.requests if spec.pci_requests else ()
    return list(map(filters.fields_of, requests))


def _numa(spec: Any) -> object:
    specs, image = spec.flavor.extra_specs, spec.image.properties
    policies = [
        (specs.get(f'hw:{n}'), image.get(f'hw_{n}')) for n in _POLICIES
    ]
    if not spec.numa_topology:
        return policies
    return policies, filters.describe_guest(spec), _pci(spec)


def _image(spec: Any) -> object:
    properties = spec.image.properties if spec.image else {}
    names = 'hw_architecture hw_maxphysaddr_bits hw_vm_mode img_hv_type'
    options = nova.conf.CONF.filter_scheduler
    return [
        *map(properties.get, [*names.split(), 'img_hv_requested_version']),
        options.image_properties_default_architecture,
    ]


def _capabilities(spec: Any) -> object:
    specs = {
        key: value
        for key, value in convert.flavor_specs(spec).items()
        if ':' not in key or key.startswith(('capabilities:', 'hw:maxphys'))
    }
    reads_more = any(name in key for key in specs for name in _NOT_OF_THE_ROW)
    return None if reads_more else specs


def _no_group(spec: Any) -> object:
    return None if spec.instance_group else ()


class _Filter(NamedTuple):
    # All that it reads of a request; None if it then reads more of a host.
    reads: Callable[[Any], object]
    # Its methods besides ``host_passes``.
    methods: Sequence[str] = ()
    # Whether it tries each candidate's PCI devices.
    tries_devices: bool = False


_FILTERS = {
    numa_topology_filter.NUMATopologyFilter: _Filter(
        _numa, ['_satisfies_cpu_policy'], tries_devices=True
    ),
    pci_passthrough_filter.PciPassthroughFilter: _Filter(
        _pci, tries_devices=True
    ),
    image_props_filter.ImagePropertiesFilter: _Filter(
        _image, ['_get_default_architecture', '_instance_supported']
    ),
    compute_capabilities_filter.ComputeCapabilitiesFilter: _Filter(
        _capabilities, ['_get_capabilities', '_satisfies_extra_specs']
    ),
    affinity_filter.ServerGroupAffinityFilter: _Filter(_no_group),
    affinity_filter.ServerGroupAntiAffinityFilter: _Filter(_no_group),
}


class CachedPass(NamedTuple):
    # The keys of the candidates that it was shown, and of those that it
    # removed. There are none if it reads no candidate.
    shown: tuple[str, ...]
    removed: tuple[str, ...]
    # What it set for the compute node's claim.
    limits: dict[str, Any]


class _Passes:
    """Of one filter, for one kind of request."""

    def __init__(self, *kind: str) -> None:
        self.by_node = weakref.WeakKeyDictionary[object, CachedPass]()
        # By a host's allocation ratios, which are all that limits have of it.
        self._limits: dict[Hashable, dict[str, Any]] = {}

    def limits_of(self, state: Any) -> dict[str, Any]:
        """Those that NUMATopologyFilter has just set."""
        ratios = state.cpu_allocation_ratio, state.ram_allocation_ratio
        if ratios not in self._limits:
            limits = state.limits['numa_topology'].obj_clone()
            if networks := convert.field(limits, 'network_metadata'):
                # The context has the user's token.
                networks._context = None
            self._limits[ratios] = {'numa_topology': limits}
        return self._limits[ratios]


class VerdictCache:
    """Safe across threads, as an entry never changes."""

    def __init__(self) -> None:
        self._passes = functools.lru_cache(MAX_KINDS)(_Passes)

    def filter_all(
        self,
        request: model.Request,
        nova_filter: Any,
        ask: Callable[..., Any],
        states: list[Any],
        spec: Any,
    ) -> list[Any]:
        """``ask`` is the filter's own ``filter_all``."""
        known = _FILTERS.get(type(nova_filter))
        if not (
            known
            and any(map(host_cache.node_of, states))
            and _is_unchanged(nova_filter, known.methods)
            and (read := known.reads(spec)) is not None
        ):
            return list(ask(states, spec))
        keys, pci = RequestKeys(request), _pci(spec)
        uuids = filter(None, (each.get('request_id') for each in pci))
        passes = self._passes(type(nova_filter).__name__, keys.of(read, uuids))
        keys_of = keys.of_candidates if known.tries_devices and pci else None
        # By host that it must be asked about: its candidates' keys.
        unknown: dict[Any, tuple[str, ...] | None] = {}
        for state in states:
            node, held = host_cache.node_of(state), state.allocation_candidates
            if not (node and 0 < len(held) <= MAX_CANDIDATES):
                unknown[state] = None
                continue
            shown = tuple(sorted(keys_of(held))) if keys_of else ()
            cached = passes.by_node.get(node)
            if not cached or cached.shown != shown:
                unknown[state] = shown
                continue
            state.limits.update(cached.limits)
            if cached.removed:
                pairs = zip(held, keys.of_candidates(held), strict=True)
                state.allocation_candidates = [
                    each for each, key in pairs if key not in cached.removed
                ]
        sets_limits = known.reads is _numa and bool(spec.numa_topology)
        for state in ask(list(unknown), spec):
            if (before := unknown.pop(state)) is not None:
                kept = keys_of(state.allocation_candidates) if keys_of else ()
                passes.by_node[host_cache.node_of(state)] = CachedPass(
                    before,
                    tuple(set(before).difference(kept)),
                    passes.limits_of(state) if sets_limits else _NO_LIMITS,
                )
        return [state for state in states if state not in unknown]


def _is_unchanged(nova_filter: Any, methods: Sequence[str]) -> bool:
    """Another package may have patched it since the start."""
    names = 'host_passes', *methods
    return vars(nova_filter).keys().isdisjoint(names) and not any(
        fingerprints.changes(type(nova_filter), names)
    )
