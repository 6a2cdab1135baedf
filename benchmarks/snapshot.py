"""Times snapshot, then explain and check on its file, on a large cloud.

The installed command reads a real Placement, on SQLite, which serves one
request at a time on loopback. Nova's listings come from a stand-in, and
have no servers.
Times include starting Python.
"""

import argparse
from collections.abc import Callable
import contextlib
from http import server
import json
import os
import pathlib
import subprocess
import sys
import tempfile
import threading
import time
from typing import Any
from urllib import parse

import os_traits

from rp_weigher.cloud import snapshot_layout
from rp_weigher.cloud.data import Cloud
from rp_weigher.sandbox.nova import offline

CONF = """[filter_scheduler]
weight_classes = nova.scheduler.weights.all_weighers,rp_weigher.all_weighers
"""
# As many as a libvirt host reports.
TRAITS = os_traits.get_traits('HW_CPU_X86')[:60]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--hosts', type=int, default=1000)
    parser.add_argument(
        '--children', type=int, default=0, help='child providers on each host'
    )
    args = parser.parse_args()
    offline.require_sim_extra('nova', 'placement')
    from rp_weigher.sandbox.placement import local_placement

    cloud = make_cloud(args.hosts, args.children)
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        placement = stack.enter_context(local_placement.LocalPlacement())
        placement.load(cloud)
        httpd = stack.enter_context(serve(cloud, placement.client))
        stack.callback(httpd.shutdown)
        path, conf = (pathlib.Path(directory, n) for n in ('s.json', 'n.conf'))
        conf.write_text(CONF)
        env = {k: v for k, v in os.environ.items() if k[:3] != 'OS_'} | {
            'OS_AUTH_TYPE': 'admin_token',
            'OS_ENDPOINT': f'http://127.0.0.1:{httpd.server_port}',
            'OS_TOKEN': 'admin',
        }
        print(f'{args.hosts} hosts, {len(cloud.providers)} providers')
        files = ['--snapshot', str(path), '--config-file', str(conf)]
        run(['snapshot', str(path)], env)
        print(f'file: {path.stat().st_size / 2**20:.1f} MiB')
        run(['explain', *files, '--vcpus=2', '--ram=2048'], env)
        run(['check', *files], env)


def make_cloud(hosts: int, children: int) -> Cloud:
    cloud = Cloud()
    for number in range(hosts):
        name, used = f'node{number}', number % 60
        inventories = {
            'VCPU': (64, used),
            'MEMORY_MB': (262144, used * 4096),
            'DISK_GB': (2000, used * 20),
        }
        cloud.add_host(name, inventories, TRAITS)
        for child in range(children):
            cloud.add_provider(f'{name}_gpu{child}', {'VGPU': 4}, parent=name)
    return cloud


def serve(cloud: Cloud, placement: Any) -> server.HTTPServer:
    hypervisors = [
        dict.fromkeys((*snapshot_layout.REPORTED, 'disk_available_least'))
        | {
            'id': host.uuid,
            'service': {'host': host.name},
            'hypervisor_hostname': host.name,
            'running_vms': 10,
            'hypervisor_type': 'QEMU',
            'hypervisor_version': 8002000,
            'status': 'enabled',
            'state': 'up',
        }
        for host in cloud.hosts
    ]
    after = {host.uuid: number for number, host in enumerate(cloud.hosts, 1)}

    class Handler(server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = parse.urlsplit(self.path)
            if url.path.startswith(('/os-', '/flavors', '/servers')):
                query = dict(parse.parse_qsl(url.query))
                first = after.get(query.get('marker', ''), 0)
                page = hypervisors[first:][: int(query.get('limit', 0))]
                lists: dict[str, Any] = {'hypervisors': page}
                empty = 'aggregates', 'flavors', 'servers', 'server_groups'
                lists |= {key: [] for key in empty}
                status, body = 200, json.dumps(lists).encode()
            else:
                answer = placement.get(self.path, headers=dict(self.headers))
                status, body = answer.status_code, answer.content
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    class Server(server.HTTPServer):
        request_queue_size = 128

    httpd = Server(('127.0.0.1', 0), Handler)
    threading.Thread(target=httpd.serve_forever, daemon=True).start()
    return httpd


# A child's peak memory starts from its parent's, so a small parent reports it.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def run(
    arguments: list[str],
    env: dict[str, str],
    served_so_far: Callable[[], float] = time.process_time,
) -> None:
    command = pathlib.Path(sys.executable).with_name('rp-weigher')
    start, served = time.monotonic(), served_so_far()
    done = subprocess.run(
        [sys.executable, '-c', _MEASURE, command, *arguments],
        env=env,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    seconds, mib = map(float, done.stdout.split())
    print(
        f'{arguments[0]}: {time.monotonic() - start:.1f} s; CPU: '
        f'{seconds:.1f} s in the command, '
        f'{served_so_far() - served:.1f} s in the services; '
        f'peak memory: {mib:.0f} MiB',
        flush=True,
    )


if __name__ == '__main__':
    main()
