"""CPU time of a whole request, Placement and MariaDB included.

It includes the claim. Stock Nova and the plugin take turns in one scheduler,
and every service reports before each request. Nova asks Placement twice for a
pinned guest, as disable_fallback_pcpu_query is not set. MariaDB comes from
bindep.txt.
"""

import argparse
import collections
from collections.abc import Iterator
import contextlib
import dataclasses
import functools
import gc
import itertools
import json
import logging
import os
import random
import statistics
import sys
import tracemalloc
import types
from typing import Any, NamedTuple
import warnings

from benchmarks import whole_request_cases
from benchmarks.whole_request_cases import Case
from rp_weigher.cloud.data import Flavor, uuid_for
from rp_weigher.sandbox.nova import offline

AGENT_TRAITS = whole_request_cases.AGENT_TRAITS
CASES = whole_request_cases.CASES


class Variant(NamedTuple):
    title: str
    plugin: bool = True
    tuned: bool = False
    target: float | None = None
    # So many requests in a row, whose claims stay until the last.
    requests: int = 1
    # How many hosts others claim on before it. Every service reports too.
    changed_hosts: int = 4


class Runner:
    """Stock Nova and the plugin take turns in one scheduler."""

    def __init__(self, scheduler: Any, case: Case) -> None:
        self.scheduler = scheduler
        self._everyone = scheduler.manager.host_manager.weighers
        self.weigher = scheduler.weigher
        self._specs = [
            scheduler.spec(Flavor('flavor', n, 2048 * n, 20, case.specs))
            for n in (4, 2, 6)
        ]
        self._turns = collections.Counter[Variant]()
        self._chance = random.Random(1)
        self._servers = case.servers

    def seconds(self, variant: Variant) -> list[float]:
        """The scheduler's, Placement's and MariaDB's."""
        services = self.scheduler.services
        with self._prepared(variant) as select:
            before = services.seconds()
            select()
            after = services.seconds()
        return [end - start for start, end in zip(before, after, strict=True)]

    def traced_bytes(self, variant: Variant) -> tuple[int, int]:
        """What the request leaves behind, and its peak."""
        with self._prepared(variant) as select:
            tracemalloc.start()
            try:
                select()
                gc.collect()
                return tracemalloc.get_traced_memory()
            finally:
                tracemalloc.stop()

    @contextlib.contextmanager
    def _prepared(self, variant: Variant) -> Iterator[Any]:
        scheduler = self.scheduler
        requests = [
            [uuid_for(f'server {request} {n}') for n in range(self._servers)]
            for request in range(variant.requests)
        ]
        scheduler.manager.host_manager.weighers = [
            w
            for w in self._everyone
            if variant.plugin or w is not self.weigher
        ]
        scheduler.use_placement(variant.tuned)
        # Three flavors take turns, on a cloud that changes.
        if variant.changed_hosts:
            self._turns[variant] += 1
            hosts = scheduler.cloud.hosts
            if variant.changed_hosts == len(hosts):
                scheduler.change_every_host()
            else:
                count = min(variant.changed_hosts, len(hosts))
                scheduler.change(self._chance.sample(hosts, count))
        spec = self._specs[self._turns[variant] % len(self._specs)]
        specs = [spec.obj_clone() for _ in requests]

        def select() -> None:
            if not all(map(scheduler.select, specs, requests)):
                raise RuntimeError('the benchmark request found no host')

        gc.collect()
        yield select
        for server in itertools.chain(*requests):
            scheduler.manager.placement_client.delete_allocation_for_instance(
                scheduler.context(), server, force=True
            )


