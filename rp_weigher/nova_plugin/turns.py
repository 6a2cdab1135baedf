"""Gives Nova its hosts in the order that the pass wants them tried.

Nova walks one list twice: to claim, until a claim succeeds, and then for each
server's alternates. It takes a host's first candidate both times.
"""

from collections.abc import Callable, Iterator, Sequence
import itertools
import random
from typing import Any

import nova.conf

from rp_weigher.nova_plugin.guard import Guard
from rp_weigher.nova_plugin.lookups import Lookups
from rp_weigher.scoring import card_choice
from rp_weigher.scoring import order
from rp_weigher.scoring.claims import Claim
from rp_weigher.scoring.request_pass import Pass
from rp_weigher.scoring.search.search import Search

# For one server, once a claim has failed on every host.
MAX_LAST_CLAIMS = 16

# Nova draws from the module's own generator too, so one seed settles both.
_CHANCE: random.Random = random  # type: ignore[assignment]


def novas_scatter() -> order.Scatter:
    options = nova.conf.CONF.filter_scheduler
    return order.Scatter(
        options.host_subset_size, options.shuffle_best_same_weighed_hosts
    )


class Turns(list[Any]):
    """The HostStates by weight, with the first choice in front."""

    def __init__(
        self,
        run: Pass,
        guard: Guard,
        lookups: Lookups,
        ranked: Sequence[tuple[Any, float]],
        chosen: list[Any],
        search: Search | None,
    ) -> None:
        """``chosen`` are the HostStates that servers have been claimed on."""
        super().__init__(state for state, _ in ranked)
        self.is_claiming = True
        self._run = run
        self._guard = guard
        self._lookups = lookups
        self._chosen = chosen
        self._walks = itertools.count()
        self._search = search
        self._ranked = [(state.uuid, weight) for state, weight in ranked]
        self._states = {state.uuid: state for state, _ in ranked}

    def choose_first(self) -> None:
        scatter = novas_scatter()
        host = self[0].uuid
        if scatter != (1, False):
            score_of = self._run.scores.__getitem__
            host = order.first(self._ranked, score_of, scatter, _CHANCE)
            self.insert(0, self.pop(self.index(self._states[host])))
        if self._search:
            self._search.vary(host, self._held(host), is_winner=True)
        card_choice.settle(self._run, host, self._held(host))

    def __iter__(self) -> Iterator[Any]:
        walk = self._to_claim if self.is_claiming else self._alternates
        return self._safely(walk)

    def _safely(self, walk: Callable[[], Iterator[str]]) -> Iterator[Any]:
        """After a fault, Nova gets the hosts that it has not had."""
        given = set()
        with self._guard:
            for host in walk():
                given.add(host)
                yield self._states[host]
        if self._guard.has_failed and not self._guard.refuses:
            yield from (state for state in self[:] if state.uuid not in given)

    def _to_claim(self) -> Iterator[str]:
        """Nova asks for another only if the last claim failed."""
        yield (first := self[0].uuid)
        self._drop_first(first)
        for host in self._others(self._ranked).after_lost_claim():
            yield host
            self._drop_first(host)
        if self._search or any(map(self._held, self._states)):
            self._catch_up()
        for _ in range(MAX_LAST_CLAIMS):
            others = self._others(self._ranked).after_lost_claim()
            if (host := next(others, '')) == '':
                return
            yield host
            self._drop_first(host)

    def _alternates(self) -> Iterator[str]:
        # Nova passes over this one, or stops here if it wants no alternate.
        yield from [s.uuid for s in self._chosen if s.uuid in self._states][:1]
        # Nova walks the list once for each server, in their order.
        server = self._chosen[next(self._walks) % len(self._chosen)]
        run, states = self._run, self._states
        ranked = [
            r
            for r in self._ranked
            if states[r[0]].cell_uuid == server.cell_uuid
        ]
        if run.domains.hard:
            own = run.path(server.uuid)
            ranked = [
                r
                for r in ranked
                if run.domains.may_replace(own, run.path(r[0]))
            ]
        yield from self._others(ranked).alternates(
            {state.uuid for state in self._chosen},
            nova.conf.CONF.scheduler.max_attempts - 1,
        )

    def _others(self, ranked: order.Ranked) -> order.Others:
        vary = self._search.vary if self._search else None
        return order.Others(self._run, ranked, self._held, _CHANCE, vary)

    def _held(self, host: str) -> list[Claim]:
        held: list[Claim] = self._states[host].allocation_candidates
        return held

    def _drop_first(self, host: str) -> None:
        """Drops it, and if possible all that use any of its devices."""
        failed, *others = held = self._held(host)
        contested = failed['allocations'].keys() - {host}
        held[:] = [
            each
            for each in others
            if contested.isdisjoint(each['allocations'])
        ] or others

    def _catch_up(self) -> None:
        """One query costs less than claims on what is gone."""
        summaries, is_whole = self._lookups.ask_again()
        self._run.reload(summaries)
        for host in self._states:
            held = self._held(host)
            is_full = is_whole and host not in summaries
            if self._search and not is_full:
                self._search.repair(host, held)
            held[:] = () if is_full else filter(self._run.ledger.fits, held[:])
