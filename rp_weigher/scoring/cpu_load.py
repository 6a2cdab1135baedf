"""The traits for a host's measured load, and what to expect from them.

A load is a share of a host's shared physical CPUs.
"""

from collections.abc import Collection, Iterable
import dataclasses
import itertools
import math
import time
from typing import NamedTuple

PREFIX = 'CUSTOM_LOAD_CPU_'
# Each trait, and the least percentage that it stands for.
PERCENTS = {f'{PREFIX}{percent}': percent for percent in range(0, 101, 10)}
TRAITS = frozenset(PERCENTS)
# Even among idle servers, a new one is expected to keep its vCPUs this busy.
LEAST_USE = 0.05
# For so many seconds, new servers are counted on top of their hosts' traits.
# The agent has taken them into account long before that.
LIFETIME = 600


def trait_for(load: float) -> str:
    tenth = math.floor(round(10 * load, 6))
    return f'{PREFIX}{10 * min(max(tenth, 0), 10)}'


def from_traits(traits: Collection[str]) -> float | None:
    """The middle of the tenth; of the highest, if there are several."""
    found = TRAITS.intersection(traits)
    return (max(map(PERCENTS.__getitem__, found)) + 5) / 100 if found else None


class SharedCpus(NamedTuple):
    """Those of one host."""

    uuid: str
    cpus: float
    vcpus: int  # allocated
    load: float | None


@dataclasses.dataclass(frozen=True, eq=False)
class CloudLoad:
    """One look at the measurements. It always says the same of a host."""

    expires: float  # by time.monotonic
    # How many hosts were looked at.
    hosts: int
    # Means over those that were measured.
    load: float
    vcpus_per_cpu: float
    # The CPUs that one vCPU keeps busy.
    use: float
    # By host and load: its vCPUs when it was first seen with that load.
    _measured_with: dict[tuple[str, float], int] = dataclasses.field(
        repr=False
    )
    # So that its repr, by which scores are cached, is that of no other.
    _serial: int = dataclasses.field(
        default_factory=itertools.count().__next__
    )

    @classmethod
    def of(
        cls, hosts: Iterable[SharedCpus], lifetime: float = LIFETIME
    ) -> 'CloudLoad | None':
        """None if no host has a measurement."""
        seen, cpus, busy, vcpus = 0, 0.0, 0.0, {}
        for host in hosts:
            seen += 1
            if host.load is not None and host.cpus:
                cpus += host.cpus
                busy += host.load * host.cpus
                vcpus[host.uuid, host.load] = host.vcpus
        if not vcpus:
            return None
        allocated = sum(vcpus.values())
        use = min(max(busy / (allocated or 1), LEAST_USE), 1.0)
        expires = time.monotonic() + lifetime
        return cls(expires, seen, busy / cpus, allocated / cpus, use, vcpus)

    def expected(self, host: SharedCpus, more_vcpus: int = 0) -> float:
        """Its load, with the vCPUs that have come or gone since.

        One with no measurement is like the others, but for its vCPUs.
        """
        if not host.cpus:
            return 0.0
        if host.load is None:
            load, vcpus = self.load, self.vcpus_per_cpu * host.cpus
        else:
            load, key = host.load, (host.uuid, host.load)
            vcpus = self._measured_with.setdefault(key, host.vcpus)
        since = host.vcpus + more_vcpus - vcpus
        return max(load + self.use * since / host.cpus, 0.0)
