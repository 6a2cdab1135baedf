"""A goal and its plan, as data."""

import dataclasses
from typing import NamedTuple

LIVE, COLD, EVACUATE, SERVICE = 'live', 'cold', 'evacuate', 'service'


@dataclasses.dataclass(frozen=True)
class Goal:
    """What the operator asked for. Each goal reads the fields it needs."""

    name: str
    max_moves: int | None = None
    allow_cold: bool = False
    # The names or UUIDs of the servers that stay.
    exclude: list[str] = dataclasses.field(default_factory=list)
    # Hosts, by name or UUID, and aggregates.
    hosts: list[str] = dataclasses.field(default_factory=list)
    flavors: list[str] = dataclasses.field(default_factory=list)
    count: int = 1
    project_id: str | None = None
    boots_from_volume: bool = False
    # For consolidate: hosts or devices.
    only: str | None = None
    # For maintain: the limits of a wave.
    max_hosts: int | None = None
    by: str | None = None


class SoFar(NamedTuple):
    """What has become of a plan that is being carried out."""

    # The UUIDs of hosts.
    serviced: frozenset[str]
    draining: frozenset[str]
    # By server's UUID: the compute services that it has failed to reach.
    refused: dict[str, set[str]]
    # Whether a cold move of a running server was approved.
    may_stop: bool = True


@dataclasses.dataclass(frozen=True)
class Step:
    """A move. Or, of kind SERVICE, it has only a source, which is empty."""

    server: str  # its name
    uuid: str
    # The hosts of the nova-compute services.
    source: str
    target: str
    kind: str
    why: str
    memory_mb: int
    # What the step depends on, and the cloud file does not show.
    unchecked: list[str] = dataclasses.field(default_factory=list)
    # From 1, or 0 in a plan with no waves.
    wave: int = 0
    # The numbers of the steps of its wave that must be done first, from 1.
    after: list[int] = dataclasses.field(default_factory=list)
    state: str = 'active'  # the server's vm_state


@dataclasses.dataclass(frozen=True)
class Stuck:
    server: str
    uuid: str
    host: str
    why: str
    project_id: str | None = None
    wave: int = 0
    ways_out: list[str] = dataclasses.field(default_factory=list)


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
    # By node's UUID: the compute services' hosts that the goal is about.
    hosts: dict[str, str] = dataclasses.field(default_factory=dict)
