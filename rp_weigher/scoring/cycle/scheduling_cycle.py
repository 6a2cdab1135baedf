"""The cycle: all that happens between a request and its choices.

The scheduler and every tool run this, so they cannot disagree.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
import dataclasses
import functools

from rp_weigher.scoring import allocation_requests
from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.candidates import sieve
from rp_weigher.scoring.candidates.ledger import Ledger
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.cycle import cloud_facts
from rp_weigher.scoring.cycle.rankers import Rankers
from rp_weigher.scoring.cycle.score_cache import ScoreCache
from rp_weigher.scoring.defragment import last_room
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.domains import topology_constraints
from rp_weigher.scoring.fit import room
from rp_weigher.scoring.policy import PACK, Policy
from rp_weigher.scoring.results import decision
from rp_weigher.scoring.results import listeners
from rp_weigher.scoring.results import ranking
from rp_weigher.scoring.results import refusal
from rp_weigher.scoring.rules import tiers

PARTIAL_GROUP = 'it offers only part of a PCIe device group'
NO_ROOM_FOR_ALL = (
    "our rules, whose choices left no room for the request's other servers"
)

# By host: the candidates that Nova's filters have left it.
Offers = Mapping[str, list[AllocationRequest]]


class SchedulingCycle:
    """Serves one request, of one server or of several.

    Hosts are known by their UUIDs in the ledger.
    """

    def __init__(
        self,
        request: model.Request,
        rules: ranking.RuleClasses,
        ledger: Ledger,
        notifier: listeners.Notifier,
        retry_state: topology_constraints.RetryState | None = None,
        cache: ScoreCache | None = None,
    ) -> None:
        """Raises SpecError for a hard rule that cannot be used."""
        self.request = request
        self.ledger = ledger
        self.hard = constraints.hard(request)
        self.scores: dict[str, ranking.Score] = {}
        # By host's name: the hard rule, or other cause, that removed it.
        self.removed: dict[str, str] = {}

        self.domains = topology_constraints.TopologyConstraints(
            request, retry_state or topology_constraints.RetryState()
        )
        # The hosts that the domain rules closed to the server last ranked.
        self.closed: set[str] = set()
        # The hosts among which it keeps off pressure, if it would stop doing
        # so were the calm ones fuller.
        self.judged_for_pressure: list[str] = []

        preferred, problems = constraints.soft(request)
        for problem in problems + self.domains.problems:
            # The scheduler reports those with the flavor's name.
            if problem not in request.specs.unknown_keys:
                notifier.faulted(listeners.Where.SOFT_SPEC, problem)
        alike = sieve.interchangeable(request, self.hard + preferred)
        self._alike = alike if any(len(each) > 1 for each in alike) else []
        self._wants_pcpu = 'PCPU' in request.classes
        self._repeats_a_class = len(request.classes) < sum(
            len(group.resources) for group in request.groups.values()
        )
        self._wants_group = any(
            name.startswith(device_kinds.PCIE_GROUP_PREFIX)
            for name in request.classes
        )
        self._with_numa = request.guest is not None
        self._notifier = notifier
        # By host: candidates that break a hard rule now, but may not later.
        self._withheld: dict[str, list[AllocationRequest]] = {}
        # By host whose score still holds: how many candidates, and the best.
        self._scored: dict[str, tuple[int, AllocationRequest]] = {}
        self._rankers = Rankers(
            request, rules, notifier, self._scored.clear, cache
        )
        self.rules = self._rankers.rules
        self.failed_rules = self._rankers.failed
        self._has_seen_all_hosts = False
        self._changed: set[str] = set()
        self._listed: dict[str, list[model.Candidate]] = {}

    @property
    def has_constraints(self) -> bool:
        """Whether it forbids anything that stock Nova might choose."""
        return bool(self.hard or self.domains.hard) or self._wants_group

    @property
    def is_contested(self) -> bool:
        """Whether requests that come together would want the same place."""
        return room.can_be_refused_late(self.request) or any(
            scarce.may_take(self.request, policy)
            or policy.defragments
            or (
                policy.has_strategy
                and policy.directed(policy.strategy) == PACK
            )
            for policy in self._rankers.by_policy
        )

    def alike(self, host: str) -> Sequence[Sequence[str]]:
        """Sets of request groups that nothing on this host tells apart."""
        if not self._alike:
            return ()
        policy = self.ledger.computes.policy(host)
        if (
            policy.collapse_candidates
            and self._rankers.of(policy).is_symmetric
        ):
            return self._alike
        return ()

    def surveys(self, policies: Iterable[Policy]) -> bool:
        """Whether a host's score can depend on the other hosts."""
        return any(self._rankers.of(policy).surveyors for policy in policies)

    def admit(
        self, host: str, offered: Sequence[AllocationRequest]
    ) -> Sequence[AllocationRequest]:
        """Sieves what Placement offers on a host, and enforces hard rules."""
        if self._wants_pcpu:
            offered = sieve.without_fallback(offered)
        if self._repeats_a_class:
            offered = sieve.with_asked_amounts(offered, self.request.groups)
        if self._alike and (alike := self.alike(host)):
            offered = sieve.distinct(offered, alike)
        for candidate in offered:
            self.ledger.reach(host, candidate['allocations'])
        if self._wants_group and offered:
            offered = sieve.whole_groups(offered, self.ledger.summaries(host))
            if not offered:
                self.removed[self.ledger.computes.name(host)] = PARTIAL_GROUP
        return self._enforce(host, offered) if self.hard else offered

    def readmit(
        self, host: str, held: list[AllocationRequest]
    ) -> list[AllocationRequest]:
        """What is left of a host's candidates after this request's claims."""
        if host not in self._changed:
            return held
        self._changed.remove(host)
        offered = [*held, *self._withheld.pop(host, ())]
        held = list(filter(self.ledger.fits, offered))
        if not held:
            self.removed[self.ledger.computes.name(host)] = refusal.SPENT
        return self._enforce(host, held) if self.hard else held

    def look_at_pressure(self, hosts: Sequence[model.Host]) -> None:
        """Before the first claim, with every host that passes the filters."""
        if self._has_seen_all_hosts:
            return
        self._has_seen_all_hosts = True
        if self.domains.hard:
            hosts = [h for h in hosts if not self.domains.cause(h.path)]
        policy_of = self.ledger.computes.policy
        request = cloud_facts.with_pressure(self.request, hosts, policy_of)
        is_avoided = request.meets_pressure and not request.before_pressure
        calm = is_avoided and last_room.calm_room(request, hosts, policy_of)
        if calm and (need := calm.at_stake):
            request = dataclasses.replace(request, before_pressure=need)
        elif calm:
            self.judged_for_pressure = [host.uuid for host in hosts]
        self._restart_with(request)

    def rank(self, offers: Offers, are_all: bool = True) -> list[float]:
        """Each host's total. Puts its best candidate first in its list."""
        if not self.scores:
            hosts = [self._host(host) for host in offers]
            policy_of = self.ledger.computes.policy
            self._restart_with(
                cloud_facts.added(self.request, hosts, offers, policy_of)
            )
            if are_all:
                self.look_at_pressure(hosts)
        open_offers, self.closed = offers, set()
        if self.domains.is_active:
            self.closed = self._close_domains(offers)
            open_offers = {
                h: offers[h] for h in offers if h not in self.closed
            }

        def totals() -> list[float]:
            self._survey(open_offers)
            return [
                self._total(host, held) if host in open_offers else 0.0
                for host, held in offers.items()
            ]

        return self._rankers.without_failing_rules(totals)

    def path(self, host: str) -> model.Path:
        return self._host(host).path

    def is_spoken_for(self, host: str, is_last_chance: bool) -> bool:
        viewed = self._host(host)
        return room.is_spoken_for(self.request, viewed, is_last_chance)

    def rerank(self, host: str, held: list[AllocationRequest]) -> float:
        """For one host that was ranked, with its candidates listed anew."""
        return self._rankers.without_failing_rules(
            lambda: self._total(host, held)
        )

    def candidates(
        self, host: str, held: Iterable[AllocationRequest]
    ) -> list[model.Candidate]:
        viewed = self._host(host)
        return [allocation_requests.candidate(viewed, each) for each in held]

    def score_each(
        self, host: str, held: list[AllocationRequest]
    ) -> list[ranking.Score]:
        """For one host that was ranked."""
        candidates = self.candidates(host, held)
        ranker = self._rankers.of(self.ledger.computes.policy(host))
        return self._rankers.without_failing_rules(
            lambda: [ranker.best([each]) for each in candidates]
        )

    def estimate(self, host: str, candidate: AllocationRequest) -> float:
        """Its score by the rules that need not see the other hosts."""
        [one] = self.candidates(host, [candidate])
        ranker = self._rankers.of(self.ledger.computes.policy(host))
        return self._rankers.without_failing_rules(
            lambda: ranker.unsurveyed(one)
        )

    def has_rules(self, host: str) -> bool:
        """Whether any rule applies to this request there."""
        return bool(self._rankers.of(self.ledger.computes.policy(host)).terms)

    def put_first(
        self, host: str, held: list[AllocationRequest], number: int
    ) -> None:
        """That candidate is now the host's choice, and gives it its score."""
        held.insert(0, held.pop(number))
        [self.scores[host]] = self.score_each(host, held[:1])
        self._scored.pop(host, None)

    def reload(self, summaries: Summaries) -> None:
        """Takes a newer answer from Placement."""
        self._note_change(self.ledger.load(summaries))

    def claim(self, host: str, claim: AllocationRequest) -> None:
        """Counts it for the servers that follow."""
        claimed = allocation_requests.candidate(self._host(host), claim)
        self._note_change(self.ledger.claim(claim))
        self.domains.claimed(claimed.host)
        try:
            for ranker in self._rankers.by_policy.values():
                for stale in ranker.stale_after(claimed):
                    self._scored.pop(stale, None)
        except ranking.RuleFailed as failure:
            self._rankers.leave_out(failure)

    def release(self, claim: AllocationRequest) -> None:
        """Undoes a claim. The rules start afresh."""
        self._note_change(self.ledger.release(claim))
        self._rankers.restart(self.request)

    def decision(
        self,
        instance: str | None,
        weights: Mapping[str, float | None],
        hosts_ranked: int,
        weighers: Callable[[str], Mapping[str, float]] = lambda host: {},
    ) -> decision.Decision:
        """``weights`` are Nova's, by host, with the winner first."""
        reads_mix = self.request.keeps_room or any(
            policy.defragments for policy in self._rankers.by_policy
        )
        return decision.Decision(
            self._notifier.request_id,
            instance,
            [
                decision.Standing(self.scores[host], weight, weighers(host))
                for host, weight in weights.items()
                if host in self.scores
            ],
            dict(self.removed),
            hosts_ranked,
            self.request.mix if reads_mix else None,
        )

    def _host(self, host: str) -> model.Host:
        return self.ledger.host(host, self._with_numa)

    def _restart_with(self, request: model.Request) -> None:
        if request is not self.request:
            self.request = request
            self._rankers.restart(request)

    def _note_change(self, hosts: set[str]) -> None:
        self._changed |= hosts
        for host in hosts:
            self._scored.pop(host, None)
            self._listed.pop(host, None)

    def _enforce(
        self, host: str, offered: Sequence[AllocationRequest]
    ) -> list[AllocationRequest]:
        kept: list[AllocationRequest] = []
        withheld = self._withheld[host] = []
        broken = set()
        for each in offered:
            candidate = allocation_requests.candidate(self._host(host), each)
            for rule in self.hard:
                if not rule.holds(self.request, candidate):
                    broken.add(rule.clause.text)
                    withheld.append(each)
                    break
            else:
                kept.append(each)
        if broken and not kept:
            self.removed[self._host(host).name] = '; '.join(sorted(broken))
        return kept

    def _survey(self, offers: Offers) -> None:
        policies = set(map(self.ledger.computes.policy, offers))
        if self.surveys(policies):
            hosts = [
                self._list(*offer) for offer in offers.items() if offer[1]
            ]
            for policy in policies:
                for stale in self._rankers.of(policy).survey(hosts):
                    self._scored.pop(stale, None)

    def _list(
        self, host: str, held: list[AllocationRequest]
    ) -> list[model.Candidate]:
        """The same list for as long as the host and its candidates are."""
        listed = self._listed.get(host)
        if listed is None or len(listed) != len(held):
            listed = self._listed[host] = self.candidates(host, held)
        return listed

    def _close_domains(self, offers: Offers) -> set[str]:
        if self.domains.needs_plan:
            hosts = [
                self._list(host, held)
                for host, held in offers.items()
                if held and not self.domains.cause(self.path(host))
            ]
            found = tiers.offers(self.request, hosts, self.ledger.computes)
            self.domains.make_plan(list(found))
        closed, cause_of = set(), functools.cache(self.domains.cause)
        for host in offers:
            viewed = self._host(host)
            cause = cause_of(viewed.path)
            if host in self.domains.too_small:
                cause = cause or topology_constraints.TOO_SMALL
            if cause:
                closed.add(host)
                self.removed[viewed.name] = cause
        return closed

    def _total(self, host: str, held: list[AllocationRequest]) -> float:
        if not held:
            return 0.0
        # Filters only ever remove candidates.
        count, first = self._scored.get(host, (0, None))
        if count == len(held) and first is held[0]:
            return self.scores[host].total
        ledger = self.ledger
        viewed = ledger.host(host, self._with_numa)
        scorer = self._rankers.scorer(ledger.computes.policy(host))
        score = scorer(viewed, held)
        if score.position:
            held.insert(0, held.pop(score.position))
        self.scores[host] = score
        self._scored[host] = len(held), held[0]
        return score.total
