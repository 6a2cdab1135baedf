"""How much of what was asked for a server has where it is, by our rules."""

from collections.abc import Collection, Hashable, Iterable
import itertools

import numpy as np

from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.migration import destinations
from rp_weigher.sandbox.migration.movables import MovableServer
from rp_weigher.scoring import allocation_requests
from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.rules import traits
from rp_weigher.scoring.specs import affinity_grammar

# Of the ways to share out one server's devices, so many are judged.
MAX_MAPPINGS = 200
# For one server: on so many hosts, Nova's choice of devices is looked at.
MAX_TRIES = 20


class SoftConstraints:
    def __init__(
        self, context: PlanContext, minds_pressure: bool = True
    ) -> None:
        """Without the second, pressure is no reason to leave a host."""
        self._minds_pressure = minds_pressure
        self._context, self._cluster = context, context.cluster
        self._fleet = context.bench.fleet
        self._seen: dict[Hashable, tuple[int, list[str], list[str]]] = {}

    def met(self, movable: MovableServer) -> tuple[int, ...]:
        """The higher is the better."""
        points, broken, _ = self._here(movable)
        groups = self._context.checks.groups
        group = groups.soft_rules(movable)
        return (
            int(groups.hard_rules(movable)[movable.host]),
            points,
            *(int(wish[movable.host]) for wish in group),
            -len(broken),
        )

    def move(
        self,
        movable: MovableServer,
        hosts: Iterable[int],
        why: str,
        must_gain: bool = False,
    ) -> bool:
        """To the first of these on which it then has no less."""
        mark, before, tries = len(self._cluster.moves), self.met(movable), 0
        for host in hosts:
            if self._context.mover.move_to_first(movable, [host], why):
                now = self.met(movable)
                if now > before or (now == before and not must_gain):
                    return True
                self._cluster.undo(mark)
                if (tries := tries + 1) == MAX_TRIES:
                    break
        return False

    def better_hosts(self, movable: MovableServer) -> Mask:
        """If it got the best devices that each has."""
        hoped = [
            self._context.checks.groups.hard_rules(movable),
            *self._context.checks.soft_rules(movable),
            np.zeros_like(self._cluster.hosts),
        ]
        verdict = destinations.compare(hoped, self.met(movable))
        is_better: Mask = (verdict > 0) & (movable.shape.sizes.numbers >= 0)
        is_better[movable.host] = False
        return is_better

    def could_gain(self, movable: MovableServer) -> bool:
        return not movable.refusal and bool(self.better_hosts(movable).any())

    def count_on_avoided_hosts(self) -> int:
        movables = (p for p in self._cluster.movables if not p.refusal)
        return sum(bool(self._here(movable)[2]) for movable in movables)

    def minds(self, movable: MovableServer, kinds: Collection[str]) -> bool:
        """Whether it avoids one of these traits of its host."""
        return not set(self._here(movable)[2]).isdisjoint(
            f'avoided {trait}' for trait in kinds
        )

    def count_breaking_hard_rules(self) -> int:
        """Nova would not now put such a member of a group where it is."""
        groups = self._context.checks.groups
        return sum(
            groups.hard_rules(movable)[movable.host] < 0
            for members in self._cluster.members.values()
            for movable in members
            if len(members) > 1 and not movable.refusal
        )

    def complaint(self, movable: MovableServer) -> str:
        """What a move would mend."""
        points, broken, avoided = self._here(movable)
        is_open, group = self.better_hosts(movable), movable.group
        hard = self._context.checks.groups.hard_rules(movable)
        if group and (hard[is_open] > hard[movable.host]).any():
            return f'restores what {group.policy} group {group.name} requires'
        if avoided:
            return f'leaves {", ".join(avoided)}'
        top, *of_group = self._context.checks.soft_rules(movable)
        if top[is_open].max(initial=points) > points:
            return 'gains a preferred trait, or hosts kept for its project'
        if group and any(
            (wish[is_open] > wish[movable.host]).any() for wish in of_group
        ):
            return f'restores what {group.policy} group {group.name} prefers'
        return f'restores {"; ".join(broken)}'

    def _here(
        self, movable: MovableServer
    ) -> tuple[int, list[str], list[str]]:
        """Its points, the rules that it breaks, and its avoided traits."""
        shape, claim = movable.shape, movable.seated.claim
        key = shape, movable.host, frozenset(claim['allocations'])
        if key not in self._seen:
            request = shape.prepared.request
            policy = self._fleet.policy(movable.seated.node.uuid)
            rules = _judgeable(request)
            options = self._candidates(movable, bool(rules))
            points = round(shape.points_of(options))
            broken = [
                [r.clause.text for r in rules if not r.holds(request, one)]
                for one in options
            ]
            avoided = traits.TraitsRule(request, policy).avoided(options[0])
            self._seen[key] = points, min(broken, key=len), avoided
        return self._seen[key]

    def _candidates(
        self, movable: MovableServer, needs_pools: bool
    ) -> list[model.Candidate]:
        """Placement does not keep which group each provider serves."""
        layout = self._cluster.bins.layouts[movable.host]
        prepared, host = movable.shape.prepared, layout.host
        if needs_pools:
            # Nova lists no pool for a device that is in use.
            mark = self._fleet.mark()
            self._fleet.remove(movable.seated)
            host = movable.seated.node.host(bool(prepared.request.guest))
            self._fleet.rollback(mark)
        pressure = self._cluster.loads.pressure[movable.host]
        if pressure and not self._minds_pressure:
            others = [
                t for t in host.traits if names.canonical(t) not in pressure
            ]
            host = host._replace(traits=others, memo={})
        held = movable.seated.claim['allocations']
        own = [p for p in layout.providers if p.uuid in held]
        offered = prepared.candidates(layout.providers[0], own)
        some = itertools.islice(offered, MAX_MAPPINGS)
        same = [claim for claim in some if claim['allocations'] == held]
        # Its flavor's traits may have left the host since.
        unknown = {suffix: [host.uuid] for suffix in prepared.request.groups}
        guess = {'allocations': held, 'mappings': unknown}
        return [
            allocation_requests.candidate(host, claim)
            for claim in same or [guess]
        ]


def _judgeable(request: model.Request) -> list[constraints.Constraint]:
    """The rules that allocations alone decide. The rest need a prediction."""
    return [
        rule
        for rule in constraints.soft(request)[0]
        if rule.clause.kind != affinity_grammar.GUEST_NODE
        and not request.has_untracked_pci
    ]
