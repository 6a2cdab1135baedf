"""A Nova that someone has changed is never bypassed."""

import functools
import json
import logging
import pickle
import subprocess
import sys
import textwrap

from nova.scheduler import manager
from nova.virt import hardware
import pytest

from rp_weigher.cloud.data import uuid_for
from rp_weigher.nova_plugin.compat import compatibility
from rp_weigher.nova_plugin.compat import fingerprints
from rp_weigher.records import metrics
from rp_weigher.scoring.cycle import loop
from rp_weigher.tests import commands
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler.test_failure import PREFER_SSD
from rp_weigher.tests.functional.scheduler.test_failure import SSD
from rp_weigher.tests.functional.scheduler.test_failure import cloud
from rp_weigher.tests.functional.scheduler.test_failure import messages
from rp_weigher.tests.functional.scheduler.test_failure import write_conf

CLAIMED = '            claimed_host = None\n'
LOG_LINE = '            LOG.debug("%s", [h.host for h in hosts])\n'
# As an operator might patch it: never use a host of this name.
SKIP = '            hosts = [h for h in hosts if h.host != "skipped"]\n'
PAIR = {
    'resources1:PGPU': '1',
    'resources2:PGPU': '1',
    'group_policy': 'isolate',
    'rp_weigher:require': 'same_numa(1:2)',
}


@pytest.fixture(autouse=True)
def new_process():
    compatibility._log_once.cache_clear()
    compatibility._check_prediction.cache_clear()


@pytest.fixture
def edit(monkeypatch, tmp_path):
    """Puts an edited copy of Nova's loop in its place."""

    def edit(old, new):
        edited = lab.edited(manager.SchedulerManager, tmp_path, old, new)
        monkeypatch.setattr(
            manager.SchedulerManager, '_schedule', edited._schedule
        )

    return edit


@pytest.fixture
def our_loops(monkeypatch):
    ran, schedule = [], loop.schedule
    monkeypatch.setattr(
        loop, 'schedule', lambda *args: ran.append(1) or schedule(*args)
    )
    return ran


def with_gpus(**hosts):
    """Each host is the NUMA nodes of its GPUs."""
    made = lab.cloud_of(**{name: lab.size() for name in hosts})
    for host, nodes in hosts.items():
        for number, node in enumerate(nodes):
            traits = [f'CUSTOM_NUMA_NODE_{node}']
            made.add_provider(
                f'{host}{node}.{number}', {'PGPU': 1}, traits, host
            )
    return made


def nodes_of(made, selection):
    allocations = json.loads(selection.allocation_request)['allocations']
    names = [made.providers[uuid].name for uuid in allocations]
    return {name.split('.')[0] for name in names if '.' in name}


def test_a_new_log_line_is_no_change(edit, our_loops, caplog):
    edit(CLAIMED, LOG_LINE + CLAIMED)
    assert lab.winner(cloud(), lab.flavor(PREFER_SSD)) == 'b'
    assert our_loops
    assert not messages(caplog, logging.ERROR)


@pytest.mark.logs_error('has been changed')
def test_a_real_change_runs_and_is_reported_once(edit, our_loops, caplog):
    edit(CLAIMED, SKIP + CLAIMED)
    hosts = cloud()
    hosts.add_host('skipped', lab.size(640, 2560), [SSD])
    counts = {}
    with lab.scheduler(hosts) as nova:
        tally = functools.partial(metrics.add, counts)
        for _ in range(2):
            nova.weigher.listeners[:] = [metrics.RequestCounter(tally)]
            [booted] = nova.boot(nova.spec(lab.flavor(PREFER_SSD)))
            assert booted.host == 'b'
    assert not our_loops
    [error] = messages(caplog, logging.ERROR)
    assert 'SchedulerManager._schedule has been changed' in error
    assert not messages(caplog, logging.WARNING)
    assert counts['rp_weigher_errors_total', 'where', 'changed_nova'] == 2


@pytest.mark.logs_error('has been changed')
def test_a_wrapper_from_another_package_is_a_change(monkeypatch, our_loops):
    novas = manager.SchedulerManager._get_sorted_hosts

    @functools.wraps(novas)
    def last_first(*args):
        return novas(*args)[::-1]

    with lab.scheduler(cloud()) as nova:
        # After our start.
        monkeypatch.setattr(
            manager.SchedulerManager, '_get_sorted_hosts', last_first
        )
        [booted] = nova.boot(nova.spec(lab.flavor(PREFER_SSD)))
    assert booted.host == 'a'
    assert not our_loops


@pytest.mark.logs_error('has been changed')
def test_pressure_and_capacity_still_count(edit):
    edit(CLAIMED, SKIP + CLAIMED)
    loaded = lab.cloud_of(
        a=(lab.size(64, 256), ['CUSTOM_PRESSURE_CPU']), b=lab.size()
    )
    assert lab.winner(loaded, stock=True) == 'a'
    assert lab.winner(loaded) == 'b'
    uneven = lab.cloud_of(a=lab.size(), b=lab.size(used=0.5))
    assert lab.winner(uneven, stock=True) == 'a'
    assert lab.winner(uneven, strategy='pack', alone=True) == 'b'


