"""The waves of ``plan maintain``, beside Ganeti's hroller and a bound.

Run ``python -m benchmarks.maintenance equal``, ``... large``, or
``... traces --data DATA``. hroller is in Debian's ganeti-htools-3.0.
"""

import argparse
import math
import pathlib
import random
import resource
import subprocess
import tempfile
import time

import numpy as np

from benchmarks import planning
from benchmarks import planning_sites as sites
from benchmarks.planning_model import Guest
from benchmarks.planning_model import Kind
from benchmarks.planning_model import Site
from rp_weigher.cloud.data import Cloud
from rp_weigher.sandbox.nova import offline

HROLLER = pathlib.Path('/usr/lib/ganeti/3.0/usr/bin/hroller')
LOADS = 0.6, 0.7, 0.8, 0.9
# Of an equal host. Its CPUs never run out.
CPUS, GIB = 256, 256
# Sizes in GiB that put ten servers on such a host, at 70%.
SMALLER = [4, 8, 16, 16, 32, 32]


def equal(hosts: int, load: float, sizes: list[int], seed: int) -> Site:
    """Servers of these sizes, in GiB, go to any host that has room.

    The last one takes the cloud just past the load.
    """
    chance = random.Random(seed)
    roots = np.tile([CPUS, GIB * 1024], (hosts, 1))
    site = Site(roots, np.zeros((hosts, 0, 1), np.int64))
    left = load * hosts * GIB
    while left >= 0:
        gib = chance.choice(sizes)
        if able := np.flatnonzero(site.roots[:, 1] >= gib * 1024).tolist():
            kind = Kind(max(gib // 4, 1), gib * 1024, 0, (0,))
            site.add(Guest(kind, chance.choice(able), ()))
            left -= gib
    return site


def add_shared_storage(cloud: Cloud) -> None:
    """Every server has 10 GB on one pool."""
    used = 10 * len(cloud.servers)
    pool = cloud.add_provider(
        'pool', {'DISK_GB': (10 * used, used)}, ['MISC_SHARES_VIA_AGGREGATE']
    )
    for provider in cloud.providers.values():
        provider.aggregates.add(pool.uuid)
    for flavor in cloud.flavors.values():
        flavor.disk_gb = 10
    for server in cloud.servers.values():
        server.allocations = {
            **(server.allocations or {}),
            pool.uuid: {'DISK_GB': 10},
        }


def bound(site: Site) -> int:
    """No wave can take more of a class out of service than is free of it."""
    empty, waves = site.emptied(), 1
    sizes = np.hstack([empty.roots, empty.parts.sum(axis=1)])
    free = np.hstack([site.roots, site.parts.sum(axis=1)]).sum(axis=0)
    for column, spare in zip(sizes.T, free, strict=True):
        hosts = np.sort(column[column > 0])
        most = int(np.count_nonzero(hosts.cumsum() <= spare))
        waves = max(
            waves,
            math.ceil(hosts.sum() / max(spare, 1)),
            math.ceil(len(hosts) / max(most, 1)),
        )
    return waves


def hroller(site: Site) -> int | None:
    """Its waves, with full evacuation; None if it is not installed."""
    if not HROLLER.exists():
        return None
    nodes = [
        f'h{n}|{GIB * 1024}|0|{free}|1000000|1000000|{CPUS}|'
        f'{"N" if n else "M"}|g|1||N|0|1|1.0'
        for n, free in enumerate(site.roots[:, 1])
    ]
    guests = [
        f's{n}|{kind.memory_mb}|1|{kind.cpus}|running|Y|h{host}||'
        f'sharedfile||1|-|N'
        for n, (kind, host, _) in enumerate(site.guests)
    ]
    parts = ['default|g|preferred||', '\n'.join(nodes), '\n'.join(guests)]
    with tempfile.NamedTemporaryFile('w') as file:
        print('\n\n'.join(parts), end='\n\n\n', file=file, flush=True)
        options = '--full-evacuation', '--no-headers', '-t', file.name
        done = subprocess.run(
            [HROLLER, *options], capture_output=True, text=True, check=True
        )
    return len(done.stdout.split())


def report(name: str, site: Site, peer: int | None = None) -> None:
    from rp_weigher.planner import maintain

    start = time.monotonic()
    most = len(site.roots)
    with planning.context_of(site, [], None, max_hosts=most) as context:
        plan = maintain.plan(context)
        waves = sum(bool(wave.hosts) for wave in context.waves)
        moves = len(context.cluster.moves)
    beside = f', hroller {peer}' if peer else ''
    print(
        f'{name}, {len(site.guests)} servers: {waves} waves (bound '
        f'{bound(site)}{beside}), {moves / len(site.guests):.2f} moves a '
        f'server, {len(plan.stuck)} stuck, {time.monotonic() - start:.1f} s',
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('case', choices=['equal', 'large', 'traces'])
    parser.add_argument('--data', type=pathlib.Path, default='data')
    parser.add_argument('--seeds', nargs='+', type=int, default=[0])
    parser.add_argument('--loads', nargs='+', type=float, default=LOADS)
    parser.add_argument(
        '--hosts', type=int, help='default: 100, or 1,000 for large'
    )
    args = parser.parse_args()
    offline.require_sim_extra('nova', 'placement', 'numpy')
    hosts = args.hosts or (1000 if args.case == 'large' else 100)
    for seed in args.seeds:
        if args.case == 'large':
            report(f'{hosts:,} hosts', equal(hosts, 0.7, SMALLER, seed))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(f'peak memory: {peak / 1024:.0f} MiB')
            continue
        for load in args.loads:
            if args.case == 'equal':
                site = equal(hosts, load, [4, 8, 16, 32, 64], seed)
                report(f'{load:.0%}', site, hroller(site))
                continue
            for trace in planning.TRACES:
                site, requests = getattr(sites, trace)(args.data, hosts, seed)
                sites.churn(site, requests, seed, sites.at_load(site, load))
                report(f'{trace} at {load:.0%}', site)


if __name__ == '__main__':
    main()
