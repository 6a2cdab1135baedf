"""Servers on loopback, for the agent and for the metrics."""

import contextlib
from http import server
import json
import os
import shutil
import socket
import subprocess
import threading
import time
import types

import pytest
import requests

PASSWORD = 'correct-horse'


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, 'gave up waiting'
        time.sleep(0.05)


class Server(contextlib.AbstractContextManager):
    """Serves ``answer(request)``. ``stop`` and ``start`` keep the port."""

    port = 0
    _httpd = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.stop()

    @property
    def url(self):
        return f'http://127.0.0.1:{self.port}'

    def start(self):
        answer = self.answer

        class Handler(server.BaseHTTPRequestHandler):
            def do_GET(self):
                length = int(self.headers.get('Content-Length', 0))
                self.body = self.rfile.read(length)
                status, headers, body = answer(self)
                # The client may have stopped waiting.
                with contextlib.suppress(ConnectionError):
                    self.send_response(status)
                    for item in headers.items():
                        self.send_header(*item)
                    self.end_headers()
                    self.wfile.write(body)

            do_POST = do_PUT = do_DELETE = do_GET

            def log_message(self, *args):
                pass

        self._httpd = server.ThreadingHTTPServer(
            ('127.0.0.1', self.port), Handler
        )
        self.port = self._httpd.server_port
        threading.Thread(
            target=self._httpd.serve_forever, args=[0.01], daemon=True
        ).start()

    def stop(self):
        if self._httpd:
            self._httpd.shutdown()
            self._httpd.server_close()
            self._httpd = None


class Proxy(Server):
    """Records requests. ``intercept`` may return a status in their place."""

    def __init__(self, target):
        self._target = target
        self.requests = []
        self.intercept = lambda request: None

    def writes(self):
        return [r.path for r in self.requests if r.command != 'GET']

    def answer(self, request):
        self.requests.append(request)
        if status := self.intercept(request):
            return status, {}, b'<html>Not today</html>'
        response = requests.request(
            request.command,
            self._target + request.path,
            headers=dict(request.headers),
            data=request.body,
        )
        return response.status_code, {}, response.content


class Keystone(Server):
    """Stands in for Keystone: gives the token "admin" for ``PASSWORD``."""

    def __init__(self, endpoints):
        self.endpoints = endpoints

    def options(self):
        return {
            'auth_type': 'password',
            'auth_url': self.url,
            'username': 'agent',
            'password': PASSWORD,
            'project_name': 'service',
            'user_domain_name': 'Default',
            'project_domain_name': 'Default',
        }

    def answer(self, request):
        if request.command == 'GET':
            links = [{'rel': 'self', 'href': f'{self.url}/v3'}]
            version = {'id': 'v3.14', 'status': 'stable', 'links': links}
            return 200, {}, json.dumps({'version': version}).encode()
        if PASSWORD.encode() not in request.body:
            return 401, {}, b'{}'
        catalog = [
            {'type': kind, 'endpoints': [{'interface': 'public', 'url': url}]}
            for kind, url in self.endpoints.items()
        ]
        token = {'expires_at': '2999-01-01T00:00:00Z', 'catalog': catalog}
        body = json.dumps({'token': token}).encode()
        return 201, {'X-Subject-Token': 'admin'}, body