@pytest.mark.parametrize('taken', ['[0]', '[-1]'])
@pytest.mark.logs_error('has been changed')
def test_a_rule_on_devices_is_enforced(edit, taken):
    old = 'alloc_req = host.allocation_candidates[0]\n                if utils'
    edit(old, old.replace('[0]', f'[:]{taken}'))
    hosts = with_gpus(a=[0, 1], b=[0, 1, 1, 0], c=[1, 0, 1], d=[0, 1, 0])
    with lab.scheduler(hosts) as nova:
        uuids = [uuid_for(name) for name in 'xyz']
        selected = nova.select(nova.spec(lab.flavor(PAIR)), uuids)
    assert len(selected) == 3
    for choices in selected:
        assert all(len(nodes_of(hosts, each)) == 1 for each in choices)
    assert not lab.boot(with_gpus(a=[0, 1]), lab.flavor(PAIR))


@pytest.mark.logs_error('has been changed')
def test_a_rule_on_racks_is_enforced(edit):
    edit(CLAIMED, SKIP + CLAIMED)
    hosts = lab.cloud_of(
        a1=lab.size(64, 256), a2=lab.size(64, 256), b1=lab.size()
    )
    hosts.add_aggregate('a', ['a1', 'a2'], {'rack': 'a'})
    hosts.add_aggregate('b', ['b1'], {'rack': 'b'})
    apart = lab.flavor({'rp_weigher:require': 'apart(rack)'})
    with lab.scheduler(hosts, topology_levels=['rack']) as nova:
        group = lab.server_group('soft-anti-affinity')
        spec = nova.spec(
            apart, instance_group=nova.server_group(group.policy, [])
        )
        selected = nova.select(spec, [uuid_for('x'), uuid_for('y')])
        racks = [{each.nodename[0] for each in one} for one in selected]
        assert sorted(racks, key=sorted) == [{'a'}, {'b'}]
    with lab.scheduler(hosts, topology_levels=['rack']) as nova:
        group = lab.server_group('soft-anti-affinity')
        assert len(lab.boot_members(nova, apart, group)) == 1
        assert len(lab.boot_members(nova, apart, group)) == 1
        assert not lab.boot_members(nova, apart, group)


@pytest.mark.logs_error('has been changed', 'without a claim')
def test_a_loop_that_claims_unseen_cannot_skip_a_hard_rule(edit, caplog):
    edit(
        'if utils.claim_resources(',
        'if utils.claim_resources.__wrapped__(',
    )
    hosts = with_gpus(a=[0, 0])
    with lab.scheduler(hosts) as nova:
        heard = nova.record()
        assert not nova.boot(nova.spec(lab.flavor(PAIR)))
        [refusal] = heard.refusals
        assert refusal.stages[-1].cause.value == 'fault'
        # Its GPUs have been given back.
        soft = dict(PAIR)
        del soft['rp_weigher:require']
        assert nova.boot(nova.spec(lab.flavor(soft)))


def test_check_reports_it(edit, tmp_path):
    [conf] = write_conf(tmp_path / 'nova.conf')
    check = 'check', '--offline', '--config-file', conf, '-f', 'value'
    assert 'scheduling loop' not in commands.run(*check).out
    edit(CLAIMED, SKIP + CLAIMED)
    assert '_schedule has been changed' in commands.run(*check).out


def test_comments_annotations_and_logging_are_not_in_a_fingerprint():
    plain = 'def f(a):\n    b = a + 1\n    return b\n'
    dressed = '''
        def f(a: int) -> int:
            """Adds one."""
            # A comment.
            b: int = (a + 1)
            if LOG.isEnabledFor(10):
                LOG.debug('%s', b)
            return b
    '''
    known = fingerprints.of_source(plain)
    assert fingerprints.of_source(textwrap.dedent(dressed)) == known
    assert fingerprints.of_source(plain.replace('1', '2')) != known


def test_this_nova_places_guests_as_we_predict(caplog):
    assert lab.boot(cloud())
    assert compatibility.prediction_problem() is None
    assert not messages(caplog, logging.WARNING)


def test_a_nova_that_places_guests_otherwise_is_reported(monkeypatch, caplog):
    fit = hardware.numa_fit_instance_to_host

    def without_devices(host, guest, provider_mapping=None, *args, **kwargs):
        if not kwargs.get('pci_requests'):
            kwargs.pop('pci_stats', None)
        return fit(host, guest, provider_mapping, *args, **kwargs)

    monkeypatch.setattr(hardware, 'numa_fit_instance_to_host', without_devices)
    assert lab.boot(cloud())
    [warning] = messages(caplog, logging.WARNING)
    assert 'for a pinned guest on a host with devices, Nova takes' in warning


WORKER = """
import pickle, sys
from rp_weigher.tests.functional.scheduler import lab, test_failure

weighers = pickle.load(sys.stdin.buffer)
# As stock, so that nothing but the unpickled weigher can bring the plugin in.
with lab.scheduler(test_failure.cloud(), stock=True) as nova:
    nova.manager.host_manager.weighers = weighers
    print(nova.boot(nova.spec(lab.flavor(test_failure.PREFER_SSD)))[0].host)
"""


def test_a_spawned_worker_has_the_plugin():
    """oslo.service pickles the service for it, and no __init__ runs."""
    with lab.scheduler(cloud()) as nova:
        pickled = pickle.dumps(nova.manager.host_manager.weighers)
    worker = subprocess.run(
        [sys.executable, '-c', WORKER],
        input=pickled,
        capture_output=True,
        check=True,
    )
    assert worker.stdout.split() == [b'b']
