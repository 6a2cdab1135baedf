"""Reading a real Placement over HTTP, and failing to."""

import collections
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid

from keystoneauth1 import adapter
from keystoneauth1 import session
from keystoneauth1 import token_endpoint
import pytest

from rp_weigher.clients import placement
from rp_weigher.cloud import capture
from rp_weigher.cloud import capture_placement
from rp_weigher.cloud import residents
from rp_weigher.tests import commands
from rp_weigher.tests import http_servers
from rp_weigher.tests import placement_server


@pytest.fixture(scope='module')
def server():
    with placement_server.PlacementServer() as server:
        for name, used in (('roomy', 1), ('full', 64)):
            root = server.add_provider(name, {'MEMORY_MB': 64}, ['CUSTOM_A'])
            gpu = server.add_provider(f'{name}_gpu', {'VGPU': 4}, parent=root)
            server.claim(
                str(uuid.uuid4()),
                {root: {'MEMORY_MB': used}, gpu: {'VGPU': 3}},
            )
        yield server


@pytest.fixture
def proxy(server):
    with http_servers.Proxy(server.url) as proxy:
        yield proxy


def read(proxy, concurrency=2, **options):
    token = token_endpoint.Token(proxy.url, 'admin')
    client = placement.Client(
        adapter.Adapter(session.Session(token), 'placement'), backoff=0.001
    )
    found = capture_placement.providers(client, concurrency, **options)
    return {provider['name']: provider for provider in found}


def test_a_failing_request_is_tried_again(proxy):
    tries = collections.Counter()

    def fail_once(request):
        tries[request.path] += 1
        return 503 if tries[request.path] == 1 else None

    proxy.intercept = fail_once
    found = read(proxy)
    assert found['roomy']['inventories']['MEMORY_MB']['used'] == 1
    assert found['full']['inventories']['MEMORY_MB']['used'] == 64
    assert found['full_gpu']['inventories']['VGPU']['used'] == 3
    assert found['full']['traits'] == found['roomy']['traits'] == ['CUSTOM_A']
    assert proxy.writes() == []


def test_a_provider_deleted_meanwhile_goes_with_its_children(proxy):
    gone = read(proxy)['full']['uuid']
    proxy.intercept = lambda request: 404 if gone in request.path else None
    assert read(proxy).keys() == {'roomy', 'roomy_gpu'}


@pytest.mark.parametrize(('counted', 'kept'), [(3, 1), (1, 1), (0, 0)])
def test_servers_that_have_gone_leave_novas_stale_count(proxy, counted, kept):
    found = read(proxy, with_consumers=True)
    host = {
        'uuid': found['roomy']['uuid'],
        'name': 'roomy',
        'servers': counted,
        'hypervisor_type': 'QEMU',
        'hypervisor_version': 0,
        'enabled': True,
        'up': True,
        'reported': {},
    }
    providers = list(found.values())
    cloud = capture.without_servers(providers, [host], [], [])
    residents.settle(cloud, providers, [], [])
    assert [len(each.instances) for each in cloud.hosts] == [counted]
    residents.drop_departed(cloud, providers)
    assert [len(each.instances) for each in cloud.hosts] == [kept]


def test_requests_overlap_up_to_the_bound(proxy):
    waiting, counts = set(), []

    def hold(request):
        waiting.add(threading.get_ident())
        time.sleep(0.05)
        counts.append(len(waiting))
        waiting.remove(threading.get_ident())

    proxy.intercept = hold
    read(proxy, concurrency=3)
    assert max(counts) == 3


def test_a_query_on_a_live_placement_needs_no_nova(server):
    done = commands.spawn(
        *('explain', '--query', 'resources=MEMORY_MB:1,VGPU:1', '-f', 'json'),
        env={
            'OS_AUTH_TYPE': 'admin_token',
            'OS_ENDPOINT': server.url,
            'OS_TOKEN': 'admin',
        },
        without='nova placement',
    )
    assert [row['Root'] for row in done.json()] == ['roomy']


class Fixed(http_servers.Server):
    status = 200

    def answer(self, request):
        return self.status, {}, json.dumps({'versions': []}).encode()


