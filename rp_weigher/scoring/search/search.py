"""Builds and rebuilds the candidates of one cycle's hosts."""

from collections.abc import Iterator, Mapping, Sequence
import functools
import itertools

from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.candidates import sieve
from rp_weigher.scoring.cycle import card_choice
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.rule import Facts
from rp_weigher.scoring.rule import Reads
from rp_weigher.scoring.rule import Rule
from rp_weigher.scoring.search import builder
from rp_weigher.scoring.search import twins
from rp_weigher.scoring.search.offer import Offer
from rp_weigher.scoring.search.walk import DeadEnds
from rp_weigher.scoring.search.walk import Walk

# When a filter refuses all that a host was given, it gets so many more.
BATCHES = (32, 96, 384)
# Of a host's candidates, how many are also offered on other twins.
MAX_VARIED = 32


class Search:
    """What it builds has been through the cycle's ``admit``.

    ``allowance`` is how many candidates the hosts may have between them
    beyond their usual few, if that lets them have every one.
    """

    def __init__(
        self,
        cycle: SchedulingCycle,
        offers: Mapping[str, Offer],
        allowance: int,
        has_foreign_code: bool = False,
    ) -> None:
        self.offers = offers
        # Whether a host may have a candidate that was never tried.
        self.gave_up = False
        self._cycle = cycle
        self._allowance = allowance
        self._effort = DeadEnds()
        self._preferred, _ = constraints.soft(cycle.request)
        self.has_foreign_code = has_foreign_code
        self._observer = twins.Observer.RULES
        if (
            has_foreign_code
            or cycle.request.target_picks_devices
            or any(map(_may_tell_twins, cycle.rules.values()))
        ):
            self._observer = twins.Observer.ANYONE
        self._builders: dict[str, builder.Builder] = {}
        self._unbuilt: dict[str, Iterator[list[AllocationRequest]]] = {}
        # By host that has been varied: its candidates before that.
        self._unvaried: dict[str, list[AllocationRequest]] = {}

    def build(self, host: str) -> list[AllocationRequest]:
        """For the host as it is now."""
        cycle, offer = self._cycle, self.offers[host]
        for base in offer.bases:
            cycle.ledger.reach(host, base['allocations'])
        if not any(
            'PCPU' in cycle.request.groups[s].resources for s in offer.able
        ):
            offer = offer._replace(bases=sieve.without_fallback(offer.bases))
        viewed = cycle.ledger.host(host, cycle.request.guest is not None)
        made = self._builders[host] = builder.Builder(
            cycle.request,
            viewed,
            offer,
            self._effort,
            cycle.alike(host),
            cycle.hard,
            self._observer,
        )
        candidates, is_complete = made.best_few(
            functools.partial(cycle.estimate, host),
            self._preferred,
            builder.FEW + self._allowance,
        )
        self._unvaried.pop(host, None)
        self._unbuilt.pop(host, None)
        if is_complete:
            self._allowance -= max(len(candidates) - builder.FEW, 0)
        else:
            self._allowance = 0
            self._unbuilt[host] = self._batches(made.walk_for_filters())
        group = cycle.request.server_group
        if group and model.group_policy(group.policy).sign > 0:
            # That rule counts a host's room by its candidates.
            candidates += list(
                twins.variants(candidates[:MAX_VARIED], made.kinds, {})
            )
        if not candidates and cycle.hard:
            # So that the cycle can say which rule removed the host.
            unruled = builder.Builder(
                cycle.request, viewed, offer, self._effort
            )
            candidates = [*itertools.islice(unruled.walk(), 1)]
        return self._admitted(host, candidates) or self.more(host)

    def more(self, host: str) -> list[AllocationRequest]:
        """Others, for a host whose candidates all failed; [] at the end."""
        for batch in self._unbuilt.get(host, ()):
            if admitted := self._admitted(host, batch):
                return admitted
        return []

    def vary(
        self, host: str, held: list[AllocationRequest], is_winner: bool = False
    ) -> None:
        """Adds the same candidates on other twins, for a host to claim on.

        The filters and rules cannot tell them apart, but a rival's claim
        can, and so can the cards that the devices are on.
        """
        if host in self._unvaried or host not in self._builders or not held:
            return
        self._unvaried[host] = held[:]
        cycle, kinds = self._cycle, self._builders[host].kinds
        on_cards = card_choice.cards_of(cycle, host, held[0], is_winner)
        held[:] = sieve.distinct(
            [*held, *twins.variants(held[:MAX_VARIED], kinds, on_cards)],
            self._sets(host),
        )

    def repair(self, host: str, held: list[AllocationRequest]) -> None:
        """After a newer answer: adds each on the twins that have room."""
        if host not in self._builders:
            return
        providers = self._cycle.ledger.host(host, False).providers
        kinds = self._builders[host].kinds

        def use(uuid: str) -> int:
            return sum(i.used for i in providers[uuid].inventories.values())

        order = sorted(kinds, key=use)
        candidates = self._unvaried.get(host, held)
        moved = [twins.moved(each, kinds, order) for each in candidates]
        held[:] = sieve.distinct([*held, *moved], self._sets(host))

    def _admitted(
        self, host: str, candidates: list[AllocationRequest]
    ) -> list[AllocationRequest]:
        cycle = self._cycle
        if admitted := list(cycle.admit(host, candidates)):
            # What was built earlier may have been spent, or sieved out.
            cycle.removed.pop(cycle.ledger.computes.name(host), None)
        return admitted

    def _sets(self, host: str) -> Sequence[Sequence[str]]:
        return self._cycle.alike(host) or [
            [s] for s in self._cycle.request.groups
        ]

    def _batches(self, walk: Walk) -> Iterator[list[AllocationRequest]]:
        candidates = iter(walk)
        for size in BATCHES:
            if batch := list(itertools.islice(candidates, size)):
                yield batch
        self.gave_up |= next(candidates, None) is not None or walk.gave_up


def _may_tell_twins(rule: type[Rule]) -> bool:
    return Facts.IDENTITY in rule.facts and rule.reads is Reads.CANDIDATE
