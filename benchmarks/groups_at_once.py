"""Server groups whose members are created in parallel, on the real cloud.

It needs the environment of ``tox -e cloud``. Each scheduler gets a new cloud.
Both have ``io_ops_weight_multiplier = 0``, and neither shuffles its hosts.
"""

import argparse
import collections
from collections.abc import Callable, Sequence
from concurrent import futures
import functools
import time
from typing import Any, NamedTuple

from benchmarks import load
from rp_weigher.tests.cloud.rig import api
from rp_weigher.tests.cloud.rig import scheduler

# A host's name begins with that of its rack. The first host is twice as large.
HOSTS = ('a0', 'a1', 'b0', 'b1', 'c0', 'c1')
AT_A_TIME = 10
WORKERS = 4
# The compute node's words.
LATE_REFUSAL = 'instance group policy was violated'


def _most_in_a_rack(hosts: Sequence[str]) -> int:
    return max(collections.Counter(host[0] for host in hosts).values())


class Case(NamedTuple):
    policy: str
    holds: Callable[[Sequence[str]], bool]
    rule: str = ''


CASES = [
    Case('affinity', lambda hosts: len(set(hosts)) == 1),
    Case('anti-affinity', lambda hosts: len(set(hosts)) == len(hosts)),
    Case('soft-affinity', lambda hosts: len(set(hosts)) == 1),
    Case('soft-anti-affinity', lambda hosts: len(set(hosts)) == len(hosts)),
    Case(
        'soft-affinity',
        lambda hosts: _most_in_a_rack(hosts) <= 2,
        'apart(rack)<=2',
    ),
    Case(
        'soft-anti-affinity',
        lambda hosts: _most_in_a_rack(hosts) == len(hosts),
        'together(rack)',
    ),
]


def run(cloud: Any, case: Case, groups: int, size: int) -> dict[str, int]:
    flavor = cloud.api.flavor(
        {'rp_weigher:require': case.rule} if case.rule else {}
    )
    made = [cloud.api.server_group(case.policy) for _ in range(groups)]
    boot = functools.partial(cloud.api.boot, flavor, 2)
    before, started = _late_refusals(cloud), time.monotonic()
    with futures.ThreadPoolExecutor(AT_A_TIME) as pool:
        sent = [
            [pool.submit(boot, {'group': group}) for _ in range(size)]
            for group in made
        ]
    counts = collections.Counter[str]()
    for members in sent:
        servers = [each.result() for each in members]
        hosts = [s[api.HOST] for s in servers if s['status'] == 'ACTIVE']
        counts['boots lost'] += size - len(hosts)
        counts['groups broken'] += bool(hosts) and not case.holds(hosts)
    counts['late refusals'] = _late_refusals(cloud) - before
    counts['seconds'] = round(time.monotonic() - started)
    return dict(counts)


def _late_refusals(cloud: Any) -> int:
    """The conductor logs each once, as the error from the last host."""
    log = (cloud.directory / 'nova-conductor.log').read_text().splitlines()
    return sum('Error from last host' in n and LATE_REFUSAL in n for n in log)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--groups', type=int, default=20)
    parser.add_argument('--members', type=int, default=len(HOSTS))
    parser.add_argument('--only', choices=load.SIDES)
    parser.add_argument('--logs', help="keep the services' logs under here")
    args = parser.parse_args()
    for side in [args.only] if args.only else load.SIDES:
        with load.new_cloud(side, args.logs, HOSTS) as cloud:
            cloud.api.add_racks({host: host[0] for host in cloud.hosts})
            cloud.scheduler.worker_count = WORKERS
            if side == 'stock':
                cloud.scheduler.run(weight_classes=scheduler.STOCK)
            else:
                cloud.scheduler.run(resource_provider_topology_levels='rack')
            for case in CASES:
                counts = run(cloud, case, args.groups, args.members)
                print(side, case.policy, case.rule, counts, flush=True)
            if side != 'stock':
                print('warnings of ours:', len(cloud.scheduler.complaints()))


if __name__ == '__main__':
    main()