@pytest.mark.parametrize(
    ('fault', 'message'),
    [
        ('down', 'cannot reach Nova'),
        (401, 'Nova did not accept the credentials (HTTP 401)'),
        (403, '(HTTP 403): give the user the admin role'),
        (404, "check the endpoint's address"),
        (200, 'an answer is not what Nova sends'),
        ('password', 'Keystone refused the credentials'),
        ('none', 'give --os-cloud, or set OS_AUTH_URL'),
        ('cloud', 'Cloud absent was not found'),
        ('yaml', 'clouds.yaml cannot be parsed near line 4'),
    ],
)
def test_a_failure_is_one_line_and_keeps_the_old_file(
    tmp_path, monkeypatch, fault, message
):
    (tmp_path / 'out').mkdir()
    path = commands.write(tmp_path / 'out' / 'cloud.json', 'old')
    clouds = commands.write(
        tmp_path / 'clouds.yaml',
        'clouds:\n  lab:\n    auth:\n      password: *hunter2\n',
    )
    with (
        Fixed() as nova,
        http_servers.Keystone({'compute': f'{nova.url}/v2.1'}) as keystone,
    ):
        env = {f'OS_{k.upper()}': v for k, v in keystone.options().items()}
        env = {
            'password': env | {'OS_PASSWORD': 'hunter2'},
            'none': {},
            'cloud': {'OS_CLOUD': 'absent'},
            'yaml': {'OS_CLOUD': 'lab', 'OS_CLIENT_CONFIG_FILE': str(clouds)},
        }.get(fault, env)
        if fault == 'down':
            nova.stop()
        elif isinstance(fault, int):
            nova.status = fault
        monkeypatch.setattr(os, 'environ', commands.environment(env))
        line = commands.run('snapshot', path).refusal()

    assert message in line
    assert 'hunter2' not in line
    assert http_servers.PASSWORD not in line
    assert [each.read_text() for each in path.parent.iterdir()] == ['old']


class HostlessNova(http_servers.Server):
    def answer(self, request):
        lists = 'hypervisors aggregates flavors servers server_groups'
        return 200, {}, json.dumps({k: [] for k in lists.split()}).encode()


class EmptyPlacement(http_servers.Server):
    def answer(self, request):
        body = {'resource_providers': [], 'provider_summaries': {}}
        return 200, {}, json.dumps(body).encode()


@pytest.fixture
def sign_in(monkeypatch):
    with HostlessNova() as nova, contextlib.ExitStack() as stack:

        def to(url):
            endpoints = {'compute': f'{nova.url}/v2.1', 'placement': url}
            keystone = stack.enter_context(http_servers.Keystone(endpoints))
            env = {f'OS_{k.upper()}': v for k, v in keystone.options().items()}
            monkeypatch.setattr(os, 'environ', commands.environment(env))

        yield to


@pytest.mark.parametrize(
    'message',
    ['lists no provider', 'HTTP 404 for each', "none of Nova's hosts"],
)
def test_an_empty_copy_keeps_the_old_file(tmp_path, proxy, sign_in, message):
    path = commands.write(tmp_path / 'cloud.json', 'old')
    if '404' in message:
        proxy.intercept = lambda r: 404 if '_providers/' in r.path else None
    with EmptyPlacement() as empty:
        sign_in(empty.url if 'no provider' in message else proxy.url)
        assert message in commands.run('snapshot', path).refusal()
    assert path.read_text() == 'old'


def test_ctrl_c_does_not_wait_for_placement(tmp_path, proxy, sign_in):
    asked, released = threading.Event(), threading.Event()

    def hang(request):
        if '_providers/' in request.path:
            asked.set()
            released.wait()
            return 503

    proxy.intercept = hang
    sign_in(proxy.url)
    path = commands.write(tmp_path / 'cloud.json', 'old')
    # A shell has its background jobs ignore SIGINT.
    script = (
        'import signal, sys; from rp_weigher.cli import main; '
        'signal.signal(signal.SIGINT, signal.default_int_handler); '
        'sys.exit(main.main())'
    )
    with subprocess.Popen(
        [sys.executable, '-c', script, 'snapshot', path],
        env=os.environ,
        stderr=subprocess.PIPE,
    ) as process:
        try:
            assert asked.wait(120)
            process.send_signal(signal.SIGINT)
            # Under the 60 seconds after which its requests would time out.
            _, errors = process.communicate(timeout=40)
        finally:
            released.set()
    assert (process.returncode, errors) == (130, b'')
    assert [each.read_text() for each in tmp_path.iterdir()] == ['old']


@pytest.mark.parametrize(
    ('conf', 'message'),
    [
        (None, '--from-database needs --config-file'),
        ('[DEFAULT]', '[api_database] connection is not set'),
        ('hunter2', 'its address is not a database URL'),
        ('absent://nova:hunter2@127.0.0.1/', 'is not a database URL'),
        ('sqlite://', 'is not a database of Nova'),
        ('sqlite:///$hunter2', 'write $$'),
    ],
)
def test_an_unusable_nova_conf_is_one_line(tmp_path, conf, message):
    options = []
    if conf:
        text = f'[api_database]\nconnection = {conf}'
        text = conf if conf == '[DEFAULT]' else text
        options = '--config-file', commands.write(tmp_path / 'n.conf', text)
    line = commands.run(
        'snapshot', tmp_path / 'cloud.json', '--from-database', *options
    ).refusal()
    assert message in line
    assert 'hunter2' not in line
