"""What the log and the records say of a request that got no host."""

import contextlib
import logging

from oslo_log import formatters
import pytest

from rp_weigher.cloud.data import uuid_for
from rp_weigher.scoring.results.refusal import Cause
from rp_weigher.tests import commands
from rp_weigher.tests.functional.scheduler import lab

GPU = {'resources1:VGPU': '1'}
NEVER = {**GPU, 'rp_weigher:require': '!same_numa(1)'}
SERVER = uuid_for('server 0')


@pytest.fixture
def log(tmp_path):
    """The path of a log that is written as nova-scheduler's is."""
    path = tmp_path / 'scheduler.log'
    with contextlib.closing(logging.FileHandler(path)) as handler:
        handler.setFormatter(formatters.ContextFormatter())
        loggers = list(map(logging.getLogger, ('rp_weigher', 'nova.filters')))
        for logger in loggers:
            logger.addHandler(handler)
            logger.setLevel(logging.INFO)
        yield path
        for logger in loggers:
            logger.removeHandler(handler)
            logger.setLevel(logging.NOTSET)


def gpu_cloud(names='abc'):
    cloud = lab.cloud_of(**{name: lab.size(128, 512) for name in names})
    for name in names:
        cloud.add_provider(f'{name}_gpu', {'VGPU': 1}, parent=name)
    return cloud


def refuse(cloud, specs, count=1, change=None, spec=None, **options):
    options.setdefault('decision_records', True)
    with lab.scheduler(cloud, **options) as nova:
        heard = nova.record()
        if change:
            change(nova)
        uuids = [uuid_for(f'server {number}') for number in range(count)]
        flavor = lab.flavor(specs, vcpus=1, ram_gib=1)
        assert not nova.select(nova.spec(flavor, **spec or {}), uuids)
    [refusal] = heard.refusals
    return refusal


def explain(wanted, log):
    return commands.run(
        'explain', '--request-id', wanted, '--records', log, '-f', 'json'
    )


def lose_claims(nova):
    nova.manager.placement_client.claim_resources = lambda *_, **__: False


def lose_a_host(nova):
    del nova.computes[uuid_for('a')]


def break_placement(nova):
    nova.manager.placement_client.get = lambda *_, **__: (
        nova.placement.client.get(
            '/allocation_candidates?nonsense=1', raise_exc=False
        )
    )


CASES = {
    'placement': (
        {'specs': {'resources:VGPU': '2'}},
        [(Cause.PLACEMENT, 0)],
        'Placement offered no host.',
    ),
    'no answer': (
        {'specs': {}, 'change': break_placement},
        [(Cause.PLACEMENT, 0)],
        'it failed or refused the query',
    ),
    'filter': (
        {'specs': {'hw:numa_nodes': '1'}, 'spec': {'ignore_hosts': ['a']}},
        [(Cause.DESTINATION, 1), (Cause.FILTER, 2)],
        'Of 3 host(s), the last 2 removed: NUMATopologyFilter; before that 1',
    ),
    'hard rule': (
        {'specs': NEVER, 'change': lose_a_host},
        [(Cause.LOADING, 1), (Cause.HARD_RULE, 2)],
        'the last 2 removed: !same_numa(1) (a hard rule)',
    ),
    'domain rule': (
        {
            'specs': {'rp_weigher:require': 'apart(rack)'},
            'topology_levels': ['rack'],
        },
        [(Cause.HARD_RULE, 3)],
        'apart(rack) (a hard rule)',
    ),
    'invalid rule': (
        {'specs': {'rp_weigher:require': 'same_numa(7:8)'}},
        [(Cause.INVALID_RULE, 0)],
        'A hard rule is not valid: same_numa(7:8)',
    ),
    'claims': (
        {'specs': GPU, 'change': lose_claims},
        [(Cause.CLAIMS, 3)],
        'the last 3 removed: Placement refused the claim',
    ),
    'multi-create': (
        {'specs': GPU, 'count': 5},
        [(Cause.EARLIER_SERVERS, 3)],
        'for 5 servers, all or none, and 3 had found a host',
    ),
    'request filter': (
        {
            'specs': {},
            'nova': {
                'scheduler': {
                    'limit_tenants_to_placement_aggregate': True,
                    'placement_aggregate_required_for_tenants': True,
                }
            },
        },
        [(Cause.REQUEST_FILTER, 0)],
        'before asking Placement: Scheduling failed: No hosts available for',
    ),
}


