"""Stands in for the mix of requests that a running scheduler has learnt."""

from typing import Any

from rp_weigher.sandbox import demand
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.scoring import mixes
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.results.decision import Decision


class LearntMix:
    """Gives the scheduler the recorded mix, or else an estimate of one."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        recorded: mixes.Mix | None,
    ) -> None:
        self._scheduler, self._is_recorded = scheduler, recorded is not None
        self._estimate = None if recorded else demand.learner(scheduler)
        if scheduler.weigher and (recorded or self._estimate):
            learner = self._estimate or mix_learner.Learner(recorded)
            # A scheduler records its mix only where it goes by one.
            learner.has_seen_devices |= self._is_recorded
            scheduler.weigher.learner = learner

    def could_change(self, made: Decision, spec: Any, uuid: str) -> bool:
        """Whether the real mix might choose another host."""
        scheduler, weigher = self._scheduler, self._scheduler.weigher
        host, cloud = made.winner.score.candidate.host, scheduler.cloud
        if self._is_recorded or not weigher:
            return False
        if made.mix and self._estimate:
            # As a worker that had seen half of the requests.
            weigher.learner = demand.learner(scheduler, 2) or self._estimate
            scheduler.placement.load(cloud)
            other = scheduler.select(spec.obj_clone(), [uuid])
            return not other or other[0][0].compute_node_uuid != host.uuid
        policy = weigher.policies.current()
        only_counts_servers = cloud.is_snapshot and not any(
            server.host for server in cloud.servers.values()
        )
        terms = made.winner.score.terms
        return any(term.rule.policy.defragments for term in terms) or bool(
            only_counts_servers
            and demand.may_matter(cloud)
            and scarce.stock(host, policy)
        )

    def note(self, made: Decision, could_change: bool) -> str | None:
        if self._is_recorded or not (made.mix or could_change):
            return None
        past = 'just started'
        if self._estimate:
            past = "been asked for the cloud's servers"
        return (
            f'No API shows the mix that the scheduler has learned, so this is '
            f'the choice of one that has {past}. Give --mix and --records for '
            f'that of a running one.'
        )
