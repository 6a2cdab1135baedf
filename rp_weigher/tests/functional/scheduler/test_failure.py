"""Bad configuration, bad specs and bad rules; and what the log says."""

import logging
import time
import types

import nova.conf
from nova.scheduler import host_manager
from nova.scheduler import manager
import pytest

from rp_weigher import exceptions
from rp_weigher.conf import plugins
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.compat import convert_hosts
from rp_weigher.records import decision_log
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.scoring import allocation_requests
from rp_weigher.scoring import rule
from rp_weigher.tests.functional.scheduler import lab

SSD = 'STORAGE_DISK_SSD'
PREFER_SSD = {f'trait:{SSD}': 'preferred'}


def cloud():
    return lab.cloud_of(a=lab.size(64, 256), b=(lab.size(), [SSD]))


def messages(caplog, level, logger='rp_weigher'):
    return [
        record.getMessage()
        for record in caplog.records
        if record.levelno == level and record.name.startswith(logger)
    ]


def write_conf(path, *lines):
    classes = ','.join(local_scheduler.WITH_PLUGIN)
    path.write_text(
        '\n'.join(['[filter_scheduler]', f'weight_classes={classes}', *lines])
    )
    return [str(path)]


def test_a_bad_option_stops_the_service(tmp_path):
    files = write_conf(tmp_path / 'n.conf', 'resource_provider_strategy=stack')
    with (
        pytest.raises(exceptions.ConfigError) as caught,
        local_scheduler.LocalScheduler(cloud(), config_files=files),
    ):
        pass
    assert "resource_provider_strategy = 'stack'" in str(caught.value)
    assert 'use one of spread, balance, pack' in str(caught.value)


@pytest.mark.logs_error('Keeping the last good policy')
def test_sighup_takes_good_values_and_keeps_them_over_bad(tmp_path, caplog):
    path = tmp_path / 'nova.conf'
    files = write_conf(path)
    with local_scheduler.LocalScheduler(cloud(), config_files=files) as local:

        def after_sighup(line):
            write_conf(path, line)
            nova.conf.CONF.mutate_config_files()
            # oslo.service does this next, and would stop on an exception.
            nova.conf.CONF.log_opt_values(logging.getLogger(), logging.DEBUG)
            return local.boot(local.spec(lab.flavor()))[0].host

        assert after_sighup('') == 'a'
        assert after_sighup(f'resource_provider_preferred_traits={SSD}') == 'b'
        assert after_sighup('resource_provider_weight_multiplier=much') == 'b'
        assert after_sighup('resource_provider_weight_multiplier=much') == 'b'
    [error] = messages(caplog, logging.ERROR)
    assert "resource_provider_weight_multiplier = 'much'" in error


def test_a_changed_nova_stops_the_service(monkeypatch):
    def changed(self, context, request):
        """As a later Nova might have it."""

    monkeypatch.setattr(manager.SchedulerManager, '_schedule', changed)
    with pytest.raises(exceptions.UnsupportedNova, match='_schedule'):
        lab.boot(cloud())


def test_a_changed_nova_stops_the_tools(monkeypatch):
    monkeypatch.delattr(host_manager.HostManager, '_get_instance_info')
    with pytest.raises(exceptions.UnsupportedNova, match='_get_instance_info'):
        lab.boot(cloud(), stock=True)


@pytest.mark.parametrize(
    'bad',
    [
        {'rp_weigher:prefer': 'same_numa(1:'},
        {'rp_weigher:prefer': 'same_numa(1:2)'},
        {f'rp_weigher:trait_weight.{SSD}': 'nan'},
        {'rp_weigher:tolerate': 'a b'},
        {'rp_weigher:colour': 'red'},
        {'trait7:CUSTOM_X': 'avoided'},
    ],
)
def test_a_bad_soft_spec_is_skipped_with_one_warning(bad, caplog):
    booted = lab.boot(cloud(), lab.flavor({**PREFER_SSD, **bad}), 2)
    assert [server.host for server in booted] == ['b', 'b']
    assert len(messages(caplog, logging.WARNING)) == 1


def test_a_bad_aggregate_value_is_skipped_with_one_warning(caplog):
    both = cloud()
    both.add_aggregate('x', 'ab', {'resource_provider_strategy': 'stack'})
    assert lab.winner(both, lab.flavor(PREFER_SSD)) == 'b'
    [warning] = messages(caplog, logging.WARNING)
    assert 'stack' in warning


