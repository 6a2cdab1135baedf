"""What happens to a simulated cloud, in order of time."""

from collections.abc import Mapping, Sequence
import dataclasses
import random
from typing import NamedTuple

from rp_weigher import exceptions
from rp_weigher.cloud.data import Flavor, Server
from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring import policy
from rp_weigher.scoring.specs import extra_specs

MAX_REQUESTS = 1_000_000
MAX_SERVERS = 1000  # in one request

PRESSURE_PREFIX = 'CUSTOM_PRESSURE_'
_PRESSURE_TRAITS = {
    trait.removeprefix('PRESSURE_').lower(): names.canonical(trait)
    for trait in policy.PRESSURE_TRAITS
}


class WorkloadGroup(NamedTuple):
    """A server group. One with no name is new, and serves one request."""

    policy: str
    name: str | None = None


# Each key with its value.
Hints = tuple[tuple[str, str], ...]


class Boot(NamedTuple):
    time: float
    flavor: str
    servers: int = 1
    lifetime: float | None = None
    group: WorkloadGroup | None = None
    hints: Hints = ()
    # In a history: the server that was asked for.
    server: Server | None = None
    zone: str | None = None
    # The physical network of each.
    sriov_ports: tuple[str, ...] = ()


class Pressure(NamedTuple):
    time: float
    host: str
    trait: str
    lifetime: float | None = None


Event = Boot | Pressure


class Burst(NamedTuple):
    """So many requests arrive before any compute node has reported."""

    size: int
    # How many of them ask Placement before any of those claims.
    workers: int = 1


class LoadSeries(NamedTuple):
    """Each column is the share of a server's vCPUs that is busy, over time."""

    rows: Sequence[Sequence[float]]
    # The workload's time from one row to the next.
    step: float


def pressure_trait(kind: str) -> str:
    """From ``cpu``, ``PRESSURE_CPU`` or ``CUSTOM_PRESSURE_CPU``."""
    name = names.canonical(kind.strip().upper()).removeprefix(PRESSURE_PREFIX)
    if name.lower() not in _PRESSURE_TRAITS:
        raise ValueError(
            f'{kind!r} is not a kind of pressure: use one of '
            f'{", ".join(_PRESSURE_TRAITS)}'
        )
    return _PRESSURE_TRAITS[name.lower()]


@dataclasses.dataclass(frozen=True)
class Trace:
    """The same for every seed."""

    listed: Sequence[Event]
    # On how its file was read.
    notes: Sequence[str] = ()

    @property
    def flavors(self) -> list[str]:
        return sorted({e.flavor for e in self.listed if isinstance(e, Boot)})

    @property
    def requests(self) -> int:
        return sum(isinstance(event, Boot) for event in self.listed)

    def events(self, seed: int, hosts: Sequence[str]) -> list[Event]:
        return sorted(self.listed, key=lambda event: event.time)


@dataclasses.dataclass(frozen=True)
class History(Trace):
    """A cloud's own past. Its times are seconds since the epoch."""

    listed: Sequence[Boot]
    # The servers that were there at its start, and left before its end.
    leaving: Sequence[Server] = ()

    @property
    def arriving(self) -> list[Server]:
        return [boot.server for boot in self.listed if boot.server]


class Share(NamedTuple):
    flavor: str
    weight: float
    servers: int = 1
    lifetime: float | None = None  # the mean
    group: WorkloadGroup | None = None
    hints: Hints = ()
    zone: str | None = None
    sriov_ports: tuple[str, ...] = ()


class Episodes(NamedTuple):
    """Every ``duration``, pressure moves to another share of the hosts."""

    trait: str
    share: float
    duration: int


@dataclasses.dataclass(frozen=True)
class FlavorMix:
    """One request arrives in each unit of time."""

    requests: int
    shares: Sequence[Share]
    pressure: Sequence[Episodes] = ()
    notes: Sequence[str] = ()

    @property
    def flavors(self) -> list[str]:
        return sorted({share.flavor for share in self.shares})

    def events(self, seed: int, hosts: Sequence[str]) -> list[Event]:
        generator = random.Random(seed)
        weights = [share.weight for share in self.shares]
        drawn = generator.choices(self.shares, weights, k=self.requests)
        boots = [
            Boot(
                time,
                share.flavor,
                share.servers,
                share.lifetime and generator.expovariate(1 / share.lifetime),
                share.group,
                share.hints,
                zone=share.zone,
                sriov_ports=share.sriov_ports,
            )
            for time, share in enumerate(drawn)
        ]
        pressure = [
            Pressure(time, host, trait, duration)
            for trait, share, duration in self.pressure
            for time in range(0, self.requests, duration)
            for host in generator.sample(hosts, round(share * len(hosts)))
        ]
        events: list[Event] = [*pressure, *boots]
        return sorted(events, key=lambda event: event.time)


Workload = Trace | FlavorMix


def group_policy(text: str) -> str:
    policy = text.strip().lower().replace('_', '-').replace(' ', '-')
    if policy not in model.GROUP_POLICIES:
        raise ValueError(
            exceptions.no_such('policy', text, model.GROUP_POLICIES)
        )
    return policy


def relates_servers(load: Workload, flavors: Mapping[str, Flavor]) -> bool:
    """Whether it has a group, a hint, or a rule over several servers.

    In a history, whose servers come one at a time, only such a rule counts.
    """
    if isinstance(load, History):
        return any(map(_has_domain_rule, load.arriving))
    entries = load.listed if isinstance(load, Trace) else load.shares
    specs = [extra_specs.parse(flavors[n].extra_specs) for n in load.flavors]
    return any(
        clause.level
        for each in specs
        for clause in each.required + each.preferred
    ) or any(
        not isinstance(entry, Pressure) and (entry.group or entry.hints)
        for entry in entries
    )


def _has_domain_rule(server: Server) -> bool:
    hinted = {k: ';'.join(v) for k, v in (server.hints or {}).items()}
    return any(
        clause.level
        for each in map(extra_specs.parse, (server.flavor.extra_specs, hinted))
        for clause in each.required + each.preferred
    )