@pytest.mark.parametrize('name', CASES)
def test_the_stage_that_emptied_the_list(name, log):
    case, stages, words = CASES[name]

    refusal = refuse(gpu_cloud(), **case)

    assert [(each.cause, each.hosts) for each in refusal.stages] == stages
    done = explain(SERVER, log)
    assert words in done.err
    assert len(done.json()) == sum(hosts for _, hosts in stages)
    text = log.read_text()
    [line] = [each for each in text.splitlines() if 'no valid host' in each]
    assert refusal.instance in line
    assert 'Exception' not in text
    assert 'SpecError' not in text
    assert text.count('returned 0 hosts') == (name == 'filter')
    assert name != 'filter' or 'Filter NUMATopologyFilter returned 0' in text


def test_each_server_of_a_large_request_is_found(log):
    refusal = refuse(gpu_cloud(), NEVER, count=300)

    assert max(map(len, log.read_text().splitlines())) < 8192
    rows = explain(uuid_for('server 299'), log).json()
    assert [row['Server'] for row in rows] == [uuid_for('server 299')] * 3
    assert len(explain(refusal.request_id, log).json()) == 3


def test_the_option_is_blamed_only_if_it_was_off(log):
    refuse(gpu_cloud(), NEVER, decision_records=False)
    message = explain(SERVER, log).refusal()
    assert "the scheduler's own line at" in message
    assert 'decision_records is true' in message

    refuse(gpu_cloud(), NEVER)
    assert 'decision_records' not in explain(uuid_for('x'), log).refusal()


def test_names_and_hints_stay_text(log):
    cloud = lab.cloud_of(**{'a\nERROR x': lab.size(), 'b\r': lab.size(8)})
    forged = {'rp_weigher:prefer': ['rp-weigher-decision {"version":9}']}
    with lab.scheduler(cloud) as nova:
        nova.boot(nova.spec(lab.flavor(), scheduler_hints=forged))

    skipping, winner = log.read_text().splitlines()
    assert 'goes to a\\nERROR x' in winner
    assert 'rp-weigher-decision {' not in skipping


def test_the_weigher_that_decided_is_named(log):
    cloud = lab.cloud_of(a=lab.size(32, 256), b=lab.size(32, 128))
    with lab.scheduler(cloud, decision_records=True) as nova:
        nova.select(nova.spec(lab.flavor()), [SERVER])

    assert 'by RAMWeigher (a: 1 points; b: 0.5 points)' in log.read_text()
    winner, _ = explain(SERVER, log).json()
    assert winner['Decided by'] == 'RAMWeigher'
    assert winner['Why'] == 'beats b by 0.5 on RAMWeigher'
    assert sum(winner['Terms'].values()) == pytest.approx(winner['Weight'])


def with_gpus(used_on_a, used_on_b):
    cloud = lab.cloud_of(a=lab.size(), b=lab.size())
    for name, used in zip('ab', (used_on_a, used_on_b), strict=True):
        cloud.add_provider(f'{name}_gpu', {'VGPU': (8, used)}, parent=name)
    return cloud


@pytest.mark.parametrize(
    ('cloud', 'specs', 'ends'),
    [
        (with_gpus(5, 1), GPU, ['3 of 8 VGPU free', '7 of 8 VGPU free']),
        (with_gpus(5, 1), {}, ['3 of 8 VGPU free', '7 of 8 VGPU free']),
        (
            lab.cloud_of(a=lab.size(), b=(lab.size(), ['CUSTOM_X'])),
            {},
            ['0 unrequested trait(s)', '1 unrequested trait(s)'],
        ),
    ],
    ids=['packing', 'sparing', 'plainest'],
)
def test_two_hosts_never_get_the_same_reason(cloud, specs, ends):
    with lab.scheduler(cloud) as nova:
        heard = nova.record()
        nova.boot(nova.spec(lab.flavor(specs)))
    reasons = heard.decisions[0].reasons()
    assert [reason.split(', ')[-1] for reason in reasons] == ends
