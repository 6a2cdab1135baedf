"""Thins out Placement's allocation requests, in their JSON form."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from rp_weigher.scoring import model
from rp_weigher.scoring import symmetry

Json = Mapping[str, Any]

PCIE_GROUP_PREFIX = 'CUSTOM_PCIE_GROUP_'


class Uncopied(list[Json]):
    """Nova deep-copies a host's candidates, but only ever changes the list.

    Copying each one costs more than scoring it.
    """

    def __deepcopy__(self, memo: object) -> list[Json]:
        return list(self)


class Sieve:
    """Drops what must never be claimed, and what is listed twice."""

    def __init__(
        self, request: model.Request, alike: Sequence[Sequence[str]]
    ) -> None:
        classes = {c for g in request.groups.values() for c in g.resources}
        self._wants_pcpu = 'PCPU' in classes
        self._wants_group = any(
            name.startswith(PCIE_GROUP_PREFIX) for name in classes
        )
        self._alike = alike if any(len(s) > 1 for s in alike) else ()

    def sift(
        self, requests: Sequence[Json], summaries: Mapping[str, Json]
    ) -> Sequence[Json]:
        if self._wants_pcpu:
            # Nova also asks for VCPU, for hosts that report no PCPU. It lists
            # those answers last, and counts on claiming the first.
            requests = list(filter(_has_pcpu, requests)) or requests
        if self._alike:
            requests = self._distinct(requests)
        if self._wants_group:
            requests = [r for r in requests if _is_whole(r, summaries)]
        return requests

    def _distinct(self, requests: Sequence[Json]) -> list[Json]:
        distinct: list[Json] = []
        seen: dict[Hashable, list[Json]] = {}
        for request in requests:
            shape = symmetry.shape(self._alike, request['mappings'])
            # The unsuffixed group can use the same providers in several ways.
            allocations = seen.setdefault(shape, [])
            if request['allocations'] not in allocations:
                allocations.append(request['allocations'])
                distinct.append(request)
        return distinct


def fits(request: Json, summaries: Mapping[str, Json]) -> bool:
    return all(
        (inventory := summaries[uuid]['resources'][name])['used'] + amount
        <= inventory['capacity']
        for uuid, allocation in request['allocations'].items()
        for name, amount in allocation['resources'].items()
    )


def after_claim(summary: Json, amounts: Mapping[str, int]) -> Json:
    resources = {
        name: {**inventory, 'used': inventory['used'] + amounts.get(name, 0)}
        for name, inventory in summary['resources'].items()
    }
    return {**summary, 'resources': resources}


def _has_pcpu(request: Json) -> bool:
    return any(
        'PCPU' in allocation['resources']
        for allocation in request['allocations'].values()
    )


def _is_whole(request: Json, summaries: Mapping[str, Json]) -> bool:
    """Two servers must never share a PCIe device group."""
    return all(
        amount == summaries[uuid]['resources'][name]['capacity']
        for uuid, allocation in request['allocations'].items()
        for name, amount in allocation['resources'].items()
        if name.startswith(PCIE_GROUP_PREFIX)
    )
