"""A plan as data."""

import dataclasses
from typing import NamedTuple


class Step(NamedTuple):
    server: str  # its name
    uuid: str
    # The hosts of the nova-compute services.
    source: str
    target: str
    kind: str  # live or cold
    why: str
    memory_mb: int
    # What the step depends on, and the cloud file does not show.
    unchecked: tuple[str, ...] = ()


class Stuck(NamedTuple):
    server: str
    uuid: str
    host: str
    why: str


class Measure(NamedTuple):
    name: str
    before: int
    after: int


@dataclasses.dataclass
class Plan:
    steps: list[Step]
    measures: list[Measure]
    # What it does not achieve; None if it achieves all that was asked.
    shortfall: str | None = None
    stuck: list[Stuck] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
