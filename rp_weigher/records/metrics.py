"""What the scheduler counts. No label holds a host, project or server."""

from collections.abc import Callable
import math
from typing import NamedTuple

from rp_weigher.scoring.results import decision
from rp_weigher.scoring.results import listeners
from rp_weigher.scoring.results.refusal import Cause
from rp_weigher.scoring.results.refusal import Refusal


class Family(NamedTuple):
    kind: str
    help: str


PLACEMENTS = 'rp_weigher_placements'
REFUSALS = 'rp_weigher_refusals'
DISAGREEMENTS = 'rp_weigher_disagreements'
FAILED_CLAIMS = 'rp_weigher_failed_claims'
ERRORS = 'rp_weigher_errors'
SECONDS = 'rp_weigher_request_seconds'

FAMILIES = {
    PLACEMENTS: Family(
        'counter', 'Servers given a host, by the rule or weigher that decided.'
    ),
    REFUSALS: Family(
        'counter', 'Requests refused, by the stage that removed the last host.'
    ),
    DISAGREEMENTS: Family(
        'counter', "Servers for which our host is not Nova's own choice."
    ),
    FAILED_CLAIMS: Family('counter', 'Claims that Placement refused.'),
    ERRORS: Family('counter', 'Faults, by the part that was at fault.'),
    SECONDS: Family('histogram', 'Time in the scheduler, by stage.'),
}
TOTAL = 'total'
# The last that is finite is Nova's default rpc_response_timeout.
BUCKETS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, math.inf)

_BOUNDS = [(b, str(b).replace('inf', '+Inf')) for b in BUCKETS]
_LABELS = {
    decision.ONLY_HOST: 'only_host',
    decision.TIE: 'tie',
    decision.CHANCE: 'subset_or_failed_claim',
}

# By a sample's name, then the name and value of each label in their order.
Counts = dict[tuple[str, ...], float]


def zeros() -> Counts:
    """Prometheus sees no increase in a series that starts at 1."""
    samples: list[tuple[str, ...]] = [
        (f'{DISAGREEMENTS}_total',),
        (f'{FAILED_CLAIMS}_total',),
        *((f'{PLACEMENTS}_total', 'decided_by', v) for v in _LABELS.values()),
        *((f'{REFUSALS}_total', 'cause', cause.value) for cause in Cause),
        *((f'{ERRORS}_total', 'where', w.value) for w in listeners.Where),
    ]
    return dict.fromkeys(samples, 0.0)


def add(totals: Counts, more: Counts) -> None:
    for sample, value in more.items():
        totals[sample] = totals.get(sample, 0.0) + value


def observed(stage: str, seconds: float) -> Counts:
    label = 'stage', stage
    counts: Counts = {
        (f'{SECONDS}_bucket', 'le', text, *label): float(seconds <= bound)
        for bound, text in _BOUNDS
    }
    counts[(f'{SECONDS}_count', *label)] = 1.0
    counts[(f'{SECONDS}_sum', *label)] = seconds
    return counts


class RequestCounter(listeners.Listener):
    """Counts one request, and hands the counts on at its end."""

    def __init__(self, hand_on: Callable[[Counts], None]) -> None:
        self._hand_on = hand_on
        self._counts: Counts = {}

    def hosts_wanted(self) -> int:
        return 2

    def decided(self, made: decision.Decision) -> None:
        by = made.decided_by()
        self._count(PLACEMENTS, 'decided_by', _LABELS.get(by, by))
        if made.disagrees:
            self._count(DISAGREEMENTS)

    def refused(self, refusal: Refusal) -> None:
        self._count(REFUSALS, 'cause', refusal.stages[-1].cause.value)

    def faulted(self, fault: listeners.Fault) -> None:
        self._count(ERRORS, 'where', fault.where.value)

    def finished(self, effort: listeners.Effort) -> None:
        self._count(FAILED_CLAIMS, by=effort.failed_claims)
        stages = {**effort.seconds, TOTAL: sum(effort.seconds.values())}
        for stage, seconds in stages.items():
            self._counts |= observed(stage, seconds)
        self._hand_on(self._counts)

    def _count(self, family: str, *label: str, by: int = 1) -> None:
        add(self._counts, {(f'{family}_total', *label): by})
