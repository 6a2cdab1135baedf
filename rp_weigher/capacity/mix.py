"""Counts whole sets of flavors, which compete for the same hosts."""

from collections.abc import Iterator, Mapping
import itertools
from typing import NamedTuple

from rp_weigher.capacity import result
from rp_weigher.capacity.booting import Booting
from rp_weigher.capacity.flavor_count import FlavorCount
from rp_weigher.capacity.flavor_count import Parts
from rp_weigher.capacity.losses import Change
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox.workbench import Workbench

# Ties between hosts are settled in so many ways: fewer, down to the least,
# once so many servers have been booted.
MIN_RUNS, MAX_RUNS, EFFORT = 2, 8, 3000


class _Run(NamedTuple):
    sets: int
    boots: int
    limit: str
    left: dict[str, int]


def rows(
    bench: Workbench,
    one_set: Mapping[FlavorCount, int],
    parts: Parts,
    change: Change,
) -> Iterator[tuple[result.Row, list[gaps.Gap]]]:
    """Each has the lowest count of its runs."""
    for key, hosts in parts.items():
        kept, runs = hosts - change.lost, list[_Run]()
        while len(runs) < MIN_RUNS or (
            len(runs) < MAX_RUNS and sum(run.boots for run in runs) < EFFORT
        ):
            runs.append(_run(bench, one_set, kept, len(runs)))
        least = min(runs, key=lambda run: run.sets)
        most = max(run.sets for run in runs)
        found = list(change.unknown)
        for count in one_set:
            found += count.gaps_in(key, kept, max(most, least.boots))
            # Unlike one flavor's count, a mix's depends on where servers go.
            found += gaps.on_choice(count.prepared.gaps) * bool(least.boots)
            if least.boots and len(one_set) > 1:
                found += bench.gaps_in_devices(count.prepared)
        if most > least.sets:
            found.append(gaps.Gap(gaps.TIES, f'a luckier run, with {most}'))
        row = result.Row(
            result.MIX,
            key[1],
            least.sets,
            least.limit,
            least.left,
            not found,
            key[0],
            gaps.names(found),
            change.loss,
        )
        yield row, found


def _run(
    bench: Workbench,
    one_set: Mapping[FlavorCount, int],
    hosts: frozenset[int],
    seed: int,
) -> _Run:
    """Set after set, each in the order given, until one server is refused."""
    order = [count for count, n in one_set.items() for _ in range(n)]
    with Booting(bench, hosts, seed) as booting:
        refused = next(
            c for c in itertools.cycle(order) if not booting.boot(c)
        )
        limit = f'{refused.name}: {booting.limits(refused)}'
        boots, left = len(booting), dict[str, int]()
        booting.keep(boots - boots % len(order))
        for count in one_set:
            for name, free in count.free_now(hosts).items():
                left[name] = max(free, left.get(name, 0))
    return _Run(boots // len(order), boots, limit, dict(sorted(left.items())))
