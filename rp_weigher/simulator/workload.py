"""What happens to a simulated cloud, in order of time."""

import collections
from collections.abc import Collection, Mapping, Sequence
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

_MAX_NAMED = 10
_MAX_NAME_LENGTH = 60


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
        servers = [boot.server for boot in load.listed if boot.server]
        hinted = [
            {key: ';'.join(values) for key, values in server.hints.items()}
            for server in servers
            if server.hints
        ]
        specs = [server.flavor.extra_specs for server in servers]
        return any(map(_has_domain_rule, specs + hinted))
    entries = load.listed if isinstance(load, Trace) else load.shares
    return any(
        _has_domain_rule(flavors[n].extra_specs) for n in load.flavors
    ) or any(
        not isinstance(entry, Pressure) and (entry.group or entry.hints)
        for entry in entries
    )


def _has_domain_rule(raw: Mapping[str, str]) -> bool:
    specs = extra_specs.parse(raw)
    return any(clause.level for clause in specs.required + specs.preferred)


class UnknownFlavors:
    """What becomes of a request for a flavor that the cloud lacks."""

    def __init__(self, known: Collection[str], skips: bool) -> None:
        self._known = known
        self._skips = skips
        self._skipped: collections.Counter[str] = collections.Counter()

    def keeps(self, name: str) -> bool:
        """Raises ValueError for an unknown flavor, unless it skips those."""
        if name in self._known:
            return True
        if not self._skips:
            raise ValueError(
                f'{exceptions.no_such("flavor", name, self._known)} '
                f'(--skip-unknown-flavors leaves such requests out)'
            )
        self._skipped[name[:_MAX_NAME_LENGTH]] += 1
        return False

    def notes(self, what: str) -> list[str]:
        if not self._skipped:
            return []
        named = ', '.join(
            f'{name!r} ({count})'
            for name, count in self._skipped.most_common(_MAX_NAMED)
        )
        more = ', ...' * (len(self._skipped) > _MAX_NAMED)
        return [
            f'Skipped {self._skipped.total()} {what} with an unknown flavor: '
            f'{named}{more}.'
        ]
