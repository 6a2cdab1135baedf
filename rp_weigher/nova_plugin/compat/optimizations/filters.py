"""Runs Nova's NUMA and PCI filters without their copies and repeats."""

import collections
from collections.abc import Callable, Hashable, Sequence
import types
from typing import Any

import nova.conf

from rp_weigher.nova_plugin.compat.optimizations import copies
from rp_weigher.nova_plugin.compat.optimizations import topologies
from rp_weigher.scoring import topology
from rp_weigher.scoring.allocation_requests import AllocationRequest

Function = Callable[..., Any]

# For one host: so many kinds of guest are remembered to fit or not.
MAX_FITS = 16
# On a request's InstanceNUMATopology, which Nova replaces with each claim.
_DESCRIPTION = '_rp_weigher_description'


def cheap_to_clone(spec: Any) -> Any:
    """NUMATopologyFilter clones a whole RequestSpec for every host.

    It changes only the guest's topology.
    """

    def obj_clone() -> Any:
        guest = spec.numa_topology
        return copies.shallow(
            spec, _obj_numa_topology=guest and guest.obj_clone()
        )

    return copies.shallow(spec, obj_clone=obj_clone)


def numa_host_passes(
    nova: Function, self: Any, host_state: Any, spec_obj: Any
) -> Any:
    guest, numa = spec_obj.numa_topology, host_state.numa_topology
    if not (guest and numa):
        return nova(self, host_state, _not_cloned(spec_obj))
    if spec_obj.pci_requests and spec_obj.pci_requests.requests:
        asking = _asking_once(self, spec_obj)
        return nova(asking, host_state, cheap_to_clone(spec_obj))
    # With no devices, the fit is the same for every candidate, and for every
    # like request for as long as the host's topology stays.
    fits = topologies.derived(numa, _no_fits)
    key = _all_that_a_fit_reads(host_state, spec_obj)
    known = fits.get(key)

    def filter_candidates(state: Any, passes: Function) -> Any:
        does_fit = known
        if does_fit is None and state.allocation_candidates:
            if len(fits) >= MAX_FITS:
                fits.clear()
            fits[key] = does_fit = bool(passes(state.allocation_candidates[0]))
        return self.filter_candidates(state, lambda candidate: does_fit)

    return nova(
        copies.shallow(self, filter_candidates=filter_candidates),
        host_state,
        cheap_to_clone(spec_obj) if known is None else _not_cloned(spec_obj),
    )


def _not_cloned(spec: Any) -> Any:
    """For when the filter fits no guest, and so changes nothing."""
    return types.SimpleNamespace(obj_clone=lambda: spec)


def _no_fits(numa: Any) -> dict[Hashable, bool]:
    return {}


def _all_that_a_fit_reads(state: Any, spec: Any) -> Hashable:
    """But for the host's topology."""
    guest = spec.numa_topology
    if _DESCRIPTION not in vars(guest):
        vars(guest)[_DESCRIPTION] = describe_guest(spec)
    # Free devices change the order in which Nova tries the nodes.
    pools = state.pci_stats.pools if state.pci_stats else ()
    return (
        vars(guest)[_DESCRIPTION],
        state.cpu_allocation_ratio,
        state.ram_allocation_ratio,
        *[(pool.get('numa_node'), pool['count']) for pool in pools],
    )


def describe_guest(spec: Any) -> str:
    """All that a fit reads of a request that wants no device."""
    guest = spec.numa_topology
    networks = 'network_metadata' in spec and spec.network_metadata
    packs = nova.conf.CONF.compute.packing_host_numa_cells_allocation_strategy
    isolates = guest.emulator_threads_isolated
    return repr([fields_of(guest.cells), isolates, fields_of(networks), packs])


def fields_of(value: Any) -> Any:
    """Of a Nova object, whose own ``repr`` leaves some out."""
    if isinstance(value, list):
        return list(map(fields_of, value))
    if not hasattr(value, 'obj_to_primitive'):
        return value
    return {
        n: fields_of(getattr(value, n)) for n in value.fields if n in value
    }


def pci_host_passes(
    nova: Function, self: Any, host_state: Any, spec_obj: Any
) -> Any:
    return nova(_asking_once(self, spec_obj), host_state, spec_obj)


def support_requests(
    nova: Function, self: Any, *args: Any, **kwargs: Any
) -> Any:
    """Nova tries them on a deep copy, NUMA topology and all."""
    trial = copies.of_pci_stats(self)
    return nova(
        copies.shallow(self, __deepcopy__=lambda memo: trial), *args, **kwargs
    )


def _asking_once(nova_filter: Any, spec: Any) -> Any:
    """The filter, asking about one of the candidates that look the same."""

    def filter_candidates(
        state: Any, passes: Function
    ) -> list[AllocationRequest]:
        offered = state.allocation_candidates
        if len(offered) < 2:
            good: list[AllocationRequest] = nova_filter.filter_candidates(
                state, passes
            )
            return good
        looks = _looks(state, spec, offered)
        samples = dict(zip(reversed(looks), reversed(offered), strict=True))
        state.allocation_candidates = [
            samples[look] for look in dict.fromkeys(looks)
        ]
        passed = set(map(id, nova_filter.filter_candidates(state, passes)))
        state.allocation_candidates = good = [
            candidate
            for candidate, look in zip(offered, looks, strict=True)
            if id(samples[look]) in passed
        ]
        return good

    return copies.shallow(nova_filter, filter_candidates=filter_candidates)


def _looks(
    state: Any, spec: Any, offered: Sequence[AllocationRequest]
) -> list[Hashable]:
    """Equal for candidates that give each alias the same kinds of pool."""
    requests = spec.pci_requests.requests if spec.pci_requests else ()
    suffixes = [
        [s for s in offered[0]['mappings'] if s.startswith(request.request_id)]
        for request in requests
        if request.alias_name and request.request_id
    ]
    if not any(suffixes):
        return [None] * len(offered)
    kinds: dict[str, Hashable] = {}
    # A request outside Placement takes from the pools in their order.
    if len(suffixes) == len(requests) and all(suffixes):
        named = {key for r in requests for one in r.spec for key in one}
        kinds = _pool_kinds(state.pci_stats.pools, named)
    looks: list[Hashable] = []
    for candidate in offered:
        users = collections.defaultdict(list)
        for number, own in enumerate(suffixes):
            for suffix in own:
                users[candidate['mappings'][suffix][0]].append(number)
        taken = collections.Counter(
            (kinds.get(uuid, uuid), *numbers)
            for uuid, numbers in users.items()
        )
        looks.append(frozenset(taken.items()))
    return looks


def _pool_kinds(pools: Sequence[Any], named: set[str]) -> dict[str, Hashable]:
    """By provider. An alias can tell devices apart by the tags it names."""
    ignored = topology.IDENTITY_TAGS - named
    kinds: dict[str, Hashable] = {}
    for pool in pools:
        facts = [item for item in pool.items() if item[0] not in ignored]
        uuid = pool.get('rp_uuid')
        kinds[uuid] = kinds.get(uuid), repr(sorted(facts))
    return kinds
