"""Filters and weighs a host again only if a claim has changed it.

For each server of a request, Nova asks every filter and weigher about every
host. This remembers their answers. It is only for Nova's own classes, which we
know to judge each host by itself.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
import functools
import logging
import types
from typing import Any, NamedTuple

from nova import weights as base_weights
from nova.scheduler import weights

from rp_weigher.nova_plugin.compat import declarations
from rp_weigher.scoring.rule import Facts

_WEIGH_EACH = base_weights.BaseWeigher.weigh_objects


class Weighed(NamedTuple):
    # Nova's WeighedHosts, in the order that the hosts came.
    hosts: Sequence[Any]
    # Each weigher that moved them, and their totals before it did.
    before: list[tuple[Any, list[float]]]


class WeightCache:
    """For one attempt. Hosts are HostStates."""

    def __init__(
        self, run_filter: Callable[..., list[Any]], servers: int
    ) -> None:
        """``run_filter`` is called as ``filter_all`` is, for what it lacks."""
        self._run_filter = run_filter
        self._servers = servers
        self._pages: list[int | None] | None = None
        # By filter, then host: the candidates that passed.
        self._passed: dict[Any, dict[Any, list[Any]]] = {}
        # By weigher, then host.
        self._raw: dict[Any, dict[Any, float]] = {}
        # By weigher, then a host's aggregates.
        self._multipliers: dict[Any, dict[Hashable, float]] = {}
        self._aggregates: dict[Any, Hashable] = {}
        # By compute service: those of its hosts that have been weighed.
        self._nodes: dict[str, list[Any]] = {}

    def forget(self, state: Any) -> None:
        """With the other nodes of its service, which share its servers."""
        for node in {state, *self._nodes.get(state.host, ())}:
            for passed in self._passed.values():
                passed.pop(node, None)
            for raw in self._raw.values():
                raw.pop(node, None)

    def filter_all(
        self,
        nova_filter: Any,
        ask: Callable[..., Any],
        states: list[Any],
        spec: Any,
    ) -> list[Any]:
        """``ask`` is the filter's own ``filter_all``."""
        ask = functools.partial(self._run_filter, nova_filter, ask)
        if self._servers == 1:
            return list(ask(states, spec))
        # The first member's host changes what affinity allows on all others.
        if not states or Facts.SERVERS in declarations.facts(
            nova_filter, spec, states[0]
        ):
            return list(ask(states, spec))
        # Nova holds later servers to the size of page that the first one got.
        guest = spec.numa_topology
        if (
            pages := guest and [c.pagesize for c in guest.cells]
        ) != self._pages:
            self._pages, self._passed = pages, {}
        passed = self._passed.setdefault(nova_filter, {})
        changed = [s for s in states if not _still_passes(s, passed.get(s))]
        for state in changed:
            passed.pop(state, None)
        for state in ask(changed, spec):
            passed[state] = state.allocation_candidates[:]
        return [state for state in states if state in passed]

    def weigh(
        self, weighers: Sequence[Any], states: list[Any], spec: Any
    ) -> Weighed:
        """With the arithmetic of Nova's handler, so that ties are the same."""
        hosts = [weights.WeighedHost(state, 0.0) for state in states]
        for state in states:
            if state not in self._aggregates:
                self._aggregates[state] = tuple(map(id, state.aggregates))
                self._nodes.setdefault(state.host, []).append(state)
        settings = [self._aggregates[state] for state in states]
        samples = dict(zip(settings, states, strict=True))
        totals, before = [0.0] * len(states), []
        for weigher in weighers:
            multipliers = self._multipliers.setdefault(weigher, {})
            for setting in samples.keys() - multipliers.keys():
                multipliers[setting] = weigher.weight_multiplier(
                    samples[setting]
                )
            if any(multipliers.values()):
                raw = self._raw_weights(weigher, hosts, spec)
                scaled = list(
                    base_weights.normalize(
                        raw, minval=weigher.minval, maxval=weigher.maxval
                    )
                )
                factors = map(multipliers.__getitem__, settings)
                _log(weigher, states, raw, scaled, factors)
                before.append((weigher, totals))
                totals = [
                    total + multipliers[setting] * weight
                    for total, setting, weight in zip(
                        totals, settings, scaled, strict=True
                    )
                ]
        for host, total in zip(hosts, totals, strict=True):
            host.weight = total
        return Weighed(hosts, before)

    def _raw_weights(
        self, weigher: Any, hosts: list[Any], spec: Any
    ) -> list[float]:
        # One with its own weigh_objects, as ours has, may compare hosts.
        if type(weigher).weigh_objects is not _WEIGH_EACH:
            return list(weigher.weigh_objects(hosts, spec))
        known = self._raw.setdefault(weigher, {})
        if new := [host for host in hosts if host.obj not in known]:
            found = weigher.weigh_objects(new, spec)
            known.update(zip((host.obj for host in new), found, strict=True))
        return [known[host.obj] for host in hosts]


def _still_passes(state: Any, passed: list[Any] | None) -> bool:
    """A candidate that it has gained since may not."""
    if passed is None:
        return False
    held = state.allocation_candidates
    return bool(held == passed) or (
        bool(held) and set(map(id, held)) <= set(map(id, passed))
    )


def _log(
    weigher: Any,
    states: Sequence[Any],
    raw: Iterable[float],
    scaled: Sequence[float],
    multipliers: Iterable[float],
) -> None:
    """The lines that Nova's own handler logs."""
    if not base_weights.LOG.isEnabledFor(logging.DEBUG):
        return
    hosts = [(state.host, state.nodename) for state in states]
    scores = map('{} * {}'.format, multipliers, scaled)
    for message, values in (
        ('%s: raw weights %s', raw),
        ('%s: normalized weights %s', scaled),
        ('%s: score (multiplier * weight) %s', scores),
    ):
        by_host = dict(zip(hosts, values, strict=True))
        base_weights.LOG.debug(message, type(weigher).__name__, by_host)


def differences_from_nova() -> Iterator[str]:
    """Weighs some made-up hosts both ways."""

    class State(types.SimpleNamespace):
        __hash__ = object.__hash__  # type: ignore[assignment]

    class Weigher(weights.BaseHostWeigher):  # type: ignore[misc]
        def weight_multiplier(self, state: Any) -> float:
            return -0.7

        def _weigh_object(self, state: Any, spec: Any) -> float:
            return float(state.size)

    weighers = [Weigher(), Weigher()]
    weighers[0].minval = 0
    states = [
        State(host='', nodename='', aggregates=[], size=n) for n in (3, 9, 4)
    ]
    novas = weights.HostWeightHandler().get_weighed_objects(
        weighers, states, None
    )
    ours = WeightCache(list, 1).weigh(weighers, states, None).hosts
    if {h.obj.size: h.weight for h in novas} != {
        h.obj.size: h.weight for h in ours
    }:
        yield "Nova's weight handler adds the weights up in another way"
