"""From the real scheduler, through node_exporter, to Prometheus's alerts."""

import functools
import json
import pathlib
import re
import subprocess

import pytest
import yaml

from rp_weigher.cli import apply_relieve
from rp_weigher.cloud.data import uuid_for
from rp_weigher.records import metrics_file
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.tests import commands
from rp_weigher.tests import http_servers
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_shadow
from rp_weigher.tests.functional.tools import test_review

ALERTS = (
    pathlib.Path(__file__).parents[3] / 'etc/prometheus/rp-weigher-alerts.yml'
)
OPTION = 'resource_provider_metrics_directory'
REQUESTS = 'rp_weigher_request_seconds_count{stage="total"}'


def rules():
    groups = yaml.safe_load(ALERTS.read_text())['groups']
    return [rule for group in groups for rule in group['rules']]


def dashboard_queries():
    path = ALERTS.parents[1] / 'grafana/rp-weigher.json'
    return [
        target['expr'].replace('$__rate_interval', '1m')
        for panel in json.loads(path.read_text())['panels']
        for target in panel['targets']
    ]


def write_capacity(textfiles):
    """As two timers would."""
    path = commands.save(test_review.growing(), textfiles.parent / 'c.json')
    for name, options in {
        'now': ['--by=zone', '--forecast'],
        'losses': ['--without-each=host'],
    }.items():
        file = f'--prometheus={textfiles / name}.prom'
        assert not commands.run(
            'capacity', '--cloud', path, file, *options
        ).status


def write_to(directory):
    """The sandbox has set it aside."""
    local_scheduler.CONF.set_override(
        OPTION, str(directory), 'filter_scheduler'
    )


def serve_five_requests(local):
    def boot(specs):
        return local.boot(local.spec(lab.flavor(specs)))

    assert boot(test_shadow.PREFER_SSD)[0].host == 'ssd'
    assert boot(
        {'rp_weigher:prefr': 'x', 'trait:STORAGE_DISK_SSD': 'required'}
    )
    assert not boot({'resources:VGPU': '9'})
    assert not boot({'rp_weigher:require': 'same_numa(7:8)'})
    local.manager.placement_client.claim_resources = lambda *_, **__: False
    assert not boot({})


def test_prometheus_has_what_the_scheduler_did(tmp_path):
    textfiles = tmp_path / 'textfiles'
    textfiles.mkdir()
    expected = {
        REQUESTS: 5,
        'sum(rp_weigher_placements_total)': 2,
        'rp_weigher_placements_total{decided_by="traits"}': 1,
        'rp_weigher_placements_total{decided_by="only_host"}': 1,
        'rp_weigher_disagreements_total': 1,
        'sum(rp_weigher_refusals_total)': 3,
        'rp_weigher_refusals_total{cause="placement"}': 1,
        'rp_weigher_refusals_total{cause="invalid_rule"}': 1,
        'rp_weigher_refusals_total{cause="claims"}': 1,
        'rp_weigher_failed_claims_total > bool 2': 1,
        'sum(rp_weigher_errors_total)': 2,
        'rp_weigher_errors_total{where="unknown_key"}': 1,
        'rp_weigher_errors_total{where="hard_spec"}': 1,
        'rp_weigher_request_seconds_bucket{stage="weigh",le="+Inf"}': 3,
        'count(rp_weigher_request_seconds_sum > 0)': 6,
        'node_textfile_scrape_error': 0,
    }
    write_capacity(textfiles)
    relief = apply_relieve.Summary(apply_relieve.DONE, {'a"b': 0.5}, 0)
    commands.write(textfiles / 'relief.prom', apply_relieve.exposition(relief))
    with http_servers.run_monitoring(tmp_path, textfiles) as ask:
        with lab.scheduler(test_shadow.cloud()) as local:
            write_to(textfiles)
            serve_five_requests(local)
        http_servers.wait_for(lambda: ask(REQUESTS) == [5])

        assert {query: ask(query)[0] for query in expected} == expected
        for rule in rules():
            for series in re.findall(r'rp_weigher\w+(?:{.*?})?', rule['expr']):
                assert ask(series), series
            ask(rule['expr'])
        # A rate needs two scrapes.
        for query in dashboard_queries():
            http_servers.wait_for(functools.partial(ask, query))

    text = (textfiles / metrics_file.NAME).read_text()
    subprocess.run(
        ['promtool', 'check', 'metrics'], input=text, text=True, check=True
    )
    values = set(re.findall(r'="(.*?)"', text))
    assert not values & {'big', 'mid', 'ssd', 'project', uuid_for('ssd')}


