"""What outranks a group's wishes: failed builds, traits and projects."""

from collections.abc import Iterable, Iterator, Sequence
import functools

from rp_weigher.scoring import model
from rp_weigher.scoring.candidates.ledger import Computes
from rp_weigher.scoring.domains import topology_constraints
from rp_weigher.scoring.fit import room
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rules import projects
from rp_weigher.scoring.rules import traits

# The higher is the better.
Tier = tuple[int, float]


class Tiers:
    def __init__(self, request: model.Request, policy: Policy) -> None:
        self._minds_failures = bool(
            policy.nova_multipliers.get('build_failure')
        )
        rules = {
            'traits': traits.TraitsRule(request, policy),
            'projects': projects.ProjectsRule(request, policy),
        }
        self._rules = [
            (rule, rule.worth * policy.rule_multipliers.get(name, 1.0))
            for name, rule in rules.items()
        ]

    def of(self, candidates: Sequence[model.Candidate]) -> Tier:
        """``candidates`` are those of one host."""
        points = max(
            sum([factor * rule.score(each) for rule, factor in self._rules])
            for each in candidates
        )
        return -candidates[0].host.failed_builds * self._minds_failures, points


def offers(
    request: model.Request,
    hosts: Iterable[Sequence[model.Candidate]],
    computes: Computes,
) -> Iterator[topology_constraints.HostOffer]:
    """What each host, given by its candidates, offers to a domain plan."""
    rankers = functools.cache(functools.partial(Tiers, request))
    for candidates in hosts:
        host = candidates[0].host
        tier = rankers(computes.policy(host.uuid)).of(candidates)
        fits = computes.most_servers(host.uuid, room.for_a_plan(request, host))
        yield topology_constraints.HostOffer(host, tier, fits)
