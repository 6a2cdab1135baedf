from concurrent import futures
import itertools
import time
import uuid

from keystoneauth1 import adapter as ks_adapter
from keystoneauth1 import session as ks_session
from keystoneauth1 import token_endpoint
import pytest

from rp_weigher.clients import placement
from rp_weigher.clients import service
from rp_weigher.tests import http_servers
from rp_weigher.tests import placement_server


@pytest.fixture(scope='module')
def cloud():
    with placement_server.PlacementServer() as server:
        yield server


@pytest.fixture
def proxy(cloud):
    with http_servers.Proxy(cloud.url) as proxy:
        yield proxy
    cloud.reset()


@pytest.fixture
def host(cloud, proxy):
    return cloud.add_provider('host', {'VCPU': 100}, ['OWNER_NOVA'])


def connect(url, token='admin', timeout=60, backoff=0.001):
    auth = token_endpoint.Token(url, token)
    session = ks_session.Session(auth, timeout=timeout)
    adapter = ks_adapter.Adapter(session, service_type='placement')
    return placement.Client(adapter, backoff=backoff)


def test_get_passes_parameters(cloud, proxy, host):
    cloud.add_provider('gpu', parent=host)
    client = connect(proxy.url)
    (gpu,) = client.list_providers(name='gpu')
    assert (gpu.name, gpu.is_root) == ('gpu', False)
    body = client.get('/allocation_candidates', {'resources': 'VCPU:1'})
    assert body['allocation_requests'][0]['mappings'] == {'': [host]}


def test_only_a_providers_own_links_are_dropped(proxy, host):
    client = connect(proxy.url)
    [provider] = client.get('/resource_providers')['resource_providers']
    assert 'links' not in provider
    body = client.get('/allocation_candidates', {'resourceslinks': 'VCPU:1'})
    assert body['allocation_requests'][0]['mappings'] == {'links': [host]}


def test_failures_are_retried_with_growing_waits(proxy, host):
    statuses = iter([500, 503, 429, None])
    times = []
    proxy.intercept = lambda _: (
        times.append(time.monotonic()) or next(statuses)
    )
    assert connect(proxy.url, backoff=0.05).get_traits(host) == {'OWNER_NOVA'}
    waits = [b - a for a, b in itertools.pairwise(times)]
    for wait, least in zip(waits, [0.05, 0.1, 0.2], strict=True):
        assert wait >= least


@pytest.mark.parametrize(
    ('status', 'kind', 'attempts'),
    [
        (200, service.Unavailable, service.ATTEMPTS),
        (400, service.RequestError, 1),
        (401, service.Refused, 1),
        (404, service.NotFound, 1),
        (502, service.Unavailable, service.ATTEMPTS),
    ],
)
def test_gives_up(proxy, status, kind, attempts):
    proxy.intercept = lambda _: status
    with pytest.raises(kind) as caught:
        connect(proxy.url).list_providers()
    assert caught.value.status == status
    assert len(proxy.requests) == attempts


def test_slow_answer_is_not_asked_for_again(proxy):
    proxy.intercept = lambda _: time.sleep(1) or 500
    with pytest.raises(service.TimedOut):
        connect(proxy.url, timeout=0.3).list_providers()
    assert len(proxy.requests) <= 1


def test_errors_hold_no_credentials(proxy):
    client = connect(proxy.url.replace('//', '//u:hunter2@'), token='hunter2')
    with pytest.raises(service.Refused, match='admin or service') as denied:
        client.list_providers()
    proxy.stop()
    with pytest.raises(service.Unavailable, match=proxy.url) as down:
        client.list_providers()
    for caught in (denied, down):
        assert 'hunter2' not in str(caught.value)
        assert '\n' not in str(caught.value)


@pytest.mark.parametrize('token', ['hunter2\nx = y', 'hunter2\u2019'])
def test_malformed_token_is_not_quoted(proxy, token):
    with pytest.raises(service.Refused, match='stray characters') as caught:
        connect(proxy.url, token).list_providers()
    assert 'hunter2' not in str(caught.value)


@pytest.mark.parametrize('answer', [None, 500], ids=['409', '500'])
def test_write_that_loses_a_race_reads_again(cloud, proxy, host, answer):
    def write_first(request):
        if request.command == 'PUT' and len(proxy.writes()) == 1:
            cloud.set_traits(host, ['OWNER_NOVA', 'CUSTOM_THEIRS'])
            return answer

    proxy.intercept = write_first
    connect(proxy.url).change_traits(host, ['COMPUTE_NODE'], [])
    expected = {'OWNER_NOVA', 'CUSTOM_THEIRS', 'COMPUTE_NODE'}
    assert cloud.get_traits(host) == expected
    assert len(proxy.writes()) == 2


def test_write_that_always_loses_gives_up(cloud, proxy, host):
    proxy.intercept = lambda _: cloud.claim(
        str(uuid.uuid4()), {host: {'VCPU': 1}}
    )
    with pytest.raises(service.Conflict):
        connect(proxy.url).change_traits(host, ['COMPUTE_NODE'], [])
    assert len(proxy.writes()) == placement.CONFLICT_ATTEMPTS


def test_no_change_is_no_write(proxy, host):
    connect(proxy.url).change_traits(host, ['OWNER_NOVA'], ['COMPUTE_NODE'])
    assert proxy.writes() == []


def test_threads_share_a_client(cloud, proxy, host):
    client = connect(proxy.url)
    names = [f'CUSTOM_{n}' for n in range(6)]
    client.ensure_traits(names)
    with futures.ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda n: client.change_traits(host, [n], []), names))
    assert cloud.get_traits(host) == {'OWNER_NOVA', *names}
