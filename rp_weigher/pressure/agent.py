"""One cycle: measure, decide, and bring Placement into line."""

from collections.abc import Callable, Mapping
import dataclasses
import time

from oslo_log import log as logging

from rp_weigher.clients import placement
from rp_weigher.pressure import load
from rp_weigher.pressure import scopes
from rp_weigher.pressure import source
from rp_weigher.pressure import thresholds
from rp_weigher.pressure import writer
from rp_weigher.scoring.policy import MEASURED_TRAITS

LOG = logging.getLogger(__name__)

_Latches = dict[str, thresholds.Latch]


@dataclasses.dataclass
class RoundReport:
    warnings: list[str]
    errors: list[str]
    # How many traits will change if the values stay as they are.
    waiting: int


class Agent:
    def __init__(
        self,
        meter: source.Source,
        scope: scopes.Scope,
        trait_writer: writer.Writer,
        policy: thresholds.ThresholdPolicy,
        publisher: load.Publisher | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._source = meter
        self._scope = scope
        self._writer = trait_writer
        self._policy = policy
        self._publisher = publisher
        self._clock = clock
        self._latches: dict[placement.ProviderRecord, _Latches] = {}

    def run_cycle(self) -> RoundReport:
        """Raise an ``Error`` if Placement or the provider is not there."""
        readings = source.guarded(self._source.read)
        now = self._clock()
        survey = self._scope.survey(readings, now, source.TRAITS)
        self._writer.create_traits()

        providers = {*survey.values, *survey.holders, *self._latches}
        changes = []
        for provider in sorted(providers, key=lambda p: p.name):
            change = self._decide(
                provider,
                survey.values.get(provider, {}),
                survey.holders.get(provider, frozenset()),
                now,
            )
            if change:
                changes.append(change)
        outcome = self._writer.apply(changes)
        if outcome.provider_vanished:
            self._scope.forget_providers()
        self._drop_idle_latches({c.provider for c in changes} - outcome.done)
        warnings = readings.warnings + survey.warnings
        errors = readings.errors + outcome.errors
        if self._publisher:
            self._publisher.run_if_due(now)
            warnings += self._publisher.warnings
            errors += [e for e in self._publisher.errors if e not in errors]
        return RoundReport(warnings, errors, self._count_waiting())

    def withdraw(self) -> list[str]:
        """Clear the traits of this agent's providers, and return errors."""
        holders = self._scope.find_holders(MEASURED_TRAITS)
        return self._writer.clear(holders, 'the agent is stopping').errors

    def _decide(
        self,
        provider: placement.ProviderRecord,
        values: Mapping[str, float],
        present: frozenset[str],
        now: float,
    ) -> writer.TraitChange | None:
        latches = self._latches.setdefault(provider, {})
        for trait in source.TRAITS:
            if trait not in latches:
                latches[trait] = thresholds.Latch(
                    self._policy, trait in present, now
                )
            latches[trait].update(self._policy.classify(trait, values), now)
        measured = (
            ', '.join(f'{name} {value:.1f}%' for name, value in values.items())
            or 'no metrics'
        )
        LOG.debug('%r: %s', provider.name, measured)
        wanted = frozenset(t for t, latch in latches.items() if latch.raised)
        if wanted == present:
            return None
        return writer.TraitChange(
            provider, wanted - present, present - wanted, measured
        )

    def _drop_idle_latches(
        self, unwritten: set[placement.ProviderRecord]
    ) -> None:
        """Forget what has neither values nor a trait, such as old hosts."""
        for provider in self._latches.keys() - unwritten:
            self._latches[provider] = {
                trait: latch
                for trait, latch in self._latches[provider].items()
                if latch.raised or latch.level is not thresholds.Level.MISSING
            }
            if not self._latches[provider]:
                del self._latches[provider]

    def _count_waiting(self) -> int:
        return sum(
            latch.changing_since is not None
            or latch.level is thresholds.Level.MISSING
            for latches in self._latches.values()
            for latch in latches.values()
        )
