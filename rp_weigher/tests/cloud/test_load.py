"""Many boots at once, while the agents raise and clear pressure."""

from concurrent import futures
import itertools
import threading

import pytest

from rp_weigher.tests import soak
from rp_weigher.tests.cloud.rig import deployment
from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig.agents import flap
from rp_weigher.tests.cloud.rig.api import HOST
from rp_weigher.tests.cloud.rig.scheduler import MODES
from rp_weigher.tests.cloud.rig.scheduler import WORKERS

BOOTS = soak.cases(20, 100)
AT_A_TIME = 20

# Each kind wants what its neighbours do not, so a request that saw another's
# state would go wrong. A weight of 5 outranks pressure.
KINDS = {
    'near': hardware.NEAR,
    'apart': {**hardware.APART, **hardware.PREFERS_NEW},
    'small1': {
        **hardware.PREFERS_SSD,
        f'rp_weigher:trait_weight.{hardware.SSD}': '5',
    },
    'small2': {
        **hardware.PREFERS_NEW,
        f'rp_weigher:trait_weight.{hardware.NEW}': '5',
    },
    'plain': {},
}


def boot_while_flapping(api, flavors, agents):
    """Returns each server, with the names of its providers."""
    names = {uuid: name for name, uuid in api.providers().items()}

    def boot_and_delete(flavor):
        # Twenty eager pollers would keep nova-api too busy to boot anything.
        server = api.boot(flavor, every=4)
        answer = api.placement.get(f'/allocations/{server["id"]}').json()
        api.delete(server)
        return server, [names[uuid] for uuid in answer['allocations']]

    done = threading.Event()
    pool = futures.ThreadPoolExecutor(1 + AT_A_TIME)
    try:
        flaps = pool.submit(flap, agents, done)
        booted = list(pool.map(boot_and_delete, flavors))
    finally:
        done.set()
        pool.shutdown(wait=False, cancel_futures=True)
    assert flaps.result() >= 2
    return booted


@pytest.mark.parametrize('scheduler', MODES, indirect=True)
# An agent can lose every try at a provider to the claims on it.
@pytest.mark.logs_error('cannot update')
def test_many_boots(api, scheduler, cloud, start_agent):
    flavors = {kind: api.flavor(specs) for kind, specs in KINDS.items()}
    kinds = list(itertools.islice(itertools.cycle(KINDS), BOOTS))
    traits = {host: api.traits(host) for host in deployment.HOSTS}
    agents = [start_agent(host) for host in deployment.HOSTS]
    for agent in agents:
        agent.load(True)
    for agent in agents:
        agent.wait_for_trait(True)
        agent.press(False)
    complaints = scheduler.complaints()

    booted = boot_while_flapping(api, [flavors[k] for k in kinds], agents)

    assert [s.get('fault') for s, _ in booted if s['status'] != 'ACTIVE'] == []
    assert scheduler.complaints() == complaints
    assert {host: api.traits(host) for host in deployment.HOSTS} == traits
    cloud.supervisor.wait(
        'the servers and their allocations to go',
        lambda: not (api.servers() or api.allocations()),
        every=2,
    )
    log = scheduler.process.log()
    conductor_log = (cloud.directory / 'nova-conductor.log').read_text()
    workers = set()
    for kind, (server, allocation) in zip(kinds, booted, strict=True):
        host = server[HOST]
        assert {name.partition('-')[0] for name in allocation} == {host}
        [decision] = scheduler.decisions(server['id'])
        # If the build fails there, Nova goes on to one of our alternates.
        moved = f'{server["id"]}] Error from last host: {decision["host"]}'
        assert decision['host'] == host or moved in conductor_log
        workers.add(decision['worker'])
        if kind in ('near', 'apart'):
            assert hardware.is_near(allocation) == (kind == 'near')
        elif kind != 'plain' and decision['host'] != kind:
            # Nova takes the next host when it loses a race for a claim.
            assert f'submit allocation for instance {server["id"]}' in log
    assert len(workers) == WORKERS
