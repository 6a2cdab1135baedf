"""Guesses at needs from the hosts, until a request shows them.

By the time that the first request for a small zone comes, plain servers that
were kept off GPU hosts could have filled it.
"""

import collections
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring.policy import MEASURED_TRAITS

# Metadata with more values than this names places, such as racks.
MOST_VALUES = 2


class Features(NamedTuple):
    """What a request could ask of a host, but for room."""

    zone: str | None
    traits: frozenset[str]
    has_sriov: bool
    metadata: frozenset[str] = frozenset()

    @classmethod
    def of(cls, host: model.Host) -> 'Features':
        classes = {pool.resource_class for pool in host.pci_pools}
        has_sriov = device_kinds.SRIOV_VF in classes
        return cls(host.zone, frozenset(host.traits), has_sriov, host.metadata)


class Subset(NamedTuple):
    """The hosts that have something which the others lack."""

    share: float
    # Each asks for one thing that just these hosts have, and for no room.
    needs: list[mixes.Need]


def subsets(hosts: Iterable[Features]) -> list[Subset]:
    """The smallest first."""
    counts = collections.Counter(
        host._replace(traits=host.traits - MEASURED_TRAITS) for host in hosts
    )
    pairs = {pair for host in counts for pair in host.metadata}
    values = collections.Counter(pair.partition('=')[0] for pair in pairs)
    met_by = collections.defaultdict[mixes.Need, set[Features]](set)
    for host in counts:
        asked = [mixes.Need((), (trait,)) for trait in host.traits]
        asked.append(mixes.Need((), zone=host.zone or mixes.DEFAULT_ZONE))
        asked += [_PORT] * host.has_sriov
        asked += [
            mixes.Need((), metadata=(pair,))
            for pair in host.metadata
            if values[pair.partition('=')[0]] <= MOST_VALUES
        ]
        for need in asked:
            met_by[need].add(host)
    found: dict[frozenset[Features], Subset] = {}
    for need, its in sorted(met_by.items()):
        share = sum(counts[host] for host in its) / counts.total()
        found.setdefault(frozenset(its), Subset(share, [])).needs.append(need)
    return sorted(found.values())


def unasked(
    subsets: Iterable[Subset], known: Collection[mixes.Need]
) -> Iterator[Subset]:
    """Those for which no need is known."""
    asked = {mixes.Need((), zone=need.zone) for need in known}
    for need in known:
        asked.update(mixes.Need((), (trait,)) for trait in need.traits)
        asked.update(mixes.Need((), metadata=(m,)) for m in need.metadata)
        asked.update(mixes.Need(((name, 1),)) for name, _ in need.amounts)
    return (each for each in subsets if asked.isdisjoint(each.needs))


_PORT = mixes.Need(((device_kinds.SRIOV_VF, 1),))
