"""Times the pressure agent over a fleet, and takes its peak memory.

The installed command runs against a real Placement on SQLite and a real
Prometheus, with the default queries. Times include starting Python.
"""

import argparse
from collections.abc import Iterator
import importlib
import pathlib
import shutil
import subprocess
import sys
import tempfile
import time
from typing import Any

from rp_weigher.clients import placement
from rp_weigher.pressure import scopes
from rp_weigher.scoring import cpu_load
from rp_weigher.tests import placement_server

# The tests' servers have no annotations, so keep them from the type checker.
rig = importlib.import_module('rp_weigher.tests.integration.pressure.rig')
servers = importlib.import_module('rp_weigher.tests.http_servers')

SHARED = {'VCPU': 8, 'MEMORY_MB': 65536}
SCRAPE_SECONDS = 2
WINDOW_SECONDS = 3 * SCRAPE_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--hosts', type=int, default=1000)
    parser.add_argument(
        '--children', type=int, default=4, help='child providers on each host'
    )
    parser.add_argument(
        '--load', action='store_true', help='time the load traits instead'
    )
    args = parser.parse_args()
    if not shutil.which('prometheus'):
        sys.exit('This benchmark needs the prometheus program on PATH.')
    with (
        tempfile.TemporaryDirectory() as directory,
        placement_server.PlacementServer() as cloud,
    ):
        names = [f'node{number}' for number in range(args.hosts)]
        for name in names:
            root = cloud.add_provider(
                f'{name}.example.test', SHARED, rig.OTHERS
            )
            for child in range(args.children):
                cloud.add_provider(f'{name}_device{child}', parent=root)
        print(f'{args.hosts} hosts, {args.children} child providers each')
        for row in run_cases(pathlib.Path(directory), cloud, names, args.load):
            print(row, flush=True)


def run_cases(
    directory: pathlib.Path,
    cloud: placement_server.PlacementServer,
    names: list[str],
    only_load: bool,
) -> Iterator[str]:
    client = placement.Client(cloud.adapter())
    agent = rig.Rig(directory, cloud.url)
    with (
        servers.Exporter() as exporter,
        servers.run_prometheus(
            directory, exporter, f'{SCRAPE_SECONDS}s'
        ) as url,
    ):
        agent.use_prometheus(url, rate_window=f'{WINDOW_SECONDS}s')
        if only_load:
            yield from time_load(agent, exporter, client, names)
            return
        agent.options['pressure']['publish_load'] = False
        for label, loaded, flag in (
            ('1% of hosts change', len(names) // 100, '--once'),
            ('nothing changes', len(names) // 100, '--once'),
            ('the other 99% change', len(names), '--once'),
            ('--clear', 0, '--clear'),
        ):
            for number, name in enumerate(names):
                exporter.set_load(name, cpu=90 if number < loaded else 5)
            time.sleep(WINDOW_SECONDS + SCRAPE_SECONDS)
            seconds, peak = measure([rig.COMMAND, *agent.argv(flag)])
            found = len(scopes.find_all_holders(client))
            if found != loaded:
                sys.exit(f'{label}: {found} hosts have a trait, not {loaded}')
            yield f'{label:30} {seconds:6.1f} s {peak / 1e6:6.0f} MB'


def time_load(
    agent: Any, exporter: Any, client: placement.Client, names: list[str]
) -> Iterator[str]:
    """Whole cycles of a running agent, each of which measures the load."""
    agent.options['pressure'].update(load_interval=0.1, load_window=1)
    worker, few = agent.build(), len(names) // 20
    for label, changing, percent in (
        ('every host gets a trait', len(names), 35),
        ('nothing changes', 0, 0),
        *(('5% of hosts change', few, percent) for percent in (75, 55, 95)),
    ):
        for name in names[:changing]:
            exporter.set_load(name, busy=[percent] * SHARED['VCPU'])
        time.sleep(WINDOW_SECONDS + SCRAPE_SECONDS)
        started = time.monotonic()
        worker.run_cycle()
        seconds = time.monotonic() - started
        trait = cpu_load.trait_for(percent / 100)
        if (found := len(client.list_providers(required=trait))) != changing:
            sys.exit(f'{label}: {found} hosts have {trait}, not {changing}')
        yield f'{label:30} {seconds:6.1f} s'


def measure(command: list[str]) -> tuple[float, int]:
    """Return the seconds and peak resident bytes that a command takes."""
    started = time.monotonic()
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        # The peak in rusage would start from this process's own size.
        status = pathlib.Path(f'/proc/{process.pid}/status')
        while process.poll() is None:
            for line in status.read_text().splitlines():
                if line.startswith('VmHWM:'):
                    peak = int(line.split()[1]) * 1024
            time.sleep(0.02)
    if process.returncode:
        sys.exit('The agent failed.')
    return time.monotonic() - started, peak


if __name__ == '__main__':
    main()
