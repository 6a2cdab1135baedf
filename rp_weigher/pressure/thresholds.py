"""Decides, from values over time, whether a trait should be set."""

from collections.abc import Mapping
import dataclasses
import enum

from rp_weigher.pressure import source


class Level(enum.Enum):
    HIGH = enum.auto()
    BETWEEN = enum.auto()
    LOW = enum.auto()
    MISSING = enum.auto()


@dataclasses.dataclass(frozen=True)
class Threshold:
    raise_at: float
    clear_at: float


@dataclasses.dataclass(frozen=True)
class ThresholdPolicy:
    """Thresholds by measure, and times in seconds."""

    thresholds: Mapping[str, Threshold]
    raise_after: float
    clear_after: float
    stale_after: float

    def classify(self, trait: str, values: Mapping[str, float]) -> Level:
        """Any one of a trait's measures makes it high; low takes them all."""
        pairs = [
            (value, self.thresholds[measure])
            for measure, value in values.items()
            if source.MEASURES.get(measure) == trait
        ]
        if not pairs:
            return Level.MISSING
        if any(value >= limit.raise_at for value, limit in pairs):
            return Level.HIGH
        if all(value <= limit.clear_at for value, limit in pairs):
            return Level.LOW
        return Level.BETWEEN


class Latch:
    """The state of one trait on one provider."""

    __slots__ = ('_expires', '_policy', 'changing_since', 'level', 'raised')

    def __init__(
        self, policy: ThresholdPolicy, raised: bool, now: float
    ) -> None:
        self._policy = policy
        self.raised = raised
        self.level = Level.MISSING
        # When the values began to argue against ``raised``.
        self.changing_since: float | None = None
        # A trait found in Placement with no value behind it gets no more
        # time than one whose values are low.
        self._expires = now + min(policy.stale_after, policy.clear_after)

    def update(self, level: Level, now: float) -> None:
        self.level = level
        if level is Level.MISSING:
            # A gap starts the wait to raise again, but not the wait to
            # clear, or patchy metrics could hold a penalty for ever.
            if not self.raised or now >= self._expires:
                self._settle(raised=False)
            return

        self._expires = now + self._policy.stale_after
        against, wait = (
            (Level.LOW, self._policy.clear_after)
            if self.raised
            else (Level.HIGH, self._policy.raise_after)
        )
        if level is not against:
            self._settle(self.raised)
            return
        if self.changing_since is None:
            self.changing_since = now
        if now - self.changing_since >= wait:
            self._settle(not self.raised)

    def _settle(self, raised: bool) -> None:
        self.raised = raised
        self.changing_since = None