class Exporter(Server):
    """Has node_exporter's metrics, for any number of hosts."""

    def __init__(self):
        self._lock = threading.Lock()
        self._rates = {}
        self._totals = {}
        # What uname says, by the host's address.
        self.names = {}
        # By UUID: the CPUs that it keeps busy, and the exporter that says so.
        self.servers = {}
        self._epoch = time.time() - time.monotonic()
        self._advanced_at = time.monotonic()

    def set_load(
        self,
        host,
        cpu=0,
        memory=0,
        io=0,
        sent=0,
        drops=0,
        link='eno1',
        busy=(5,),
        disk=None,
        nfs=0,
    ):
        """Take percentages. Each host also has a tap that looks swamped."""
        rates = {
            (f'pressure_{name}_waiting_seconds', ''): value / 100
            for name, value in (('cpu', cpu), ('memory', memory), ('io', io))
        }
        if disk is not None:
            rates['disk_io_time_seconds', 'sda'] = disk / 100
            rates['nfs_rpcs', ''] = nfs
        for number, percent in enumerate(busy):
            for mode, share in (('user', percent), ('idle', 100 - percent)):
                labels = f'",cpu="{number}",mode="{mode}'
                rates['cpu_seconds', labels] = share / 100
        for device, use, lost in ((link, sent, drops), ('tap1', 500, 50)):
            rates['network_transmit_bytes', device] = use * 1e6
            rates['network_receive_bytes', device] = 0
            rates['network_transmit_packets', device] = 0
            rates['network_receive_packets', device] = (100 - lost) * 1000
            rates['network_transmit_drop', device] = 0
            rates['network_receive_drop', device] = lost * 1000
        with self._lock:
            self._advance()
            self._rates[host] = rates

    def remove(self, *hosts):
        with self._lock:
            for host in hosts or list(self._rates):
                del self._rates[host]

    def _advance(self):
        then, self._advanced_at = self._advanced_at, time.monotonic()
        for host, rates in self._rates.items():
            for key, rate in rates.items():
                self._totals[host, key] = self._totals.get(
                    (host, key), 0
                ) + rate * (self._advanced_at - then)

    def answer(self, request):
        lines = []
        with self._lock:
            self._advance()
            # With its own time, a sample is exact however late the scrape.
            now = self._epoch + self._advanced_at
            stamp = round(1000 * now)
            for uuid, (cpus, kind) in list(self.servers.items()):
                lines += _server_lines(uuid, kind, cpus * now, stamp)
            for host, rates in self._rates.items():
                if node := self.names.get(host):
                    labels = f'{{instance="{host}:9100",nodename="{node}"}}'
                    lines.append(f'node_uname_info{labels} 1')
                for name, device in rates:
                    labels = f'{{instance="{host}:9100",device="{device}"}}'
                    total = self._totals[host, (name, device)]
                    at = f' {stamp}' * (name == 'cpu_seconds')
                    lines.append(f'node_{name}_total{labels} {total}{at}')
                    if name == 'network_transmit_bytes':
                        lines.append(f'node_network_speed_bytes{labels} 1e8')
        headers = {'Content-Type': 'text/plain; version=0.0.4'}
        return 200, headers, '\n'.join([*lines, '']).encode()


def _server_lines(uuid, kind, seconds, stamp):
    if kind == 'ceilometer':
        return [f'ceilometer_cpu{{resource="{uuid}"}} {seconds * 1e9} {stamp}']
    domain = f'domain="instance-{uuid[:8]}"'
    return [
        f'libvirt_domain_info_cpu_time_seconds_total{{{domain}}} {seconds} '
        f'{stamp}',
        f'libvirt_domain_openstack_info{{{domain},instance_id="{uuid}"}} 1',
    ]


def need_program(name):
    if not shutil.which(name):
        stop = pytest.fail if os.environ.get('CI') == 'true' else pytest.skip
        stop(f'needs the {name} program on PATH: see bindep.txt')


def _free_port():
    with socket.create_server(('127.0.0.1', 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def run_monitoring(directory, textfiles):
    """Yield a function that puts PromQL to a real Prometheus.

    That scrapes a real node_exporter, which reads only ``textfiles``.
    """
    need_program('prometheus-node-exporter')
    exporter = types.SimpleNamespace(port=_free_port())
    command = [
        'prometheus-node-exporter',
        f'--web.listen-address=127.0.0.1:{exporter.port}',
        '--collector.disable-defaults',
        '--collector.textfile',
        f'--collector.textfile.directory={textfiles}',
        '--log.level=error',
    ]

    def ask(query):
        answer = requests.get(f'{url}/api/v1/query', {'query': query}).json()
        return [float(each['value'][1]) for each in answer['data']['result']]

    with subprocess.Popen(command) as process:
        try:
            with run_prometheus(directory, exporter) as url:
                yield ask
        finally:
            process.kill()


@contextlib.contextmanager
def run_prometheus(directory, exporter, scrape_interval='200ms'):
    """Yield the URL of a real Prometheus that has scraped ``exporter``."""
    need_program('prometheus')
    job = {
        'job_name': 'node',
        'honor_labels': True,
        'scrape_interval': scrape_interval,
        'static_configs': [{'targets': [f'127.0.0.1:{exporter.port}']}],
    }
    config = directory / 'prometheus.yml'
    config.write_text(json.dumps({'scrape_configs': [job]}))
    address = f'127.0.0.1:{_free_port()}'
    command = [
        'prometheus',
        f'--config.file={config}',
        f'--storage.tsdb.path={directory / "data"}',
        f'--web.listen-address={address}',
        '--log.level=error',
    ]

    def has_scraped():
        assert process.poll() is None, 'Prometheus has exited'
        with contextlib.suppress(requests.RequestException):
            url = f'http://{address}/api/v1/query?query=up'
            return requests.get(url).json()['data']['result']

    with subprocess.Popen(command) as process:
        try:
            wait_for(has_scraped)
            yield f'http://{address}'
        finally:
            process.kill()