def test_a_missing_directory_fails_no_boot(tmp_path, caplog):
    with lab.scheduler(test_shadow.cloud()) as local:
        write_to(tmp_path / 'missing')
        assert local.boot(local.spec(lab.flavor()))
        http_servers.wait_for(lambda: 'Cannot write metrics' in caplog.text)
        assert local.boot(local.spec(lab.flavor()))
        local.weigher.metrics.directory = None


def test_the_tools_write_none(tmp_path):
    textfiles = tmp_path / 'textfiles'
    textfiles.mkdir()
    conf = f'{commands.ENABLED}{OPTION} = {textfiles}\n'
    done = commands.run(
        *('explain', '--vcpus=1', '--ram=512', '-f', 'json', '--cloud'),
        commands.save(test_shadow.cloud(), tmp_path / 'cloud.json'),
        *('--config-file', commands.write(tmp_path / 'nova.conf', conf)),
    )
    assert done.json()
    # A scheduler writes its zeros as it starts.
    assert not list(textfiles.iterdir())


FITS = 'rp_weigher_capacity_fits{flavor="m1",by="cloud"}'
COUNTED = 'rp_weigher_capacity_timestamp_seconds'
# By series: how much it grows in a minute.
HEALTHY = {
    REQUESTS: 10,
    'rp_weigher_request_seconds_bucket{stage="total",le="30.0"}': 10,
    'rp_weigher_request_seconds_bucket{stage="total",le="60.0"}': 10,
    'rp_weigher_request_seconds_bucket{stage="total",le="+Inf"}': 10,
    'rp_weigher_refusals_total{cause="filter"}': 0.5,
    'rp_weigher_failed_claims_total': 5,
    'rp_weigher_errors_total{where="soft_spec"}': 1,
    'rp_weigher_disagreements_total': 5,
    FITS: 1,
    COUNTED: 60,
    'rp_weigher_relief_timestamp_seconds': 60,
    'rp_weigher_relief_moves{result="done"}': 1,
}
TROUBLES = {
    'none': {},
    'RpWeigherFailing': {'rp_weigher_errors_total{where="plugin"}': 1},
    'RpWeigherBadHardRule': {
        'rp_weigher_errors_total{where="unknown_key"}': 1
    },
    'RpWeigherManyRefusals': {'rp_weigher_refusals_total{cause="filter"}': 2},
    'RpWeigherManyFailedClaims': {'rp_weigher_failed_claims_total': 11},
    'RpWeigherSlowRequests': {
        'rp_weigher_request_seconds_bucket{stage="total",le="30.0"}': 9
    },
    'RpWeigherMetricsMissing': {'rp_weigher_disagreements_total': None},
    'RpWeigherLowCapacity': {FITS: 0.01},
    'RpWeigherCapacityStale': {COUNTED: 1},
    'RpWeigherHostStaysHot': {'rp_weigher_relief_host_load_ratio': 1},
    'RpWeigherReliefMovesFail': {
        'rp_weigher_relief_moves{result="failed"}': 1
    },
    'RpWeigherReliefNotRunning': {'rp_weigher_relief_timestamp_seconds': 1},
    'RpWeigherReliefKeptWaiting': {
        'rp_weigher_relief_outcome{outcome="waited"}': 1
    },
    'RpWeigherLossLeavesServersStuck': {
        'rp_weigher_capacity_stuck_servers{without_each="host"}': 1
    },
}


@pytest.mark.parametrize('alert', ['none', *(r['alert'] for r in rules())])
def test_each_alert_fires_for_its_own_trouble_alone(alert, tmp_path):
    http_servers.need_program('promtool')
    minutes = 1500 if alert == 'RpWeigherReliefKeptWaiting' else 150
    series = [
        {'series': name, 'values': f'0+{growth}x{minutes}'}
        for name, growth in (HEALTHY | TROUBLES[alert]).items()
        if growth
    ]
    firing = [{'labels': f'{{alertname="{alert}"}}', 'value': 1}]
    check = {
        'expr': 'count by (alertname) (ALERTS{alertstate="firing"})',
        'eval_time': f'{minutes}m',
        'exp_samples': firing if TROUBLES[alert] else [],
    }
    case = {'interval': '1m', 'input_series': series}
    tests = {
        'rule_files': [str(ALERTS)],
        'tests': [{**case, 'promql_expr_test': [check]}],
    }
    path = commands.write(tmp_path / 'test.yml', json.dumps(tests))
    subprocess.run(['promtool', 'test', 'rules', path], check=True)
