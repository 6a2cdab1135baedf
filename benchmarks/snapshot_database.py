"""Times "snapshot --from-database" on a large cloud, and loading its file.

The databases are on MariaDB, and Placement has its own process. Times include
starting Python.
"""

import argparse
import dataclasses
import os
import pathlib
import tempfile
import time

from benchmarks import snapshot as timing
from benchmarks import whole_request_cases
from rp_weigher.cloud import snapshot
from rp_weigher.sandbox.nova import offline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--hosts', type=int, default=1000)
    parser.add_argument('--servers', type=int, default=20_000)
    parser.add_argument(
        '--gpus', action='store_true', help='8 child providers on each host'
    )
    parser.add_argument(
        '--archived', type=int, default=0, help='read with --history'
    )
    args = parser.parse_args()
    offline.require_sim_extra('nova', 'placement')
    from benchmarks import services
    from benchmarks import snapshot_rows

    cloud = dataclasses.replace(
        whole_request_cases.CASES['plain'],
        hosts=args.hosts,
        devices=('gpu',) if args.gpus else (),
    ).cloud()
    with services.running() as running, tempfile.TemporaryDirectory() as name:
        scheduler = services.Scheduler(running, cloud, {})
        with scheduler:
            snapshot_rows.add_servers(scheduler, args.servers)
            if args.archived:
                snapshot_rows.archive(scheduler, args.archived)
        path, conf = pathlib.Path(name, 's.json'), pathlib.Path(name, 'n.conf')
        conf.write_text(
            f'[api_database]\nconnection = {running.urls["nova_api"]}\n'
            f'[placement]\nauth_type = admin_token\ntoken = admin\n'
            f'endpoint = {running.placements[False].get_endpoint()}\n'
        )
        print(f'{args.hosts} hosts, {len(cloud.providers)} providers')
        timing.run(
            [
                'snapshot',
                str(path),
                '--from-database',
                *(['--history=1'] if args.archived else []),
                f'--config-file={conf}',
            ],
            dict(os.environ),
            lambda: sum(running.seconds()[1:]),
        )
        start = time.process_time()
        saved = snapshot.load(str(path))
        whole = [
            server
            for server in saved.servers.values()
            if server.host and server.allocations and server.image_properties
        ]
        print(
            f'file: {path.stat().st_size / 2**20:.1f} MiB, {len(whole)} '
            f'servers and {len(saved.deleted)} deleted ones; '
            f'loaded in {time.process_time() - start:.1f} s of CPU'
        )


if __name__ == '__main__':
    main()
