import time

from keystoneauth1 import adapter
from keystoneauth1 import session
from keystoneauth1.identity import generic
import pytest

from rp_weigher.apply import nova_api
from rp_weigher.apply import timing
from rp_weigher.clients import compute
from rp_weigher.clients import service
from rp_weigher.tests import http_servers


@pytest.mark.parametrize(
    ('fault', 'may_have_arrived'),
    [('nova', False), ('keystone', False), (504, True), ('slow', True)],
)
def test_an_action_is_in_doubt_only_if_it_was_sent(fault, may_have_arrived):
    with (
        http_servers.Proxy('') as nova,
        http_servers.Keystone({'compute': nova.url}) as keystone,
    ):
        nova.intercept = lambda _: time.sleep(2 * (fault == 'slow')) or 504
        options = keystone.options()
        del options['auth_type']
        signed_in = session.Session(generic.Password(**options))
        if fault != 'keystone':
            signed_in.get_token()
            signed_in.timeout = 1 if fault == 'slow' else None
        if server := {'nova': nova, 'keystone': keystone}.get(fault):
            server.stop()
        reader = compute.Client(
            adapter.Adapter(signed_in, endpoint_override=nova.url)
        )
        client = nova_api.Client(reader, timing.Patiently(print))

        with pytest.raises(service.Unavailable) as raised:
            client.stop('server')

    assert raised.value.may_have_arrived == may_have_arrived
    assert len(nova.requests) <= may_have_arrived