def test_an_aggregate_can_turn_one_rule_off():
    both = cloud()
    both.add_aggregate('x', 'b', {'resource_provider_traits_multiplier': '0'})
    assert lab.winner(both, lab.flavor(PREFER_SSD)) == 'a'


def test_a_multiplier_of_zero_turns_scoring_off():
    found = lab.standings(cloud(), lab.flavor(PREFER_SSD), weight_multiplier=0)
    assert [(h, s.score.total) for h, s in found.items()] == [
        ('a', 0),
        ('b', 0),
    ]


class RaisesOnB(rule.Rule):
    def score(self, candidate):
        return {'a': 1e5}[candidate.host.name]


class ScoresNan(rule.Rule):
    def score(self, candidate):
        return float('nan')


class CannotStart(ScoresNan):
    def applies(self):
        raise RuntimeError


@pytest.mark.parametrize('broken', [RaisesOnB, ScoresNan, CannotStart])
def test_a_failing_rule_is_skipped_on_every_host(broken, monkeypatch, caplog):
    rules = {**plugins.rules(), 'broken': broken}
    monkeypatch.setattr(plugins, 'rules', lambda: rules)
    booted = lab.boot(cloud(), lab.flavor(PREFER_SSD), 2)
    assert [server.host for server in booted] == ['b', 'b']
    [warning] = messages(caplog, logging.WARNING)
    assert 'the rule broken' in warning


@pytest.mark.parametrize(
    'step',
    [
        (convert, 'request'),
        (convert_hosts, 'host'),
        (allocation_requests, 'candidate'),
    ],
)
@pytest.mark.logs_error("'NoneType' object is not callable")
def test_a_fault_of_ours_fails_only_hard_rules(step, monkeypatch):
    monkeypatch.setattr(*step, None)
    hard = {'resources1:VCPU': '1', 'rp_weigher:require': 'group_resources=1'}
    assert lab.winner(cloud(), lab.flavor(PREFER_SSD)) == 'a'
    assert lab.winner(cloud(), lab.flavor(hard)) is None


def test_novas_warning_about_soft_traits_is_dropped(caplog):
    flavor = lab.flavor({**PREFER_SSD, 'trait:CUSTOM_X': 'nonsense'})
    lab.boot(cloud(), flavor, stock=True)
    assert len(messages(caplog, logging.WARNING, 'nova.objects')) == 2
    caplog.clear()
    lab.boot(cloud(), flavor)
    [warning] = messages(caplog, logging.WARNING, 'nova.objects')
    assert 'nonsense' in warning


def test_one_info_line_says_who_won_and_why(caplog):
    caplog.set_level(logging.INFO, 'rp_weigher')
    lab.boot(cloud(), lab.flavor(PREFER_SSD))
    [line] = messages(caplog, logging.INFO)
    assert line.startswith('req-')
    assert 'goes to b (100' in line
    assert 'runner-up a (' in line
    assert f'decided by traits (b: preferred {SSD}' in line
    assert not messages(caplog, logging.DEBUG)


def test_debug_has_the_whole_table(caplog):
    caplog.set_level(logging.DEBUG, 'rp_weigher')
    lab.boot(lab.cloud_of(**{name: lab.size() for name in 'abcde'}))
    [table] = messages(caplog, logging.DEBUG)
    assert table.count('capacity=') == 5


@pytest.mark.parametrize(
    ('key', 'meant'),
    [
        ('rp_weigher:prefr', 'rp_weigher:prefer'),
        ('rp_weigher:Prefer.gpu', 'rp_weigher:prefer.gpu'),
        ('rp-weigher:prefer', 'rp_weigher:prefer'),
        ('RP_WEIGHTER:perfer', 'rp_weigher:prefer'),
        ('rp_weigher:trait_weight', 'rp_weigher:trait_weight.NAME'),
    ],
)
def test_an_unknown_key_is_named_once_with_the_nearest(
    key, meant, caplog, monkeypatch
):
    wanted = lab.flavor({key: 'same_numa(1)'})
    with lab.scheduler(cloud()) as local:
        assert local.boot(local.spec(wanted))
        assert local.boot(local.spec(wanted))
        [warning] = messages(caplog, logging.WARNING)
        later = time.monotonic() + decision_log.REPEAT_SECONDS
        clock = types.SimpleNamespace(monotonic=lambda: later)
        monkeypatch.setattr(decision_log, 'time', clock)
        local.boot(local.spec(wanted))
    assert f"did you mean {meant!r}? (flavor 'flavor')" in warning
    assert len(messages(caplog, logging.WARNING)) == 2
