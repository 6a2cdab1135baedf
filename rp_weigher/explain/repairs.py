"""Finds what would have to change on a host, for a server to fit there."""

import collections
from collections.abc import Sequence

import os_traits

from rp_weigher.cloud.data import Provider
from rp_weigher.explain import removals
from rp_weigher.explain import result
from rp_weigher.sandbox.placement import memory_placement
from rp_weigher.sandbox.placement import shortfalls
from rp_weigher.sandbox.placement.shortfalls import Shortfall
from rp_weigher.sandbox.placement.shortfalls import ShortfallKind
from rp_weigher.sandbox.trials import Trials

_MAX_STEPS = 64
_REVIVE = 'have its compute service enabled and up'


def of_host(
    trials: Trials, removed: removals.Removals, uuid: str, miss: removals.Miss
) -> result.ProvenChange | None:
    """None unless the scheduler confirms it."""
    query, server = removed.queries[0], removed.server
    repair = _Repair(trials.providers_of(uuid))
    repair.revives = miss.by_filter == 'ComputeFilter'
    if not (miss.faults or repair.revives) or not repair.meet(query):
        return None
    if not trials.fits_on(server, repair.providers, repair.revives):
        return None
    return result.ProvenChange(
        result.CLOUD, repair.texts(), removed.names[uuid], miss.distance
    )


class _Repair:
    """Frees resources and changes traits. It adds no hardware."""

    def __init__(self, providers: Sequence[Provider]) -> None:
        self.providers = providers
        self.revives = False
        self._traits: list[str] = []
        self._freed = collections.Counter[tuple[str, str]]()

    def meet(self, query: memory_placement.Query) -> bool:
        for _ in range(_MAX_STEPS):
            faults = shortfalls.of(query, self.providers[0], self.providers)
            if not faults or not self._mend(faults[0]):
                return not faults
        return False

    def texts(self) -> list[str]:
        freed = [
            f'free {amount} {name} on {provider}'
            for (provider, name), amount in self._freed.items()
        ]
        return [*[_REVIVE] * self.revives, *self._traits, *freed]

    def _mend(self, fault: Shortfall) -> bool:
        if not fault.providers:
            return False
        first = fault.providers[0]
        if fault.kind is ShortfallKind.RESOURCE:
            return self._free(fault)
        if fault.kind is ShortfallKind.TRAIT:
            first.traits.add(fault.name)
            self._traits.append(f'give {first.name} the trait {fault.name}')
        elif fault.kind is not ShortfallKind.FORBIDDEN_TRAIT:
            return False
        else:
            first.traits.discard(fault.name)
            if fault.name == os_traits.COMPUTE_STATUS_DISABLED:
                self.revives = True
            else:
                text = f'take the trait {fault.name} from {first.name}'
                self._traits.append(text)
        return True

    def _free(self, fault: Shortfall) -> bool:
        stocks = {p.name: p.inventories[fault.name] for p in fault.providers}
        in_use = [name for name, stock in stocks.items() if stock.used]
        if not in_use:
            return False
        name = max(in_use, key=lambda n: stocks[n].capacity - stocks[n].used)
        amount = min(stocks[name].used, max(fault.wanted - fault.free, 1))
        # An overcommitted provider must first get back to its capacity.
        amount = max(amount, stocks[name].used - stocks[name].capacity)
        stocks[name].used -= amount
        self._freed[name, fault.name] += amount
        return True
