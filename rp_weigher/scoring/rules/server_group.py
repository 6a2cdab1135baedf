"""Keeps what a group of servers asks for above everything that we assume."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.domains import preference
from rp_weigher.scoring.fit import room
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules import tiers

# One more would outweigh a trait.
MAX_STEPS = 2


class _Surveyed(NamedTuple):
    candidates: Sequence[model.Candidate]
    tier: tiers.Tier
    # Negative under anti-affinity.
    members: int
    path: model.Path
    servers: int


class ServerGroupRule(rule.Rule):
    """-1 for each better standing that another host has, down to -2.

    A host's standing is its count of members, then how well its domains
    suit. Under affinity it is then its room for those to come, since packing
    would split the group. It is compared only with the hosts of its tier.
    """

    # Above locality, devices and one of the flavor's own rules together.
    worth = 300.0
    outweighs_room = True
    symmetric = True
    facts = (
        rule.Facts.SETTINGS | rule.Facts.RESOURCES | rule.Facts.GROUP_MEMBERS
    )
    reads = rule.Reads.AMOUNTS

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        group = request.server_group
        sign, weigher = model.group_policy(group.policy if group else '')
        is_on = not weigher or policy.nova_multipliers.get(weigher, 0) > 0
        self._sign = sign * is_on
        self._is_soft = bool(weigher) and is_on
        self._domains = preference.Preference(request, self._sign)
        self._servers_left = request.servers
        # By host.
        self._surveyed: dict[str, _Surveyed] = {}
        self._rooms: dict[str, int] = {}
        self._steps: dict[str, int] = {}

    def applies(self) -> bool:
        return self._is_soft or self._sign > 0 or bool(self._domains)

    def survey(
        self, hosts: Sequence[Sequence[model.Candidate]]
    ) -> Iterable[str]:
        by_tier: dict[tiers.Tier, dict[str, _Surveyed]] = {}
        ranker = tiers.Tiers(self.request, self.policy)
        for candidates in hosts:
            host = candidates[0].host
            seen = self._surveyed.get(host.uuid)
            # A claim on one of Ironic's nodes adds to the others' servers.
            servers = len(host.servers)
            if not (
                seen
                and seen.candidates is candidates
                and seen.servers == servers
            ):
                count = self._sign * self._is_soft * self._members(host)
                seen = _Surveyed(
                    candidates,
                    ranker.of(candidates),
                    count,
                    host.path,
                    servers,
                )
                self._surveyed[host.uuid] = seen
                self._rooms.pop(host.uuid, None)
            by_tier.setdefault(seen.tier, {})[host.uuid] = seen
        before, self._steps = self._steps, {}
        for peers in by_tier.values():
            standings = self._standings(peers)
            best = sorted(set(standings.values()), reverse=True)[:MAX_STEPS]
            steps = {standing: step for step, standing in enumerate(best)}
            for uuid, standing in standings.items():
                self._steps[uuid] = steps.get(standing, MAX_STEPS)
        changed = self._steps.items() - before.items()
        return [*self._rooms, *(uuid for uuid, _ in changed)]

    def stale_after(self, claimed: model.Candidate) -> Iterable[str]:
        self._servers_left -= 1
        self._domains.census.add(claimed.host.path)
        return ()

    def score(self, candidate: model.Candidate) -> float:
        uuid = candidate.host.uuid
        fits = min(self._rooms.get(uuid, 1), self._servers_left)
        if self._steps[uuid] or fits < 2:
            return -self._steps[uuid]
        # The wrong devices would leave no room for the rest of the request.
        others = self._surveyed[uuid].candidates
        return -(room.of_host(self.request, others, fits, candidate) < fits)

    def reason(self, candidate: model.Candidate) -> str:
        host, parts = candidate.host, []
        if self._sign:
            parts.append(f'{self._members(host)} of its server group')
        if self._sign > 0:
            parts.append(
                f'room for at most {room.at_most(self.request, host)}'
            )
        parts.append(self._domains.describe(host.path))
        return ', '.join(filter(None, parts))

    def _standings(
        self, peers: dict[str, _Surveyed]
    ) -> dict[str, tuple[int, ...]]:
        kinds = {(seen.members, seen.path) for seen in peers.values()}
        of_kind = {k: (k[0], *self._domains.of(k[1])) for k in kinds}
        standings = {u: of_kind[s.members, s.path] for u, s in peers.items()}
        if self._sign <= 0:
            return standings
        best, group = max(of_kind.values()), self.request.server_group
        is_hard = bool(group and group.policy == 'affinity')
        enough = room.FOR_AFFINITY if is_hard else room.AMPLE
        limit = max(self.request.servers, enough)
        leaders = [uuid for uuid in peers if standings[uuid] == best]
        for uuid in leaders:
            if uuid not in self._rooms:
                candidates = peers[uuid].candidates
                self._rooms[uuid] = room.of_host(
                    self.request, candidates, limit
                )
        roomy = room.half_of_most(self._rooms[uuid] for uuid in leaders)
        for uuid in leaders:
            fits = self._rooms[uuid]
            later = fits if is_hard else fits >= roomy
            standings[uuid] += min(fits, self._servers_left), later
        return standings

    def _members(self, host: model.Host) -> int:
        return room.members_on(host, self.request.server_group)
