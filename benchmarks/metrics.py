"""CPU time of the metrics, as a share of a whole request.

Too small to show in the difference of two requests, it is timed alone.
"""

import argparse
from collections.abc import Callable
import itertools
import logging
import os
import statistics
import tempfile
import time
from typing import Any
import warnings

from benchmarks import whole_request
from benchmarks import whole_request_cases
from rp_weigher.records import metrics
from rp_weigher.records import metrics_file
from rp_weigher.sandbox.nova import offline
from rp_weigher.scoring.results import listeners

REPEATS = 200


class Heard(listeners.Listener):
    """Keeps the last request's news."""

    def hosts_wanted(self) -> int:
        return 2

    def decided(self, made: Any) -> None:
        self.made = made

    def finished(self, effort: listeners.Effort) -> None:
        self.effort = effort


def seconds_of(work: Callable[[], object]) -> float:
    start = time.process_time()
    for _ in range(REPEATS):
        work()
    return (time.process_time() - start) / REPEATS


def costs(heard: Heard, directory: str) -> tuple[float, float]:
    """Of counting a request, and of a write that follows another worker's."""
    workers = [metrics_file.MetricsFile(), metrics_file.MetricsFile()]
    turns = itertools.cycle(workers)
    for worker in workers:
        worker.directory = directory

    def count() -> metrics_file.MetricsFile:
        worker = next(turns)
        tally = metrics.RequestCounter(worker.add)
        tally.decided(heard.made)
        tally.finished(heard.effort)
        return worker

    counting = seconds_of(count)
    writing = seconds_of(lambda: count().write()) - counting
    for worker in workers:
        worker.directory = None
    return counting, writing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('hosts', type=int, nargs='*', default=[10, 100, 1000])
    sizes = parser.parse_args().hosts
    warnings.simplefilter('ignore')
    logging.basicConfig(level=logging.INFO, filename=os.devnull)
    offline.require_sim_extra('nova', 'placement')
    from benchmarks import services

    ours, heard = whole_request.Variant('one line'), Heard()
    with services.running() as running, tempfile.TemporaryDirectory() as where:
        for hosts in sizes:
            case = whole_request_cases.sized('plain', hosts)
            with whole_request.runner_for(running, case) as runner:
                runner.weigher.listeners.append(heard)
                taken = [sum(runner.seconds(ours)) for _ in range(6)]
            whole = statistics.median(taken[1:])
            counting, writing = costs(heard, where)
            print(
                f'{hosts} hosts: a request {whole * 1000:.0f} ms; counting '
                f'{counting * 1000:.3f} ms ({counting / whole:.3%}); a write '
                f'{writing * 1000:.2f} ms ({writing / whole:.2%})',
                flush=True,
            )


if __name__ == '__main__':
    main()
