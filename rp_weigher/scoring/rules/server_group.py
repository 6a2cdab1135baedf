"""Keeps a server group's soft policy above everything that we assume."""

from collections.abc import Hashable, Iterable, Sequence

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules import traits

# By policy: the weigher of Nova's that serves it, and whether more is better.
POLICIES = {
    'soft-affinity': ('soft_affinity', True),
    'soft-anti-affinity': ('soft_anti_affinity', False),
}
# One more would outweigh a trait.
MAX_STEPS = 2


class ServerGroupRule(rule.Rule):
    """-1 for each better count of members that another host has.

    A host is compared only with those that are level with it on traits and
    failed builds, since those come first.
    """

    # Above locality, devices and one of the flavor's own rules together.
    worth = 300.0
    symmetric = True
    reads = rule.Reads.HOST

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        group = request.server_group
        self._weigher, self._wants_more = POLICIES.get(
            group.policy if group else '', ('', False)
        )
        self._steps: dict[str, int] = {}

    def applies(self) -> bool:
        return self.policy.nova_multipliers.get(self._weigher, 0) > 0

    def survey(self, hosts: Sequence[Sequence[model.Candidate]]) -> None:
        by_traits = traits.TraitsRule(self.request, self.policy)
        minds_failures = self.policy.nova_multipliers.get('build_failure')
        levels: dict[Hashable, dict[str, int]] = {}
        for candidates in hosts:
            host = candidates[0].host
            level = (
                max(map(by_traits.score, candidates)),
                minds_failures and host.failed_builds,
            )
            levels.setdefault(level, {})[host.uuid] = self._members(host)
        for members in levels.values():
            counts = sorted(set(members.values()), reverse=self._wants_more)
            for uuid, count in members.items():
                self._steps[uuid] = min(counts.index(count), MAX_STEPS)

    def stale_after(self, claimed: model.Candidate) -> Iterable[str]:
        return self._steps

    def score(self, candidate: model.Candidate) -> float:
        return -self._steps[candidate.host.uuid]

    def reason(self, candidate: model.Candidate) -> str:
        return f'{self._members(candidate.host)} of its server group'

    def _members(self, host: model.Host) -> int:
        return host.derived(_count, self.request.server_group)


def _count(host: model.Host, group: model.ServerGroup | None) -> int:
    return len(group.members.intersection(host.servers)) if group else 0
