"""Publishes each host's expected load, as one trait."""

import collections
from collections.abc import Mapping
import math
from typing import NamedTuple

from oslo_log import log as logging

from rp_weigher.clients import placement
from rp_weigher.pressure import scopes
from rp_weigher.pressure import source
from rp_weigher.pressure import writer
from rp_weigher.scoring import cpu_load

LOG = logging.getLogger(__name__)

# A trait stays until the load is this many points outside its tenth.
MARGIN = 2
# The host's own work counts as so many vCPUs, which never leave.
OWN_VCPUS = 8


class _Sample(NamedTuple):
    since: float
    until: float
    percent: float
    vcpus: int


class History:
    """One host's load over the last ``window`` seconds."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._samples = collections.deque[_Sample]()

    def add(
        self, now: float, seconds: float, percent: float, vcpus: int
    ) -> float:
        """Takes the mean of the last ``seconds``; returns what to expect.

        That is the window's mean, scaled from the vCPUs that the host had
        then to those that it has now.
        """
        samples, start = self._samples, now - self._window
        samples.append(_Sample(now - seconds, now, percent, vcpus))
        while samples[0].until <= start:
            samples.popleft()
        busy = allocated = 0.0
        for each in samples:
            weight = each.until - max(each.since, start)
            busy += weight * each.percent
            allocated += weight * (each.vcpus + OWN_VCPUS)
        return busy / allocated * (vcpus + OWN_VCPUS)


def choose_trait(percent: float, present: frozenset[str]) -> str:
    for trait in sorted(present):
        least = cpu_load.PERCENTS[trait]
        if least - MARGIN <= percent < least + 10 + MARGIN:
            return trait
    return cpu_load.trait_for(percent / 100)


def of_shared_cpus(
    values: Mapping[str, float], has_dedicated: bool
) -> float | None:
    """Of a host's measures, the one that leaves out its dedicated CPUs."""
    shared = values.get(source.SHARED_LOAD)
    return shared if has_dedicated else values.get(source.LOAD, shared)


class Times(NamedTuple):
    """In seconds."""

    interval: float
    window: float
    stale_after: float
    # For a trait that is found in Placement with no measurement behind it.
    unmeasured_after: float


class Publisher:
    def __init__(
        self,
        meter: source.Source,
        scope: scopes.Scope,
        trait_writer: writer.Writer,
        times: Times,
    ) -> None:
        self._source = meter
        self._scope = scope
        self._writer = trait_writer
        self._times = times
        self._histories: dict[placement.ProviderRecord, History] = {}
        self._expires: dict[placement.ProviderRecord, float] = {}
        self._due = -math.inf
        # Those of its last run, which last until the next.
        self.warnings: list[str] = []
        self.errors: list[str] = []

    def run_if_due(self, now: float) -> None:
        if now < self._due:
            return
        times = self._times
        self._due = now + times.interval
        # So a restart, or --once, does not judge a host by one minute.
        is_mean = self._source.has_history and not self._histories
        readings = source.guarded(
            lambda: self._source.read_load(times.window if is_mean else None)
        )
        self.warnings, self.errors = readings.warnings, readings.errors
        survey = self._scope.survey(readings, now, cpu_load.TRAITS)
        seconds = times.window if is_mean else times.interval
        expected = self._expect(survey, now, seconds)
        changes = []
        for provider in {*expected, *survey.holders}:
            present = survey.holders.get(provider, frozenset())
            if (percent := expected.get(provider)) is not None:
                wanted = frozenset({choose_trait(percent, present)})
                reason = f'load {percent:.1f}%'
                LOG.debug('%r: %s', provider.name, reason)
            else:
                expires = self._expires.setdefault(
                    provider, now + times.unmeasured_after
                )
                wanted = present if now < expires else frozenset()
                reason = 'no metrics'
            if wanted != present:
                changes.append(
                    writer.TraitChange(
                        provider, wanted - present, present - wanted, reason
                    )
                )
        outcome = self._writer.apply(
            sorted(changes, key=lambda change: change.provider.name)
        )
        if outcome.provider_vanished:
            self._scope.forget_providers()
        self.errors += outcome.errors
        for provider in self._expires.keys() - expected.keys():
            if now >= self._expires[provider]:
                del self._expires[provider]
                self._histories.pop(provider, None)

    def _expect(
        self, survey: scopes.Survey, now: float, seconds: float
    ) -> dict[placement.ProviderRecord, float]:
        measured = [p for p, values in survey.values.items() if values]
        expected, mixed = {}, []
        for provider, used in self._scope.find_usages(measured).items():
            if 'VCPU' not in used:
                continue
            percent = of_shared_cpus(survey.values[provider], 'PCPU' in used)
            if percent is None:
                mixed.append(provider.name)
                continue
            history = self._histories.setdefault(
                provider, History(self._times.window)
            )
            expected[provider] = history.add(
                now, seconds, percent, used['VCPU']
            )
            self._expires[provider] = now + self._times.stale_after
        if mixed:
            self.warnings.append(
                f'no load for {scopes.list_names(mixed)}, whose dedicated '
                f'CPUs must not count: set [compute] cpu_shared_set as in '
                f'nova.conf'
            )
        return expected
