"""Reading a real Placement over HTTP, and failing to."""

import collections
import json
import os
import threading
import time
import uuid

from keystoneauth1 import adapter
from keystoneauth1 import session
from keystoneauth1 import token_endpoint
import pytest

from rp_weigher.clients import placement
from rp_weigher.cloud import capture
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


def read(proxy, concurrency=2):
    token = token_endpoint.Token(proxy.url, 'admin')
    client = placement.Client(
        adapter.Adapter(session.Session(token), 'placement'), backoff=0.001
    )
    return {p['name']: p for p in capture.providers(client, concurrency)}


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
        (403, 'HTTP 403'),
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