@contextlib.contextmanager
def runner_for(running: Any, case: Case) -> Iterator[Runner]:
    from benchmarks import services
    from rp_weigher.sandbox.nova import local_scheduler

    aliases = whole_request_cases.ALIASES.items()
    defaults = local_scheduler.CONF.filter_scheduler.enabled_filters
    overrides: local_scheduler.Overrides = {
        'filter_scheduler': {
            'weight_classes': local_scheduler.WITH_PLUGIN,
            'pci_in_placement': True,
            'enabled_filters': [
                *defaults,
                'NUMATopologyFilter',
                'PciPassthroughFilter',
            ],
        },
        'scheduler': {
            'max_placement_results': case.limit or max(case.hosts, 1000)
        },
        # Nova picks its SQL for regular expressions by this.
        'database': {'connection': running.urls['nova_cell']},
        'pci': {'alias': [json.dumps({'name': n, **a}) for n, a in aliases]},
    }
    with services.Scheduler(running, case.cloud(), overrides) as scheduler:
        yield Runner(scheduler, case)


def compare(running: Any, case: Case, rounds: int) -> Iterator[str]:
    tuned = case.needs_tuning
    stock = Variant('stock', plugin=False, tuned=tuned)
    ours = [Variant('one line', tuned=tuned, target=case.target)]
    if case.is_also_still:
        ours.append(Variant('no host changed', target=0.1, changed_hosts=0))
    if tuned:
        ours += [
            each._replace(title=f'{each.title}, untuned', tuned=False)
            for each in ours
        ]
    samples: dict[Variant, list[list[float]]] = {stock: []}
    with runner_for(running, case) as runner:
        # The plugin remembers nothing of this cloud yet.
        samples[Variant('first request', target=0.7)] = [
            runner.seconds(ours[0])
        ]
        # Each of the flavors has been asked for before.
        for variant in [ours[0]] * 6:
            runner.seconds(variant)
        for number in range(rounds):
            for variant in [stock, *ours][:: -1 if number % 2 else 1]:
                if variant.plugin or number < case.most_stock_rounds:
                    # Or it would also meet the changes of the others' turns.
                    if variant.plugin:
                        runner.seconds(variant._replace(changed_hosts=0))
                    taken = runner.seconds(variant)
                    samples.setdefault(variant, []).append(taken)
        # Last, as every flavor then has to meet each host again.
        if case.is_also_still:
            all_changed = Variant(
                'every host changed', target=0.7, changed_hosts=case.hosts
            )
            samples[all_changed] = [
                runner.seconds(all_changed) for _ in range(2)
            ]
    yield case.title
    whole = statistics.median(map(sum, samples[stock]))
    for variant, taken_each in samples.items():
        parts = map(statistics.median, zip(*taken_each, strict=True))
        total = statistics.median(map(sum, taken_each))
        line = (
            f'  {variant.title:20} {total:6.2f} s '
            f'({" + ".join(f"{part:.2f}" for part in parts)}) '
            f'{total / whole:.3f}x'
        )
        if variant.target:
            missed = ' MISSED' * (total / whole > variant.target)
            line += f' (at most {variant.target}x){missed}'
        yield line


def burst(running: Any, case: Case, rounds: int) -> Iterator[str]:
    """Stock Nova's requests share nothing, so it makes only a few."""
    stock = Variant('stock', plugin=False, requests=3)
    ours = Variant('one line', requests=min(60, case.hosts))
    with runner_for(running, case) as runner:
        for _ in range(3):
            runner.seconds(ours._replace(requests=1))
        samples = [
            [
                sum(runner.seconds(each)) / each.requests
                for each in (stock, ours)
            ]
            for _ in range(rounds)
        ]
    theirs, mine = map(statistics.median, zip(*samples, strict=True))
    yield (
        f'the mean of {ours.requests} plain boots in a row: {mine:.2f} s, and '
        f'{theirs:.2f} s on stock: {mine / theirs:.3f}x (at most 0.1x)'
    )


