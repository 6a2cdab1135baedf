"""Runs every configuration with every seed, in parallel."""

from collections.abc import Callable, Iterator, Sequence
import concurrent.futures
import contextlib
import logging
import multiprocessing
import os
import sys
from typing import TYPE_CHECKING, Any, NamedTuple
import warnings

import tqdm

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud
from rp_weigher.sandbox.nova import offline
from rp_weigher.simulator import outcome
from rp_weigher.simulator import workload

# A new process imports this module before it may import Nova.
if TYPE_CHECKING:
    from rp_weigher.simulator import configurations

_POLL_SECONDS = 0.2

_requests_done: Any = None


class ComparisonPlan(NamedTuple):
    cloud: Cloud
    load: workload.Workload
    configurations: Sequence['configurations.Configuration']
    seeds: Sequence[int]
    real_placement: bool = False
    # It needs the real Placement.
    burst: workload.Burst | None = None
    series: workload.LoadSeries | None = None


def run(
    plan: ComparisonPlan, jobs: int = 1, progress: bool = False
) -> outcome.Results:
    runs = [
        (number, seed)
        for seed in plan.seeds
        for number in range(len(plan.configurations))
    ]
    with tqdm.tqdm(
        total=len(runs) * plan.load.requests,
        unit=' requests',
        leave=False,
        disable=None if progress else True,
    ) as bar:
        if jobs == 1 and not plan.real_placement:
            found = [_run_one(plan, *one, bar.update) for one in runs]
        else:
            found = _run_in_processes(plan, runs, min(jobs, len(runs)), bar)
    return {
        configuration.name: found[number :: len(plan.configurations)]
        for number, configuration in enumerate(plan.configurations)
    }


def _run_in_processes(
    plan: ComparisonPlan, runs: Sequence[tuple[int, int]], jobs: int, bar: Any
) -> list[outcome.Outcome]:
    # A fork need not import Nova again, but cannot have its hashes fixed.
    forks = sys.platform == 'linux' and not plan.real_placement
    context: Any = multiprocessing.get_context('fork' if forks else 'spawn')
    done = context.Value('q', 0)
    level = logging.getLogger().getEffectiveLevel()
    with (
        _fixed_hashes(),
        concurrent.futures.ProcessPoolExecutor(
            jobs, context, _start_worker, (done, level)
        ) as pool,
    ):
        futures = [pool.submit(_run_one, plan, *one, _count) for one in runs]
        try:
            while True:
                finished, pending = concurrent.futures.wait(
                    futures, _POLL_SECONDS
                )
                bar.update(done.value - bar.n)
                for future in finished:
                    future.result()
                if not pending:
                    return [future.result() for future in futures]
        except concurrent.futures.BrokenExecutor:
            raise exceptions.Error(
                'a simulation process was killed, perhaps for lack of '
                'memory: try fewer --jobs'
            ) from None
        finally:
            done.value = -1  # stops the runs that are under way
            pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _fixed_hashes() -> Iterator[None]:
    """Nova and Placement list hosts and candidates in the order of sets."""
    is_ours = 'PYTHONHASHSEED' not in os.environ
    os.environ.setdefault('PYTHONHASHSEED', '0')
    try:
        yield
    finally:
        if is_ours:
            del os.environ['PYTHONHASHSEED']


def _start_worker(done: Any, level: int) -> None:
    global _requests_done
    _requests_done = done
    offline.skip_route_lookup()
    warnings.simplefilter('ignore')
    logging.basicConfig(level=level, format='%(message)s')


def _count() -> None:
    with _requests_done.get_lock():
        if _requests_done.value < 0:
            raise concurrent.futures.CancelledError
        _requests_done.value += 1


def _run_one(
    plan: ComparisonPlan,
    number: int,
    seed: int,
    on_request: Callable[[], object],
) -> outcome.Outcome:
    from rp_weigher.simulator import replay

    found = replay.run(
        plan.cloud,
        plan.load,
        plan.configurations[number],
        seed,
        plan.real_placement,
        on_request,
        plan.burst,
        plan.series,
    )
    if seed != plan.seeds[0]:
        found.hosts.clear()  # only one run is drawn
    return found
