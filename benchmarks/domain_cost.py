"""What levels and rules add to a whole request for several servers."""

import argparse
import gc
import logging
import os
import statistics
from typing import Any, NamedTuple
import warnings

from benchmarks import whole_request_cases
from rp_weigher.cloud.data import Cloud, Flavor, uuid_for
from rp_weigher.sandbox.nova import offline

HOSTS_A_RACK, RACKS_A_POD = 20, 10


class Case(NamedTuple):
    policy: str | None
    specs: dict[str, str]


CASES = {
    'no group, no rule': Case(None, {}),
    'soft anti-affinity, no rule': Case('soft-anti-affinity', {}),
    'together(rack) required': Case(
        None, {'rp_weigher:require': 'together(rack)'}
    ),
    'together(rack) preferred': Case(
        None, {'rp_weigher:prefer': 'together(rack)'}
    ),
    'apart(rack) required': Case(None, {'rp_weigher:require': 'apart(rack)'}),
    'apart(rack) preferred': Case(None, {'rp_weigher:prefer': 'apart(rack)'}),
}


def racked_cloud(hosts: int) -> Cloud:
    cloud = whole_request_cases.sized('plain', hosts).cloud()
    names = [host.name for host in cloud.hosts]
    for rack, first in enumerate(range(0, len(names), HOSTS_A_RACK)):
        cloud.add_aggregate(
            f'rack {rack}',
            names[first : first + HOSTS_A_RACK],
            {'pod': str(rack // RACKS_A_POD), 'rack': str(rack)},
        )
    return cloud


def seconds(scheduler: Any, case: Case, variant: str, count: int) -> float:
    """With "no levels" and "stock" the flavor has no rule either."""
    import nova.conf

    servers = [uuid_for(f'server {number}') for number in range(count)]
    has_levels = variant == 'levels'
    nova.conf.CONF.set_override(
        'resource_provider_topology_levels',
        ['pod', 'rack'] * has_levels,
        'filter_scheduler',
    )
    specs = case.specs if has_levels else {}
    spec = scheduler.spec(Flavor('flavor', 4, 8192, 20, specs))
    if case.policy:
        spec.instance_group = scheduler.server_group(case.policy, servers)
    hosts = scheduler.manager.host_manager
    everyone = hosts.weighers
    if variant == 'stock':
        hosts.weighers = [w for w in everyone if w is not scheduler.weigher]
    gc.collect()
    before = sum(scheduler.services.seconds())
    if not scheduler.select(spec, servers):
        raise RuntimeError('the benchmark request found no host')
    taken: float = sum(scheduler.services.seconds()) - before
    hosts.weighers = everyone
    for server in servers:
        scheduler.manager.placement_client.delete_allocation_for_instance(
            scheduler.context(), server, force=True
        )
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--rounds', type=int, default=3)
    parser.add_argument('--hosts', type=int, default=1000)
    parser.add_argument('--servers', type=int, default=32)
    args = parser.parse_args()
    warnings.simplefilter('ignore')
    logging.basicConfig(level=logging.INFO, filename=os.devnull)
    offline.require_sim_extra('nova', 'placement')
    from benchmarks import services
    from rp_weigher.sandbox.nova import local_scheduler

    overrides: local_scheduler.Overrides = {
        'filter_scheduler': {'weight_classes': local_scheduler.WITH_PLUGIN}
    }
    cloud = racked_cloud(args.hosts)
    with (
        services.running() as running,
        services.Scheduler(running, cloud, overrides) as scheduler,
    ):
        for title, case in CASES.items():
            samples: dict[str, list[float]] = {}
            for _ in range(args.rounds):
                for variant in ('stock', 'no levels', 'levels'):
                    taken = seconds(scheduler, case, variant, args.servers)
                    samples.setdefault(variant, []).append(taken)
            stock, without, ours = map(statistics.median, samples.values())
            print(
                f'{title}: {ours:.2f} s, {ours / stock:.2f}x stock, '
                f'{ours / without:.2f}x no levels (at most 1.10x)',
                flush=True,
            )


if __name__ == '__main__':
    main()
