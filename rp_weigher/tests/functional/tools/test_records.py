"""Records written by the real scheduler, through oslo.log's formatters."""

import contextlib
import logging

from oslo_log import formatters
import pytest

from rp_weigher.tests import commands
from rp_weigher.tests.functional.scheduler import lab


@contextlib.contextmanager
def logging_to(path, formatter):
    log = logging.getLogger('rp_weigher.decisions')
    handler = logging.FileHandler(path)
    handler.setFormatter(formatter)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.setLevel(logging.NOTSET)
        log.removeHandler(handler)
        handler.close()


def explain(request_id, path, *more):
    return commands.run(
        *('explain', '--request-id', request_id, '--records', path),
        *('-f', 'json', *more),
    )


@pytest.fixture
def cloud():
    cloud = lab.cloud_of(**{f'h{n}': lab.size(used=n / 20) for n in range(12)})
    for host in cloud.hosts:
        cloud.add_provider(f'{host.name}_gpu', {'VGPU': 1}, parent=host.name)
    return cloud


@pytest.mark.parametrize(
    'formatter', [formatters.ContextFormatter, formatters.JSONFormatter]
)
def test_each_server_of_a_request(cloud, tmp_path, formatter):
    path = tmp_path / 'scheduler.log'
    flavor = lab.flavor({'resources:VGPU': '1'})
    with (
        lab.scheduler(cloud, decision_records=True) as nova,
        logging_to(path, formatter()),
    ):
        decisions = nova.record().decisions
        nova.boot(nova.spec(flavor))
        booted = nova.boot(nova.spec(flavor), count=2)

    done = explain(decisions[1].request_id, path)

    chosen = [row for row in done.json() if row['Result'] == 'chosen']
    for row, server, made in zip(chosen, booted, decisions[1:], strict=True):
        assert (row['Server'], row['Host']) == (made.instance, server.host)
        assert row['Weight'] == made.winner.weight
        assert sum(row['Terms'].values()) == pytest.approx(row['Weight'])
        assert row['Decided by'] == made.decided_by()
        [device] = row['Devices']
        assert cloud.providers[device].name == f'{server.host}_gpu'
    assert 'holds 8 of 11 ranked hosts' in done.err
    rows = explain(decisions[2].instance, path).json()
    assert {row['Server'] for row in rows} == {decisions[2].instance}
    assert rows[-1]['Host'] == booted[0].host
    assert rows[-1]['Result'] == 'removed'


def test_a_refusal_is_recorded_only_when_asked(cloud, tmp_path):
    path = tmp_path / 'scheduler.log'
    rule = '!same_numa(1)'
    flavor = lab.flavor({'resources1:VGPU': '1', 'rp_weigher:require': rule})
    with logging_to(path, logging.Formatter()):
        lab.in_turn(cloud, [flavor, lab.flavor()])
        assert not path.read_text()
        lab.boot(cloud, flavor, decision_records=True)

    request_id = path.read_text().split('"request_id":"')[1][:40]
    done = explain(request_id, path, '--limit=0')

    assert [row['Why'] for row in done.json()] == [rule] * 12
    assert done.err.splitlines() == [
        'No valid host.',
        f'Of 12 host(s), the last 12 removed: {rule} (a hard rule).',
    ]
