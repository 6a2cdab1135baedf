"""The hosts that ``plan consolidate`` empties on BalCon's instances.

Run ``python -m benchmarks.exchanges DIRECTORY``, with the JSON files of
andreigudkov/BalCon. Each plan is replayed on bare numbers, move by move.
"""

import argparse
import json
import pathlib
import time

import numpy as np

from benchmarks import planning
from benchmarks.planning_model import Guest
from benchmarks.planning_model import Kind
from benchmarks.planning_model import Site
from rp_weigher.sandbox.nova import offline


def site_of(path: pathlib.Path) -> Site:
    instance = json.loads(path.read_text())
    roots = np.array([[h['cpu'], h['mem']] for h in instance['hosts']])
    site = Site(roots, np.zeros((len(roots), 0, 1), np.int64))
    for vm, host in zip(instance['vms'], instance['mapping'], strict=True):
        site.add(Guest(Kind(vm['cpu'], vm['mem'], 0, (0,)), host, ()))
    return site


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory', type=pathlib.Path)
    args = parser.parse_args()
    offline.require_sim_extra('nova', 'placement', 'numpy')
    from rp_weigher.planner import consolidate

    for path in sorted(args.directory.glob('*.json')):
        site, start = site_of(path), time.process_time()
        with planning.context_of(site, [], None, only='hosts') as context:
            steps = consolidate.plan(context).steps
        seconds = time.process_time() - start
        guests = {f'server-{n}': g for n, g in enumerate(site.guests)}
        for step in steps:
            old = guests[step.server]
            target = int(step.target.removeprefix('host-'))
            guests[step.server] = old._replace(host=target)
            site.add(guests[step.server])
            if (site.roots < 0).any():
                raise AssertionError(f'there is no room for {step}')
            site.remove(old)
        print(
            f'{path.stem}: {(site.population() == 0).sum()} of '
            f'{len(site.roots)} hosts emptied, {len(steps)} moves, '
            f'{seconds:.1f} s',
            flush=True,
        )


if __name__ == '__main__':
    main()
