"""One cycle: measure, decide, and bring Placement into line."""

from collections.abc import Callable, Mapping
import dataclasses
import time

from oslo_log import log as logging

from rp_weigher.clients import placement
from rp_weigher.pressure import scopes
from rp_weigher.pressure import source
from rp_weigher.pressure import thresholds
from rp_weigher.pressure import writer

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
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._source = meter
        self._scope = scope
        self._writer = trait_writer
        self._policy = policy
        self._clock = clock
        self._latches: dict[placement.ProviderRecord, _Latches] = {}

    def run_cycle(self) -> RoundReport:
        """Raise an ``Error`` if Placement or the provider is not there."""
        readings = self._read()
        now = self._clock()
        survey = self._scope.survey(readings, now)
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
        return RoundReport(
            readings.warnings + survey.warnings,
            readings.errors + outcome.errors,
            self._count_waiting(),
        )

    def withdraw(self) -> list[str]:
        """Clear the traits of this agent's providers, and return errors."""
        holders = self._scope.find_holders()
        return self._writer.clear(holders, 'the agent is stopping').errors

    def _read(self) -> source.Readings:
        try:
            return self._source.read()
        except Exception as error:
            # A broken plugin is a lack of metrics, which must still expire.
            LOG.debug('The source failed', exc_info=True)
            return source.Readings(errors=[f'the source failed: {error!r}'])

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
