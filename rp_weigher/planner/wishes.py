"""How much of what was asked for a server has where it is, by our rules."""

from collections.abc import Hashable
import itertools

import numpy as np

from rp_weigher.planner.desk import Desk
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.migration.board import Piece
from rp_weigher.sandbox.migration.shapes import Shape
from rp_weigher.scoring import claims
from rp_weigher.scoring import model
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.rules import traits
from rp_weigher.scoring.specs import affinity_grammar

# Of the ways to share out one server's devices, so many are judged.
MAX_MAPPINGS = 200


class Wishes:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._board = desk, desk.board
        self._fleet = desk.bench.fleet
        self._seen: dict[Hashable, tuple[int, list[str], list[str]]] = {}

    def met(self, piece: Piece) -> tuple[int, ...]:
        """The higher is the better."""
        points, broken, _ = self._here(piece)
        group = self._desk.referee.groups.wishes(piece)
        return points, *(int(wish[piece.host]) for wish in group), -len(broken)

    def better_hosts(self, piece: Piece) -> Mask:
        """If it got the best devices that each has."""
        verdict: Ints = np.zeros(len(self._board.hosts), np.int64)
        hoped = [*self._desk.referee.wishes(piece), np.zeros_like(verdict)]
        for wish, now in zip(hoped, self.met(piece), strict=True):
            verdict = np.where(verdict, verdict, np.sign(wish - now))
        is_better: Mask = (verdict > 0) & (
            self._board.shape(piece).sizes.numbers >= 0
        )
        is_better[piece.host] = False
        return is_better

    def could_gain(self, piece: Piece) -> bool:
        return self._has_request(piece) and bool(
            self.better_hosts(piece).any()
        )

    def count_on_avoided_hosts(self) -> int:
        pieces = filter(self._has_request, self._board.pieces)
        return sum(bool(self._here(piece)[2]) for piece in pieces)

    def complaint(self, piece: Piece) -> str:
        """What a move would mend."""
        points, broken, avoided = self._here(piece)
        if avoided:
            return f'leaves {", ".join(avoided)}'
        is_open = self.better_hosts(piece)
        top, *of_group = self._desk.referee.wishes(piece)
        if top[is_open].max(initial=points) > points:
            return 'gains a preferred trait, or hosts kept for its project'
        if any((wish[is_open] > wish[piece.host]).any() for wish in of_group):
            group = self._desk.bench.cloud.server_groups[
                piece.server.group or ''
            ]
            return f'restores what {group.policy} group {group.name} prefers'
        return f'restores {"; ".join(broken)}'

    def _has_request(self, piece: Piece) -> bool:
        return isinstance(self._board.shapes.of(piece.server), Shape)

    def _here(self, piece: Piece) -> tuple[int, list[str], list[str]]:
        """Its points, the rules that it breaks, and its avoided traits."""
        shape, claim = self._board.shape(piece), piece.seated.claim
        key = shape, piece.host, frozenset(claim['allocations'])
        if key not in self._seen:
            request = shape.demand.request
            policy = self._fleet.ledger.computes.policy(piece.seated.node.uuid)
            rules = _judgeable(request)
            options = self._candidates(piece, bool(rules))
            points = round(shape.points_of(options))
            broken = [
                [
                    rule.clause.text
                    for rule in rules
                    if not rule.holds(request, one)
                ]
                for one in options
            ]
            avoided = traits.TraitsRule(request, policy).avoided(options[0])
            self._seen[key] = points, min(broken, key=len), avoided
        return self._seen[key]

    def _candidates(
        self, piece: Piece, needs_pools: bool
    ) -> list[model.Candidate]:
        """Placement does not keep which group each provider serves."""
        layout = self._board.bins.layouts[piece.host]
        demand, host = self._board.shape(piece).demand, layout.host
        if needs_pools:
            # Nova lists no pool for a device that is in use.
            self._fleet.lift(piece.seated)
            host = self._fleet.ledger.host(
                host.uuid, bool(demand.request.guest)
            )
            self._fleet.put_back(piece.seated)
        held = piece.seated.claim['allocations']
        own = [p for p in layout.providers if p.uuid in held]
        offered = demand.candidates(layout.providers[0], own)
        same = [
            c
            for c in itertools.islice(offered, MAX_MAPPINGS)
            if c['allocations'] == held
        ]
        # Its flavor's traits may have left the host since.
        unknown = {suffix: [host.uuid] for suffix in demand.request.groups}
        guess = {'allocations': held, 'mappings': unknown}
        return [claims.candidate(host, claim) for claim in same or [guess]]


def _judgeable(request: model.Request) -> list[constraints.Constraint]:
    """The rules that allocations alone decide. The rest need a prediction."""
    return [
        rule
        for rule in constraints.soft(request)[0]
        if rule.clause.kind != affinity_grammar.GUEST_NODE
        and not request.has_untracked_pci
    ]
