"""A goal and its plan, as data."""

from collections.abc import Sequence
import dataclasses
from typing import Annotated, NamedTuple

from rp_weigher.cloud.data import Server
from rp_weigher.documents import typed
from rp_weigher.documents.typed import Count, Positive

LIVE, COLD, EVACUATE = MOVES = 'live', 'cold', 'evacuate'
STOP, SERVICE, START = 'stop', 'service', 'start'

UUID = '[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}'
Uuid = Annotated[str, typed.matching(UUID, 'a UUID')]

HOT_HOSTS = 'hot-hosts'

_MAX_NAMED = 10


def listed(names: Sequence[str]) -> str:
    """The first few, for a sentence."""
    first, more = ', '.join(names[:_MAX_NAMED]), len(names) - _MAX_NAMED
    return f'{first} and {more} more' if more > 0 else first


@dataclasses.dataclass(frozen=True)
class Goal:
    """What the operator asked for. Each goal reads the fields it needs."""

    name: str
    max_moves: Count | None = None
    allow_cold: bool = False
    # The servers that stay: names, UUIDs, or selectors such as tag=TAG.
    exclude: list[str] = dataclasses.field(default_factory=list)
    # Hosts, by name or UUID, and aggregates.
    hosts: list[str] = dataclasses.field(default_factory=list)
    flavors: list[str] = dataclasses.field(default_factory=list)
    count: Positive = 1
    project_id: str | None = None
    boots_from_volume: bool = False
    # For consolidate: hosts or devices. For relieve: HOT_HOSTS.
    only: (
        Annotated[str, typed.one_of('hosts', 'devices', HOT_HOSTS)] | None
    ) = None
    # For maintain: the limits of a wave.
    max_hosts: Positive | None = None
    by: str | None = None
    # For maintain: whether a server that cannot move is stopped on its host.
    stop_in_place: bool = False
    # Cold moves, but only of servers that are stopped already.
    allow_stopped: bool = False
    allow_locked: bool = False
    # For evacuate: whether a server may lose its local disks.
    allow_rebuild: bool = False
    # The projects whose secrets the operator can read, or "all".
    secrets_of: list[str] = dataclasses.field(default_factory=list)
    # The PCI aliases whose devices hold no data.
    not_disks: list[str] = dataclasses.field(default_factory=list)
    # For room-for: a failed boot, whole, since its owner may delete it.
    server: Server | None = None
    # A server stays for so many hours after a move, or an attempt at one.
    min_stay: typed.Number = 0.0
    # For relieve: the points by which a host may be above the load target.
    margin: Count = 0


class SoFar(NamedTuple):
    """What has become of a plan that is being carried out."""

    # The UUIDs of hosts.
    serviced: frozenset[str]
    draining: frozenset[str]
    # By server's UUID: the compute services that it has failed to reach.
    refused: dict[str, set[str]]
    # These narrow the goal's options to some servers, by UUID. The first are
    # the running ones that may be stopped, in place or for a cold move.
    may_stop: frozenset[str] | None = None
    may_lose_disk: frozenset[str] | None = None


@dataclasses.dataclass(frozen=True)
class Step:
    """One of MOVES. Other kinds have no target, and SERVICE has no server."""

    server: str  # its name
    uuid: Annotated[str, typed.matching(f'({UUID})?', 'a UUID')]
    # The hosts of the nova-compute services.
    source: str
    target: str
    kind: Annotated[str, typed.one_of(*MOVES, STOP, SERVICE, START)]
    why: str
    memory_mb: Count
    # What the step depends on, and the cloud file does not show.
    unchecked: list[str] = dataclasses.field(default_factory=list)
    # From 1, or 0 in a plan with no waves.
    wave: Count = 0
    # The numbers of the steps of its wave that must be done first, from 1.
    after: list[int] = dataclasses.field(default_factory=list)
    state: str = 'active'  # the server's vm_state
    project_id: str | None = None
    # For EVACUATE: a disk of its own may be lost with the dead host.
    loses_disk: bool = False
    # The size of the local disks that a move copies.
    disk_gb: Count = 0
    # What has a secret that the target reads with the caller's token.
    secret: str | None = None
    # For SERVICE: the UUIDs of the servers that stay on the host, stopped.
    staying: list[Uuid] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Stuck:
    server: str
    uuid: str
    host: str
    why: str
    project_id: str | None = None
    wave: Count = 0  # only in a saved plan of version 1
    ways_out: list[str] = dataclasses.field(default_factory=list)
    # Its task_state. While it has one, a later plan may be able to move it.
    task: str | None = None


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
    # Likewise, the disabled hosts that it counts as enabled.
    enable: dict[str, str] = dataclasses.field(default_factory=dict)
