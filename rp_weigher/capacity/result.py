"""What ``rp-weigher capacity`` is asked, and what it found."""

from collections.abc import Mapping, Sequence
import dataclasses
import datetime

from rp_weigher.sandbox import gaps

CLOUD, MIX = 'cloud', 'mix'


@dataclasses.dataclass(frozen=True)
class Question:
    # With none, all of them.
    flavors: Sequence[str] = ()
    by: Sequence[str] = ()
    # The hosts and aggregates that are left out.
    without: Sequence[str] = ()
    project_id: str | None = None
    boots_from_volume: bool = False
    # How many of each flavor make one set.
    mix: Mapping[str, int] = dataclasses.field(default_factory=dict)
    # Each host, zone or domain of this level is left out in turn.
    without_each: str | None = None
    forecast: bool = False


@dataclasses.dataclass
class Loss:
    """What becomes of the servers of the hosts that are left out."""

    name: str
    displaced: int
    # Those that fit nowhere else: each one's name, and why if that was asked.
    stuck: list[tuple[str, str]]
    # How many the cloud file only counts, so that they cannot be placed.
    unknown: int = 0
    # What Nova will check for the others, and the cloud file does not show.
    unchecked: list[str] = dataclasses.field(default_factory=list)

    @property
    def not_placed(self) -> int:
        return len(self.stuck) + self.unknown


@dataclasses.dataclass
class Forecast:
    # Servers a day.
    growth: float | None = None
    runs_out: datetime.date | None = None
    earliest: datetime.date | None = None
    latest: datetime.date | None = None
    # What runs out then; or else why there is no date.
    why: str = ''


@dataclasses.dataclass
class Row:
    flavor: str
    # CLOUD, or the name of a zone, an aggregate or a domain.
    scope: str
    fits: int | None  # None if the cloud file cannot tell
    limited_by: str
    # By class: what is free, and would still be once these have booted.
    unusable: dict[str, int] = dataclasses.field(default_factory=dict)
    # What the scope is: CLOUD, zone, aggregate or a topology level.
    by: str = CLOUD
    # What the cloud file lacks that could change the count.
    doubts: Sequence[gaps.Gap] = ()
    loss: Loss | None = None
    forecast: Forecast | None = None
    # A sentence for the report's notes.
    note: str = ''

    @property
    def is_exact(self) -> bool:
        return self.fits is not None and not self.doubts

    @property
    def unknown(self) -> list[str]:
        return [] if self.fits is None else gaps.names(self.doubts)


@dataclasses.dataclass
class Report:
    question: Question
    rows: list[Row]
    notes: list[str]
    # The worst first.
    losses: list[Loss] = dataclasses.field(default_factory=list)