def memory(running: Any, case: Case) -> Iterator[str]:
    """After more kinds of request than a worker remembers."""
    from rp_weigher.nova_plugin.compat.optimizations import topologies
    from rp_weigher.nova_plugin.hosts import host_cache

    with runner_for(running, case) as runner:
        scheduler = runner.scheduler
        for number, specs in enumerate([{}] * 4 + [case.specs] * 24):
            flavor = Flavor('flavor', 2, 1024 + 2 * number, 20, specs)
            # A query's second time fills the cache of summaries.
            for turn in range(2 if number < 6 else 1):
                server = uuid_for(f'server {number} {turn}')
                scheduler.select(scheduler.spec(flavor), [server])
        kept = _size(
            runner.weigher.caches,
            host_cache._CACHES[scheduler.manager.host_manager],
            topologies._TOPOLOGIES,
        )
    yield f'{case.hosts:,} hosts, 28 flavors: {kept / 1e6:.1f} MB kept'


def _size(*roots: object) -> int:
    """In bytes, of the data that these lead to."""
    code = type, types.ModuleType, types.FunctionType
    seen, waiting, size = set(), list(roots), 0
    while waiting:
        each = waiting.pop()
        if id(each) not in seen and not isinstance(each, code):
            seen.add(id(each))
            size += sys.getsizeof(each)
            waiting += gc.get_referents(each)
    return size


def with_traits(
    running: Any, plain: Case, traits: str, rounds: int
) -> Iterator[str]:
    """The same cloud, without and with those traits of the agent."""
    medians, ours = [], Variant('one line')
    for agent_traits in (None, traits):
        case = dataclasses.replace(plain, agent_traits=agent_traits)
        with runner_for(running, case) as runner:
            taken = [sum(runner.seconds(ours)) for _ in range(4 + rounds)]
        medians.append(statistics.median(taken[4:]))
    without, measured = medians
    yield (
        f'a plain request with {traits} traits: {measured:.3f} s, and '
        f'{without:.3f} s without: {measured / without:.2f}x (at most 1.1x)'
    )


def scaling(running: Any, hosts: int, rounds: int) -> Iterator[str]:
    """A pinned guest, for which the plugin remembers the most."""
    results, ours = [], Variant('one line')
    for count in (hosts // 10, hosts):
        # Another title, or an earlier case has left its topologies behind.
        case = dataclasses.replace(CASES['pinned'], label='', hosts=count)
        with runner_for(running, case) as runner:
            kept, peak = runner.traced_bytes(ours)
            # Each of the flavors has then been asked for before.
            for _ in range(3):
                runner.seconds(ours)
            seconds = statistics.median(
                sum(runner.seconds(ours)) for _ in range(rounds)
            )
        results.append((seconds, peak))
        yield (
            f'{count} hosts: {seconds:.2f} s; the first request peaks at '
            f'{peak / 1e6:.1f} MB, and leaves {kept / 1e6:.1f} MB'
        )
    time, memory = (big / small for small, big in zip(*results, strict=True))
    yield f'Growth (at most 12x): time {time:.1f}x, memory {memory:.1f}x'


def main() -> None:
    names = [*CASES, 'burst', *AGENT_TRAITS, 'memory', 'scaling']
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('cases', nargs='*', help=f'of: {", ".join(names)}')
    parser.add_argument('--rounds', type=int, default=3)
    parser.add_argument(
        '--hosts',
        type=int,
        help="in place of each case's own number; for scaling, the most",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f'no such case: {", ".join(sorted(unknown))}')

    warnings.simplefilter('ignore')
    logging.basicConfig(level=logging.INFO, filename=os.devnull)
    offline.require_sim_extra('nova', 'placement')
    from benchmarks import services

    hosts, rounds = arguments.hosts, arguments.rounds
    sized = functools.partial(whole_request_cases.sized, hosts=hosts)
    with services.running() as running:
        for name in arguments.cases or names:
            if name == 'scaling':
                lines = scaling(running, hosts or 10_000, rounds)
            elif name == 'memory':
                lines = memory(running, sized('pinned'))
            elif name in AGENT_TRAITS:
                lines = with_traits(running, sized('plain'), name, rounds)
            elif name == 'burst':
                lines = burst(running, sized('plain'), rounds)
            else:
                lines = compare(running, sized(name), rounds)
            for line in lines:
                print(line, flush=True)


if __name__ == '__main__':
    main()
