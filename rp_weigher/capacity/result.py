"""What ``rp-weigher capacity`` found."""

import dataclasses

CLOUD = 'cloud'


@dataclasses.dataclass
class Row:
    flavor: str
    # CLOUD, or the name of a zone, an aggregate or a domain.
    scope: str
    fits: int | None  # None if the cloud file cannot tell
    limited_by: str
    # By class: what is free, and would still be once these have booted.
    unusable: dict[str, int] = dataclasses.field(default_factory=dict)
    # False if something that the cloud file lacks could change the count.
    is_exact: bool = True
    # What the scope is: CLOUD, zone, aggregate or a topology level.
    by: str = CLOUD
    # What it lacks, in a few words each.
    unknown: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Loss:
    """What becomes of the servers of the hosts that are left out."""

    displaced: int
    # Those that fit nowhere else: each one's name, and why.
    stuck: list[tuple[str, str]]
    # How many the cloud file only counts, so that they cannot be placed.
    unknown: int = 0
    # What Nova will check for the others, and the cloud file does not show.
    unchecked: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Report:
    rows: list[Row]
    notes: list[str]
    loss: Loss | None = None
    # The hosts and aggregates that are left out, as they were named.
    without: list[str] = dataclasses.field(default_factory=list)
    boots_from_volume: bool = False
