"""Prefers hosts kept for this project, and avoids those kept for others."""

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.policy import TRAIT_POINTS


class ProjectsRule(rule.Rule):
    """+1 on a host that is kept for it, and -1 on one kept for others."""

    worth = TRAIT_POINTS
    symmetric = True
    facts = rule.Facts.SETTINGS | rule.Facts.PROJECT
    reads = rule.Reads.HOST

    def applies(self) -> bool:
        # This is the policy of the hosts that it will score.
        return bool(self.policy.preferred_projects)

    def score(self, candidate: model.Candidate) -> float:
        if not (projects := candidate.host.projects):
            return 0.0
        return 1.0 if self.request.project_id in projects else -1.0

    def reason(self, candidate: model.Candidate) -> str:
        whose = 'this project' if self.score(candidate) > 0 else 'others'
        return f'kept for {whose}'
