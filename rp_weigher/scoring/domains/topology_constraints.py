"""Keeps one attempt's servers to the hard domain rules, and to its plan."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.domains import plan
from rp_weigher.scoring.domains.domain_rules import Census
from rp_weigher.scoring.fit import room

# After so many plans, a preference goes without one, and a hard rule refuses.
MAX_PLANS = 16
# So many of them also keep tight the levels that no rule names.
TIGHT_PLANS = 4

NO_ROOM = 'no domain has room for the whole request'
TOO_SMALL = 'it has no room for the whole affinity group'
NOT_PLANNED = 'the request was planned for other domains'


class RetryState(NamedTuple):
    """What the request's failed plans have shown."""

    plans: int = 0
    # By host: how many servers it really took.
    rooms: Mapping[str, int] = {}
    # Whether to go without a plan until a hard rule is seen to need one.
    waits: bool = False


NO_PLAN = RetryState(MAX_PLANS)
PLAN_LATER = RetryState(waits=True)


class HostOffer(NamedTuple):
    host: model.Host
    # By what outranks the domain rules; the higher is the better.
    tier: tuple[float, ...]
    # No more servers than this can fit. Fewer may, which a failure shows.
    room: int


class TopologyConstraints:
    """Raises SpecError for a hard rule that cannot be used."""

    def __init__(
        self, request: model.Request, retry_state: RetryState
    ) -> None:
        self.hard = domain_rules.hard(request)
        preferred, self.problems = domain_rules.soft(request)
        group = request.server_group
        self._policy = group.policy if group else ''
        is_tight = (
            retry_state.plans < TIGHT_PLANS and 'anti' not in self._policy
        )
        # A later rule, as a hint's is, gives way to an earlier one.
        preferred = [
            rule
            for number, rule in enumerate(preferred)
            if not any(
                not other.is_together and other.depth <= rule.depth
                for other in preferred[:number]
            )
        ]
        self._request = request
        self._retry_state = retry_state
        self._census = Census(request)
        self._planner = plan.Planner(
            request.servers,
            self._census,
            self.hard,
            preferred,
            len(request.levels) if is_tight else 0,
        )
        may_plan = request.servers > 1 and not retry_state.waits
        self.needs_plan = may_plan and bool(
            self.hard
            or (self._planner.deepest and retry_state.plans < MAX_PLANS)
        )
        self.is_active = self.needs_plan or bool(self.hard)
        # None lets every path be used.
        self._paths: set[model.Path] | None = None
        # By planned host: how many servers it has taken.
        self._taken: dict[str, int] = {}
        self._has_claimed = False
        # Under affinity: the hosts that the plan leaves out of its domains.
        self.too_small: set[str] = set()

    def make_plan(self, offers: Sequence[HostOffer]) -> None:
        """Call once, with the hosts that ``cause`` leaves."""
        self.needs_plan = False
        planner, retry_state = self._planner, self._retry_state
        whole = _rooms(offers, lambda offer: offer.room)
        if self.hard and planner.capacity(whole) < self._request.servers:
            self._paths = set()
            return
        if planner.deepest and retry_state.plans < MAX_PLANS:
            small = set()
            if self._policy == 'affinity':
                servers = self._request.servers
                small = {
                    o.host.uuid for o in offers if self._fits(o) < servers
                }
                offers = [o for o in offers if o.host.uuid not in small]
            choices = map(planner.choose, self._best_first(offers))
            self._paths = next(filter(None, choices), None)
            self.too_small = small if self._paths else set()
        if self._paths:
            self._taken = {
                offer.host.uuid: 0
                for offer in offers
                if offer.host.path in self._paths
            }
        elif any(rule.is_together for rule in self.hard):
            self._paths = set()

    def cause(self, path: model.Path) -> str | None:
        """Why the next server may not go there, if it may not."""
        for rule in self.hard:
            if not self._census.allows(rule, path):
                return rule.text
        if self._paths is None or path in self._paths:
            return None
        texts = '; '.join(rule.text for rule in self.hard)
        return NOT_PLANNED if self._paths else f'{NO_ROOM}: {texts}'

    def may_serve_later(self, path: model.Path) -> bool:
        """Whether a host that ``cause`` rules out can be an alternate."""
        depth = max((rule.depth for rule in self.hard), default=0)
        return bool(self._census.least[path[:depth]])

    def may_replace(self, chosen: model.Path, other: model.Path) -> bool:
        """Several servers may go to their alternates at once.

        No rule is checked then, so each stays in its own domain, where it
        changes no count. A move has no claim at its target until then, so its
        source must be in that domain too.
        """
        group = self._request.server_group
        if self._request.servers == 1 and not group:
            return True
        source = (group and group.leaves) or chosen
        return all(
            source[: r.depth] == chosen[: r.depth] == other[: r.depth]
            for r in self.hard
        )

    def claimed(self, host: model.Host) -> None:
        self._census.add(host.path)
        self._has_claimed = True
        if host.uuid in self._taken:
            self._taken[host.uuid] += 1

    def open_for_alternates(self) -> None:
        """Call once all are claimed. ``may_replace`` takes over."""
        self.is_active = False

    def retry_state(self) -> RetryState | None:
        """After a failure. None unless another plan might succeed."""
        plans, rooms, waits = self._retry_state
        if waits and self._has_claimed and self.is_active:
            return RetryState()
        if not self._taken or not self.is_active:
            return None
        taken = self._taken
        if self._policy == 'affinity' and self._has_claimed:
            # The others were not tried.
            taken = {host: count for host, count in taken.items() if count}
        return RetryState(plans + 1, {**rooms, **taken})

    def _fits(self, offer: HostOffer) -> int:
        proven = self._retry_state.rooms.get(offer.host.uuid, offer.room)
        return min(offer.room, proven)

    def _best_first(self, offers: Sequence[HostOffer]) -> Iterator[plan.Rooms]:
        """Ever more room: only what outranks the rule is given up last."""
        fits, group = self._fits, self._request.server_group

        def fits_alone(offer: HostOffer) -> int:
            return min(fits(offer), not room.members_on(offer.host, group))

        for tier in sorted({offer.tier for offer in offers}, reverse=True):
            good = [offer for offer in offers if offer.tier >= tier]
            if group and group.policy == 'soft-anti-affinity':
                yield _rooms(good, fits_alone)
            yield _rooms(good, fits)


def _rooms(
    offers: Sequence[HostOffer], fits: Callable[[HostOffer], int]
) -> plan.Rooms:
    rooms = collections.Counter[model.Path]()
    for offer in offers:
        rooms[offer.host.path] += fits(offer)
    return rooms
