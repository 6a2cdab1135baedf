"""How near ``rp-weigher plan`` comes to the best that any plan could do.

Run ``python -m benchmarks.planning DATA``. Each cloud is planned by ours, by a
greedy planner and by an exact integer program.
"""

import argparse
import collections
from collections.abc import Callable, Iterator
import contextlib
import itertools
import json
import math
import pathlib
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from rp_weigher.sandbox.nova import offline

if TYPE_CHECKING:
    from benchmarks.planning_model import Kind
    from benchmarks.planning_model import Site
    from benchmarks.planning_program import Bound
    from benchmarks.planning_program import Program
    from rp_weigher.planner.plan import Plan
    from rp_weigher.planner.plan_context import PlanContext

Goal = Callable[['PlanContext'], 'Plan']

TRACES = ('openb', 'numa_vms')
GOALS = ('room-for', 'room', 'hosts')
# Seeds take these in turn.
LOADS = (0.6, 0.7, 0.8)
# The room that is asked for, and the budget, for each host.
MORE_A_HOST, MOVES_A_HOST = 1 / 10, 1 / 4


class Case(NamedTuple):
    trace: str
    goal: str
    hosts: int
    seed: int


class Result(NamedTuple):
    """Moves for room-for, or None where it fell short; or else the gain."""

    ours: int | None
    greedy: int | None
    seconds: float
    # The bound, given a program and its time; and what the gain starts from.
    solve: Callable[['Program', float], 'Bound']
    start: int = 0


@contextlib.contextmanager
def context_of(
    site: 'Site', kinds: list['Kind'], max_moves: int | None, **goal: Any
) -> Iterator['PlanContext']:
    from rp_weigher.conf import nova_conf
    from rp_weigher.planner import plan
    from rp_weigher.planner.plan_context import PlanContext
    from rp_weigher.sandbox import workbench

    with workbench.opened(site.cloud(kinds), nova_conf.NovaConf([])) as bench:
        yield PlanContext(bench, plan.Goal('', max_moves, **goal))


def wanted_of(requests: list['Kind']) -> 'Kind':
    """The commonest of those that span the most GPUs or nodes."""
    counts = collections.Counter(requests)
    return max(counts, key=lambda kind: (kind.parts, counts[kind]))


def run(case: Case, site: 'Site', kind: 'Kind') -> Result:
    from benchmarks import planning_greedy as greedy
    from rp_weigher.planner import consolidate
    from rp_weigher.planner import room_for

    terms, now = [(kind, 1)], int(site.room(kind).sum())
    budget = round(case.hosts * MOVES_A_HOST)
    count = now + round(case.hosts * MORE_A_HOST)
    limit = None if case.goal == 'room-for' else budget
    only = 'hosts' if case.goal == 'hosts' else 'devices'
    with context_of(
        site, [kind], limit, flavors=[kind.name], count=count, only=only
    ) as context:
        start = time.process_time()
        make = room_for.plan if case.goal == 'room-for' else consolidate.plan
        plan = make(context)
        seconds = time.process_time() - start
    _, before, after = plan.measures[-1]
    if case.goal == 'hosts':
        emptied = greedy.empty_hosts(site, budget).population() == 0
        return Result(
            after - before,
            int(emptied.sum()) - before,
            seconds,
            lambda program, limit: program.most_empty(budget, limit),
            before,
        )
    if before != now:
        raise AssertionError(f'the two models count {before} and {now}')
    if case.goal == 'room':
        left, _ = greedy.make_room(site, terms, budget, math.inf)
        return Result(
            after - before,
            greedy.worth(left, terms) - before,
            seconds,
            lambda program, limit: program.most_room(terms, budget, limit),
            before,
        )
    left, moves = greedy.make_room(site, terms, 10**6, count)
    return Result(
        None if plan.shortfall else len(plan.steps),
        moves if greedy.worth(left, terms) >= count else None,
        seconds,
        lambda program, limit: program.fewest_moves(kind, count, limit),
    )


def bound_of(
    case: Case, site: 'Site', result: Result, seconds: float
) -> 'Bound':
    from benchmarks.planning_program import Bound
    from benchmarks.planning_program import Program

    found = []
    for is_relaxed in (True, False):
        value, is_optimal = result.solve(Program(site, is_relaxed), seconds)
        if value is not None:
            found.append(value - result.start)
        # A plan that meets a bound proves it.
        if is_optimal or result.ours in found:
            break
    tightest = max if case.goal == 'room-for' else min
    return Bound(
        tightest(found, default=None), is_optimal or result.ours in found
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=pathlib.Path)
    parser.add_argument('--traces', nargs='+', choices=TRACES, default=TRACES)
    parser.add_argument('--goals', nargs='+', choices=GOALS, default=GOALS)
    parser.add_argument('--hosts', nargs='+', type=int, default=[40, 120])
    parser.add_argument('--seeds', nargs='+', type=int, default=[0, 1, 2])
    parser.add_argument(
        '--seconds', type=float, default=60, help='for one program'
    )
    parser.add_argument(
        '--bounds', type=pathlib.Path, help='keep them here, for the next run'
    )
    args = parser.parse_args()
    offline.require_sim_extra('nova', 'placement', 'numpy')
    from benchmarks import planning_sites as sites

    known = {}
    if args.bounds and args.bounds.exists():
        known = dict(map(json.loads, args.bounds.read_text().splitlines()))
    print('trace goal hosts seed servers: ours greedy bound, seconds')
    for trace, hosts, seed in itertools.product(
        args.traces, args.hosts, args.seeds
    ):
        if not (args.data / trace).is_dir():
            print(f'Skipped: {args.data / trace} is not a directory.')
            continue
        site, requests = getattr(sites, trace)(args.data, hosts, seed)
        is_full = sites.at_load(site, LOADS[seed % len(LOADS)])
        sites.churn(site, requests, seed, is_full)
        for goal in args.goals:
            case = Case(trace, goal, hosts, seed)
            result = run(case, site, wanted_of(requests))
            if (key := ' '.join(map(str, case))) not in known:
                known[key] = bound_of(case, site, result, args.seconds)
                if args.bounds:
                    with args.bounds.open('a') as file:
                        print(json.dumps([key, known[key]]), file=file)
            bound, is_optimal = known[key]
            print(
                f'{key} {len(site.guests)}: {result.ours} {result.greedy} '
                f'{bound}{"" if is_optimal else "?"}, {result.seconds:.1f}',
                flush=True,
            )


if __name__ == '__main__':
    main()
