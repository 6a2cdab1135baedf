"""For a refused server: the funnel, and the changes that would let it in."""

import collections
from collections.abc import Iterator, Mapping
import itertools
from typing import Any

from rp_weigher.cloud.data import Server
from rp_weigher.explain import funnel
from rp_weigher.explain import relaxations
from rp_weigher.explain import removals
from rp_weigher.explain import repairs
from rp_weigher.explain import result
from rp_weigher.explain import smaller_request
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox import trials
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.placement import memory_placement

# Changes are tried on this many hosts, the nearest of each kind of miss.
MAX_HOSTS = 48
_MISSES_NAMED = 3
_CHANGES_NAMED = 3


class RefusalAnalysis:
    """``misses`` has the nearest first. It leaves Placement changed."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        blind: blind_spots.BlindSpots,
        server: Server,
        misses: Mapping[str, removals.Miss],
        names: Mapping[str, str],
        is_in_doubt: bool,
    ) -> None:
        self._server = server
        self._misses = misses
        self._is_in_doubt = is_in_doubt
        self._names = names
        self._hosts = _varied(misses)
        self._trials = trials.Trials(scheduler, blind, server, self._hosts)

    def add_to(
        self,
        explanation: result.Explanation,
        spec: Any,
        query: memory_placement.Query | None,
    ) -> None:
        counts = funnel.count(miss.cause for miss in self._misses.values())
        explanation.funnel = {cause.one: n for cause, n in counts.items()}
        explanation.notes.append(funnel.sentence(counts))
        if not self._hosts:
            return
        nearest = itertools.islice(self._misses.items(), _MISSES_NAMED)
        listed = [f'{self._names[u]} ({m.cause.one})' for u, m in nearest]
        explanation.notes.append(f'Nearest misses: {", ".join(listed)}.')
        if query and not self._trials.can_afford(len(query.groups) - 1):
            explanation.notes.append(
                'No change was tried: without resource_provider_accelerate, '
                'Placement takes too long over this many request groups.'
            )
            return
        found, problem = [], 'No change was found that lets it fit.'
        try:
            for change in self._changes(spec, query):
                found.append(change)
        except trials.Exhausted:
            problem = f'No change was found in {trials.MAX_TRIALS} trials.'
        for target in (result.REQUEST, result.CLOUD):
            own = [change for change in found if change.target == target]
            own.sort(key=lambda change: change.size)
            explanation.changes += own[:_CHANGES_NAMED]
        said = _sentences(explanation.changes, self._is_in_doubt)
        explanation.notes += said or [problem]

    def _changes(
        self, spec: Any, query: memory_placement.Query | None
    ) -> Iterator[result.ProvenChange]:
        if query:
            yield from itertools.islice(self._repairs(query), 1)
        cells = len(spec.numa_topology.cells) if spec.numa_topology else 0
        yield from smaller_request.SmallerRequestSearch(
            self._server,
            relaxations.of(self._server, cells),
            lambda server: self._names.get(
                self._trials.host_for(server) or ''
            ),
        ).changes()

    def _repairs(
        self, query: memory_placement.Query
    ) -> Iterator[result.ProvenChange]:
        for uuid, miss in self._misses.items():
            host = uuid, self._names[uuid]
            if uuid in self._hosts and (
                change := repairs.of_host(
                    self._trials, query, self._server, host, miss
                )
            ):
                yield change


def _varied(misses: Mapping[str, removals.Miss]) -> list[str]:
    """The nearest host of each kind of miss, then the next of each."""
    kinds = collections.defaultdict(list)
    for uuid, miss in misses.items():
        if miss.is_barred:
            continue
        kind = miss.cause, tuple(fault.cause for fault in miss.faults)
        kinds[kind].append(uuid)
    in_turn = itertools.chain(*itertools.zip_longest(*kinds.values()))
    return list(itertools.islice(filter(None, in_turn), MAX_HOSTS))


def _sentences(
    changes: list[result.ProvenChange], is_in_doubt: bool
) -> list[str]:
    end = ', as far as is known.' if is_in_doubt else '.'
    said: list[str] = []
    for target, own in itertools.groupby(changes, lambda each: each.target):
        start = f'Smallest change to the {target}'
        for change in own:
            steps = '; '.join(change.steps)
            said.append(
                f'{start}: {steps}. It then fits on {change.host}{end}'
            )
            start = 'Or'
    return said
