"""Tells the listeners where and why a request was refused."""

from collections.abc import Mapping, Sequence

from rp_weigher import exceptions
from rp_weigher.nova_plugin.hosts import funnel
from rp_weigher.nova_plugin.hosts.lookups import Lookups
from rp_weigher.scoring.results import listeners
from rp_weigher.scoring.results import refusal
from rp_weigher.scoring.results.refusal import Cause
from rp_weigher.scoring.results.refusal import Stage


class RefusalReport:
    """The session notes here how far the request has come."""

    def __init__(
        self,
        notifier: listeners.Notifier,
        uuids: Sequence[str],
        lookups: Lookups,
    ) -> None:
        self._notifier = notifier
        self._uuids = uuids
        self._lookups = lookups
        self.placement_answered = True
        # That of the attempt which explains a refusal.
        self.funnel: funnel.Funnel | None = None

    def send(
        self,
        error: Exception,
        fault: Exception | None,
        hard_specs: Mapping[str, str],
        removed: Mapping[str, str],
    ) -> None:
        """``removed`` says, by host, why our rules left it out."""
        fates, placed = {}, 0
        if self.funnel and not fault:
            fates, placed = self.funnel.fates(), self.funnel.server
        self._notifier.refused(
            refusal.Refusal(
                self._notifier.request_id,
                dict(removed),
                dict(hard_specs),
                list(self._uuids),
                placed,
                funnel.stages(fates.values()) or [self._stop(error, fault)],
                fates,
            )
        )

    def _stop(self, error: Exception, fault: Exception | None) -> Stage:
        """What ended a request that lost no host to any stage."""
        if isinstance(fault, exceptions.SpecError):
            return Stage(Cause.INVALID_RULE, str(fault))
        if fault:
            return Stage(Cause.FAULT)
        if self.funnel:
            return Stage(Cause.LOADING)
        if self._lookups.queries:
            why = '' if self.placement_answered else refusal.NO_ANSWER
            return Stage(Cause.PLACEMENT, why)
        reason = getattr(error, 'kwargs', {}).get('reason')
        return Stage(Cause.REQUEST_FILTER, str(reason or error))
