"""The scheduling loop: load, filter, weigh, choose, claim, alternates.

It runs in place of Nova's ``_schedule``, and the simulator runs it too.
"""

from collections.abc import Iterator, Sequence
import functools
import itertools
import random
from typing import Any, NamedTuple

from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle import attempts
from rp_weigher.scoring.cycle import card_choice
from rp_weigher.scoring.cycle import order
from rp_weigher.scoring.cycle.backend import Backend
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.results import ranking

# For one server, once a claim has failed on every host.
MAX_LAST_CLAIMS = 16
# The losers of a race draw from this many hosts, or they would meet again.
RACE_SUBSET = 8


class Options(NamedTuple):
    servers: int
    # For each server.
    alternates: int
    scatter: order.Scatter
    chance: random.Random
    # Whether a server is lost if its host refuses it, as in an evacuation.
    is_last_chance: bool = False


class Choice(NamedTuple):
    host: str
    candidate: AllocationRequest


def schedule(backend: Backend[Any], options: Options) -> list[list[Choice]]:
    """For each server, what was claimed and then its alternates.

    If they do not all fit, the list is empty and nothing stays claimed.
    """
    sequence = attempts.Attempts(backend, options.servers)
    retry = None
    while True:
        cycle, this = backend.start(retry), retry or Retry()
        if this.as_stock:
            cycle = None
        attempt = _Attempt(backend, cycle, options, this.is_after_race)
        claimed = attempt.claim_servers()
        fits = len(claimed) == options.servers
        if fits and not this.is_rehearsal and backend.confirm():
            return attempt.add_alternates(claimed)
        if not (retry := sequence.after(cycle, len(claimed))):
            return []


class _Attempt:
    """With no cycle, it takes hosts and candidates as stock Nova does."""

    def __init__(
        self,
        backend: Backend[Any],
        cycle: SchedulingCycle | None,
        options: Options,
        is_after_race: bool,
    ) -> None:
        if is_after_race and cycle and cycle.rules:
            subset = max(options.scatter.subset_size, RACE_SUBSET)
            options = options._replace(scatter=order.Scatter(subset, True))
        self._backend = backend
        self._cycle = cycle
        self._options = options
        self._ranked: order.Ranked = ()

    def claim_servers(self) -> list[Choice]:
        """Stops at the first server that gets no host."""
        claimed = []
        for index in range(self._options.servers):
            self._rank(self._backend.hosts(index), index)
            for host in self._hosts_to_try():
                first = self._backend.candidates(host)[:1]
                if self._backend.claim(index, host):
                    claimed.append(Choice(host, first[0]))
                    break
            else:
                break
        return claimed

    def _rank(self, hosts: Any, index: int) -> None:
        hosts = self._backend.filter(hosts, index)
        self._ranked = self._backend.weigh(hosts)
        # Weighing has shown which hosts a domain rule closes to this server.
        if self._cycle and (closed := self._cycle.closed):
            self._ranked = [r for r in self._ranked if r[0] not in closed]

    def _hosts_to_try(self) -> Iterator[str]:
        """Each host after the first is tried because a claim failed."""
        cycle = self._cycle
        if cycle is None or not self._ranked:
            yield from (host for host, _ in self._ranked)
            return
        is_last_chance = bool(cycle.rules) and self._options.is_last_chance

        def others() -> Iterator[str]:
            ranked = self._others(cycle, self._ranked)
            yield from ranked.after_lost_claim(is_last_chance)

        host, rest = self._first_choice(cycle), others()
        if is_last_chance and cycle.is_spoken_for(host, is_last_chance):
            host = next(rest, '')
        while host:
            yield host
            if self._backend.gave_way():
                # What it has learnt of that host changes the order.
                rest = others()
            else:
                self._drop_lost_candidate(host)
            host = next(rest, '')
        # Every host has failed once. One query now costs less than claims on
        # more candidates that are gone.
        self._backend.refresh()
        for _ in range(MAX_LAST_CLAIMS):
            if not (host := next(others(), '')):
                return
            yield host
            self._drop_lost_candidate(host)

    def _first_choice(self, cycle: SchedulingCycle) -> str:
        """The best host, with its best candidate at the front of its list."""
        backend, scatter = self._backend, self._options.scatter

        def score_of(host: str) -> ranking.Score:
            cycle.rerank(host, backend.candidates(host))
            return cycle.scores[host]

        ranked = order.for_affinity(cycle, self._ranked, backend.candidates)
        if scatter.is_on:
            host = order.first(ranked, score_of, scatter, self._options.chance)
        else:
            host, _ = next(iter(ranked))
        backend.expand(host, is_winner=True)
        card_choice.settle(cycle, host, backend.candidates(host))
        return host

    def _drop_lost_candidate(self, host: str) -> None:
        """And, if that leaves any, all that use one of its devices."""
        lost, *others = candidates = self._backend.candidates(host)
        contested = lost['allocations'].keys() - {host}
        candidates[:] = [
            each
            for each in others
            if contested.isdisjoint(each['allocations'])
        ] or others

    def add_alternates(self, claimed: Sequence[Choice]) -> list[list[Choice]]:
        wanted, candidates = self._options.alternates, self._backend.candidates
        if not wanted:
            return [[choice] for choice in claimed]
        last = len(claimed) - 1
        if (more := self._backend.reopen()) is not None:
            self._rank(more, last)
        elif last:
            self._rank(self._backend.hosts(last), last)
        taken = {choice.host for choice in claimed}
        selections = []
        for choice in claimed:
            hosts = itertools.islice(self._alternates(choice, taken), wanted)
            alternates = [Choice(h, candidates(h)[0]) for h in hosts]
            selections.append([choice, *alternates])
        return selections

    def _alternates(self, choice: Choice, taken: set[str]) -> Iterator[str]:
        backend, cycle = self._backend, self._cycle
        cell = backend.cell(choice.host)
        ranked = [r for r in self._ranked if backend.cell(r[0]) == cell]
        if cycle is None:
            free = (host for host, _ in ranked if host not in taken)
            return filter(backend.candidates, free)
        if cycle.domains.hard:
            own = cycle.path(choice.host)
            may_replace = cycle.domains.may_replace
            ranked = [r for r in ranked if may_replace(own, cycle.path(r[0]))]
        others = self._others(cycle, ranked)
        return others.alternates(taken, self._options.alternates)

    def _others(
        self, cycle: SchedulingCycle, ranked: order.Ranked
    ) -> order.Others:
        backend, chance = self._backend, self._options.chance
        group = cycle.request.server_group
        if group and group.policy == 'affinity':
            # Members that a host refuses must meet again on the next.
            chance = random.Random(group.uuid)
        expand = functools.partial(backend.expand, is_winner=False)
        return order.Others(cycle, ranked, backend.candidates, chance, expand)
