"""How long ``capacity --without-each host`` takes on a large cloud.

Run ``python -m benchmarks.losses``.
"""

import argparse
import resource
import time

from benchmarks import maintenance
from rp_weigher.cloud.data import uuid_for
from rp_weigher.sandbox.nova import offline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--hosts', type=int, default=1000)
    parser.add_argument('--load', type=float, default=0.7)
    parser.add_argument(
        '--shared-storage', action='store_true', help='give all hosts one pool'
    )
    parser.add_argument(
        '--full-pool', action='store_true', help='one pool, which is the limit'
    )
    args = parser.parse_args()
    offline.require_sim_extra('nova', 'placement', 'numpy')
    from rp_weigher.capacity import count
    from rp_weigher.capacity import result
    from rp_weigher.conf import nova_conf
    from rp_weigher.sandbox import workbench

    site = maintenance.equal(args.hosts, args.load, maintenance.SMALLER, 0)
    cloud = site.cloud([])
    if args.shared_storage or args.full_pool:
        maintenance.add_shared_storage(cloud)
    if args.full_pool:
        disk = cloud.providers[uuid_for('pool')].inventories['DISK_GB']
        disk.total = disk.used * 21 // 20
    start = time.process_time()
    with workbench.opened(cloud, nova_conf.NovaConf([])) as bench:
        report = count.report(bench, result.Question(without_each='host'))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f'{args.hosts} hosts, {len(site.guests)} servers, {len(report.rows)} '
        f'rows: {time.process_time() - start:.0f} s, {peak:.0f} MiB; '
        f'{sum(bool(loss.stuck) for loss in report.losses)} losses fail'
    )


if __name__ == '__main__':
    main()
