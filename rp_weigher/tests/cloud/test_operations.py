"""Signals, crashes, outages and taking the plugin out."""

import pytest

from rp_weigher.records import metrics_file
from rp_weigher.tests import http_servers
from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig.api import HOST
from rp_weigher.tests.cloud.rig.scheduler import MODES
from rp_weigher.tests.cloud.rig.scheduler import STOCK

MULTIPLIER = 'resource_provider_weight_multiplier'

# The reverse of test_load's order, which saves a restart.
in_both_modes = pytest.mark.parametrize(
    'scheduler', MODES[::-1], indirect=True
)


def assert_every_worker_gives(cloud, flavor, host, points):
    """Boots until each worker has placed a server."""
    silent = {worker.pid for worker in cloud.scheduler.workers()}

    def boot():
        server = cloud.api.boot(flavor)
        assert (server['status'], server[HOST]) == ('ACTIVE', host)
        [decision] = cloud.scheduler.decisions(server['id'])
        # The other rules, and Nova's weighers, are worth far less.
        assert float(decision['weight']) == pytest.approx(points, abs=100)
        silent.discard(int(decision['worker']))
        return not silent

    cloud.supervisor.wait('each worker to place a server', boot)


@pytest.fixture(scope='module')
def monitoring(cloud, tmp_path_factory):
    """The directory for the metrics, and a way to ask Prometheus."""
    textfiles, data = map(tmp_path_factory.mktemp, ('textfiles', 'prometheus'))
    with http_servers.run_monitoring(data, textfiles) as ask:
        yield textfiles, ask


def check_shadow_mode_and_metrics(cloud, flavor, textfiles, ask):
    scheduler, path = cloud.scheduler, textfiles / metrics_file.NAME
    shadow = {
        'resource_provider_mode': 'shadow',
        'resource_provider_metrics_directory': textfiles,
    }
    since = len(scheduler.process.log())

    def wait_for_the_counts():
        """Each server here is one that Nova alone puts on another host."""
        placed = [scheduler.process.log()[since:].count(' goes to ')]
        cloud.supervisor.wait(
            'the metrics',
            lambda: (
                ask('sum(rp_weigher_placements_total)') == placed
                and ask('rp_weigher_disagreements_total') == placed
            ),
        )

    scheduler.sighup(**shadow)
    assert_every_worker_gives(cloud, flavor, 'big', 0)
    assert 'would have picked small1 and not big' in scheduler.process.log()
    wait_for_the_counts()

    scheduler.kill_worker()
    scheduler.sighup(**shadow, resource_provider_active_flavors='flavor-*')
    assert_every_worker_gives(cloud, flavor, 'small1', 1000)
    wait_for_the_counts()
    assert list(textfiles.iterdir()) == [path]
    path.unlink()


@in_both_modes
@pytest.mark.logs_error('Keeping the last good policy')
def test_sighup_and_a_killed_worker(api, scheduler, cloud, monitoring):
    flavor = api.flavor(hardware.PREFERS_SSD)
    assert_every_worker_gives(cloud, flavor, 'small1', 1000)

    scheduler.sighup(**{MULTIPLIER: 2})
    assert_every_worker_gives(cloud, flavor, 'small1', 2000)

    # The last good value is neither the default nor the one at the start.
    scheduler.sighup(**{MULTIPLIER: 'lots'})
    assert_every_worker_gives(cloud, flavor, 'small1', 2000)
    complaint = scheduler.complaints()[-1]
    assert 'Keeping the last good policy' in complaint
    assert MULTIPLIER in complaint
    assert 'lots' in complaint

    scheduler.kill_worker()
    assert_every_worker_gives(cloud, flavor, 'small1', 2000)

    scheduler.sighup(**{MULTIPLIER: 0})
    assert_every_worker_gives(cloud, flavor, 'big', 0)

    check_shadow_mode_and_metrics(cloud, flavor, *monitoring)


def test_a_bad_value_stops_the_scheduler_at_the_start(cloud):
    scheduler = cloud.scheduler
    scheduler.stop()
    scheduler.configure(resource_provider_strategy='tight')
    process = cloud.supervisor.spawn('bad-scheduler', scheduler.command)
    assert cloud.supervisor.exit_status(process) != 0
    assert "resource_provider_strategy = 'tight'" in process.log()


def test_removal(api, scheduler):
    with_policy = {**hardware.NEAR, 'group_policy': 'none'}
    soft, hard, hard_with_policy = map(
        api.flavor, (hardware.PREFERS_SSD, hardware.NEAR, with_policy)
    )
    softer = api.flavor(
        {
            **hardware.PAIR,
            'group_policy': 'none',
            'rp_weigher:prefer': 'same_numa(_gpu:_nic)',
            f'trait_gpu:{hardware.NEW}': 'avoided',
        }
    )
    older = api.boot(hard_with_policy)
    assert hardware.is_near(api.allocations()[older['id']])

    scheduler.run(weight_classes=STOCK)

    for flavor in (soft, softer):
        server = api.boot(flavor)
        assert (server['status'], server[HOST]) == ('ACTIVE', 'big')
    assert 'Only (required, forbidden) traits' in scheduler.process.log()

    # A hard rule is now ignored in silence, on a boot and on a move.
    server = api.boot(hard_with_policy)
    assert server['status'] == 'ACTIVE'
    assert not hardware.is_near(api.allocations()[server['id']])
    api.act(older, 'migrate', until='VERIFY_RESIZE')
    assert not hardware.is_near(api.allocations()[older['id']])
    api.act(older, 'confirmResize')

    # Placement wants a group_policy, which the plugin no longer supplies.
    assert 'No valid host' in api.boot(hard)['fault']['message']
    assert 'did not specify any group policy' in scheduler.process.log()
    assert 'rp_weigher' not in scheduler.process.log()


@pytest.mark.logs_error('pressure-agent-big.log')
def test_a_placement_restart(api, scheduler, cloud, start_agent):
    flavor = api.flavor({**hardware.NEAR, **hardware.PREFERS_SSD})
    plain = api.flavor({})
    agent = start_agent('big')
    agent.press(True)
    workers = scheduler.workers()

    with cloud.outage('placement'):
        agent.load(False)
        assert api.boot(flavor)['status'] == 'ERROR'
        cloud.supervisor.wait(
            'the agent to notice', lambda: ' ERROR ' in agent.process.log()
        )

    agent.wait_for_trait(False)
    assert api.boot(plain)[HOST] == 'big'
    assert_every_worker_gives(cloud, flavor, 'small1', 1000)
    assert scheduler.workers() == workers
