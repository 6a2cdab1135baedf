"""The weigher that Nova loads."""

from collections.abc import Callable, Sequence
from typing import Any

import nova.conf
from nova.scheduler import weights

from rp_weigher.conf import plugins
from rp_weigher.nova_plugin import policy_source
from rp_weigher.nova_plugin import wrappers
from rp_weigher.nova_plugin.compat import compatibility
from rp_weigher.nova_plugin.compat.optimizations import switch
from rp_weigher.nova_plugin.groups.member_cache import MemberCache
from rp_weigher.nova_plugin.groups.member_records import MemberRecords
from rp_weigher.nova_plugin.hosts import weight_cache
from rp_weigher.nova_plugin.hosts.summary_cache import SummaryCache
from rp_weigher.nova_plugin.hosts.verdict_cache import VerdictCache
from rp_weigher.nova_plugin.request import moves
from rp_weigher.nova_plugin.request.session import SESSION
from rp_weigher.nova_plugin.request.session import Session
from rp_weigher.nova_plugin.request.session import WorkerCaches
from rp_weigher.records import decision_log
from rp_weigher.records import metrics
from rp_weigher.records.metrics_file import MetricsFile
from rp_weigher.scoring.cycle.score_cache import ScoreCache
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.results import listeners


class ResourceProviderWeigher(weights.BaseHostWeigher):  # type: ignore[misc]
    """A host weighs what its best allocation candidate scores."""

    # With these, Nova's normalisation is the identity, so the scale is fixed.
    minval = 0.0
    maxval = 1.0

    def __init__(self) -> None:
        super().__init__()
        self._start()

    def __getstate__(self) -> dict[str, bool]:
        """A worker that is spawned, not forked, gets the weigher pickled."""
        return {'_is_started': False}

    def __setstate__(self, state: dict[str, bool]) -> None:
        # The worker may not have read nova.conf yet, so the rest has to wait.
        self._is_started = state['_is_started']
        wrappers.install()

    def _start(self) -> None:
        self.rules = plugins.rules()
        self.policies = policy_source.PolicySource(nova.conf.CONF, self.rules)
        self._profile = self.policies.current().profile
        self.learner = mix_learner.Learner(self._profile)
        # Besides the log and the metrics.
        self.listeners: list[listeners.Listener] = []
        self._warned = decision_log.Warned()
        # A scheduler that runs away from the cloud has no cell databases.
        self.open_records: Callable[[Any, Any], MemberRecords] = MemberRecords
        wrappers.install()
        compatibility.log_problems()
        self.metrics = MetricsFile()
        self.metrics.directory = self.policies.current().metrics_directory
        # The zeros, and a warning of a bad directory, before any request.
        self.metrics.write()
        self.caches = WorkerCaches(
            switch.passes(
                'remembering weights', weight_cache.differences_from_nova
            ),
            MemberCache(),
            SummaryCache(),
            VerdictCache(),
            ScoreCache(),
        )
        self._is_started = True

    def start_session(
        self, scheduler: Any, context: Any, uuids: Sequence[str], spec: Any
    ) -> Session:
        if not self._is_started:
            self._start()
        policy = self.policies.beside(scheduler.host_manager)
        if policy.profile and policy.profile != self._profile:
            self.learner = mix_learner.Learner(policy.profile)
        self._profile = policy.profile
        hearing = list(self.listeners)
        self.metrics.directory = policy.metrics_directory
        if policy.metrics_directory:
            hearing.append(metrics.RequestCounter(self.metrics.add))
        # The log is last, to hear of the others' faults.
        hearing.append(
            decision_log.DecisionLogger(
                policy.decision_records,
                self._warned,
                lambda: moves.describe(spec, context),
            )
        )
        notifier = listeners.Notifier(
            getattr(context, 'request_id', None), hearing
        )
        return Session(
            self,
            scheduler,
            context,
            uuids,
            policy,
            self.rules,
            self.learner,
            notifier,
            self.caches,
            self.open_records,
        )

    def weigh_objects(
        self, weighed_obj_list: Sequence[Any], weight_properties: Any
    ) -> list[float]:
        """Unlike the base class's, this does not clamp to ``maxval``."""
        session = SESSION.get()
        # If weight_classes lists us twice, only the first one counts.
        if session and session.attempt and session.weigher is self:
            return session.attempt.rank([w.obj for w in weighed_obj_list])
        return [0.0] * len(weighed_obj_list)

    def _weigh_object(self, host_state: Any, weight_properties: Any) -> float:
        weighed = weights.WeighedHost(host_state, 0.0)
        return self.weigh_objects([weighed], weight_properties)[0]
