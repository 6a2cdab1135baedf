"""Many boots at once on the real cloud, with a scheduler worker killed midway.

It needs the environment of ``tox -e cloud``. Each scheduler gets a new cloud.
"""

import argparse
import collections
from collections.abc import Iterator, Sequence
from concurrent import futures
import contextlib
import itertools
import os
import pathlib
import signal
import tempfile
import threading
import time
from typing import Any

from benchmarks import load_boots
from rp_weigher.records import metrics_file
from rp_weigher.tests.cloud.rig import agents
from rp_weigher.tests.cloud.rig import deployment
from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig import processes
from rp_weigher.tests.cloud.rig import scheduler

SIDES = ('stock', 'rp-weigher')
# In seconds.
STALL = 10
# How many requests are sent into the stall.
STALLED = 4


def run(cloud: Any, side: str, args: argparse.Namespace) -> dict[str, int]:
    boots, at_a_time = args.boots, args.at_a_time
    hardware.install(cloud.api)
    tenant = load_boots.Tenant(cloud.api, at_a_time, args.prefer_traits)
    if side == 'stock':
        cloud.scheduler.run(weight_classes=scheduler.STOCK)
    else:
        cloud.scheduler.run(
            resource_provider_topology_levels='rack',
            resource_provider_metrics_directory=cloud.directory,
        )
    hosts = deployment.HOSTS if args.has_pressure else ()
    pressing = [agents.Agent(cloud, host) for host in hosts]
    counts = collections.Counter[str]()
    done, started = threading.Event(), time.monotonic()
    with (
        futures.ThreadPoolExecutor(at_a_time + 2) as pool,
        futures.ThreadPoolExecutor(STALLED) as aside,
    ):
        flaps = pool.submit(agents.flap, pressing, done)
        watching = pool.submit(tenant.watch, done)
        try:
            requests = load_boots.requests(boots - STALLED)
            sent = [pool.submit(tenant.boot, *each) for each in requests]
            for request in futures.as_completed(sent):
                before = counts['boots']
                counts.update(request.result())
                if before < boots // 2 <= counts['boots']:
                    stalled = _stall(cloud, tenant, aside, args.kills)
                if before // 50 < counts['boots'] // 50:
                    seconds = time.monotonic() - started
                    print(f'{side}, {seconds:.0f} s: {dict(counts)}')
            for request in stalled:
                counts.update(request.result())
        finally:
            done.set()
            pool.shutdown(wait=False, cancel_futures=True)
        watching.result()
        if args.kills and not counts[load_boots.HELD]:
            print('The killed worker held no request: run it again.')
        counts['pressure flaps'] = flaps.result() or 0
    for agent in pressing:
        agent.stop()
    counts['seconds'] = round(time.monotonic() - started)
    counts['fullest, in %'] = round(100 * tenant.fullest)
    tenant.delete_all()
    counts['allocations left at the end'] = _left_over(cloud)
    log = cloud.scheduler.process.log()
    if side != 'stock':
        counts['warnings of ours'] = len(cloud.scheduler.complaints())
        counts['placements logged'] = log.count(' goes to ')
        counts['placements in the metrics'] = _placements(cloud.directory)
    return counts


def _stall(
    cloud: Any, tenant: load_boots.Tenant, pool: futures.Executor, kills: bool
) -> list[futures.Future[dict[str, int]]]:
    """While Placement stalls, each worker holds a few new requests."""
    start = threading.Barrier(STALLED + 1)
    sent = [
        pool.submit(tenant.boot, f'stalled{number}', 'plain', start)
        for number in range(STALLED)
    ]
    start.wait()
    with cloud.stalling('placement'):
        time.sleep(STALL)
        if kills:
            cloud.scheduler.workers()[0].kill()
    return sent


def _left_over(cloud: Any) -> int:
    cloud.supervisor.wait(
        'the servers to go', lambda: not cloud.api.servers(), every=2
    )
    # A compute node frees an allocation just after it has deleted a server.
    for _ in itertools.takewhile(lambda _: cloud.api.allocations(), range(10)):
        time.sleep(3)
    return len(cloud.api.allocations())


def _placements(directory: pathlib.Path) -> int:
    lines = (directory / metrics_file.NAME).read_text().splitlines()
    ours = [each for each in lines if each.startswith('rp_weigher_placements')]
    return round(sum(float(line.split()[-1]) for line in ours))


@contextlib.contextmanager
def new_cloud(
    side: str, logs: str | None, hosts: Sequence[str] = deployment.HOSTS
) -> Iterator[Any]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for variable in list(filter(processes.is_foreign, os.environ)):
        del os.environ[variable]
    with contextlib.ExitStack() as stack:
        parent = logs or stack.enter_context(tempfile.TemporaryDirectory())
        directory = pathlib.Path(parent, side).absolute()
        directory.mkdir(parents=True)
        yield stack.enter_context(deployment.running(directory, hosts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--boots', type=int, default=400)
    parser.add_argument('--at-a-time', type=int, default=50)
    parser.add_argument(
        '--prefer-traits',
        action='store_true',
        help="have two flavors prefer the small hosts' traits",
    )
    parser.add_argument(
        '--no-pressure',
        dest='has_pressure',
        action='store_false',
        help='run no pressure agent, so that no host is avoided',
    )
    parser.add_argument(
        '--no-kill',
        dest='kills',
        action='store_false',
        help='kill no worker: its requests take five minutes to time out',
    )
    parser.add_argument('--only', choices=SIDES)
    parser.add_argument('--logs', help="keep the services' logs under here")
    args = parser.parse_args()
    for side in [args.only] if args.only else SIDES:
        with new_cloud(side, args.logs) as cloud:
            counts = run(cloud, side, args)
        print(f'\n{side}')
        for name, count in counts.items():
            print(f'  {name}: {count}', flush=True)


if __name__ == '__main__':
    main()
