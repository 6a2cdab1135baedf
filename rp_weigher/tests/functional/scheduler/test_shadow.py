"""Shadow mode: Nova chooses, and we say what we would have chosen."""

import dataclasses
import json
import logging

import nova.conf
import pytest

from rp_weigher import exceptions
from rp_weigher.cloud.data import uuid_for
from rp_weigher.nova_plugin.request import shadow
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.tests import commands
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_failure

SSD = 'STORAGE_DISK_SSD'
PREFER_SSD = {f'trait:{SSD}': 'preferred'}
PAIR = {'resources1:VGPU': '1', 'resources2:FPGA': '1'}
NEAR = {**PAIR, 'rp_weigher:require': 'same_numa(1:2)'}
WORK = 'workload: {requests: 3, mix: {flavor: 1}}'
SHADOW = 'resource_provider_mode = shadow\n'


def cloud():
    """Nova prefers big, which has no near pair; we prefer ssd."""
    made = lab.cloud_of(
        big=lab.size(64, 256), mid=lab.size(48, 192), ssd=(lab.size(), [SSD])
    )
    for host, gpu_nodes in (('big', '1'), ('mid', '10'), ('ssd', '10')):
        devices = [('FPGA', '0'), *(('VGPU', node) for node in gpu_nodes)]
        for kind, node in devices:
            traits = [f'CUSTOM_NUMA_NODE_{node}']
            made.add_provider(f'{host}_{kind}{node}', {kind: 2}, traits, host)
    made.add_aggregate('one', ['big', 'mid'], {'rack': 'one'})
    made.add_aggregate('two', ['ssd'], {'rack': 'two'})
    return made


def test_the_log_and_the_record_say_what_and_why(caplog, tmp_path):
    caplog.set_level(logging.INFO, 'rp_weigher')
    wanted = lab.flavor(PREFER_SSD)

    host = lab.winner(cloud(), wanted, mode='shadow', decision_records=True)

    assert host == 'big'
    went, would, record = test_failure.messages(caplog, logging.INFO)
    assert 'goes to big' in went
    assert 'Weigher (big: ' in went
    words = f'picked ssd and not big, decided by traits (ssd: preferred {SSD}'
    assert words in would
    done = commands.run(
        *('explain', '-f', 'json', '--request-id', went.partition(':')[0]),
        *('--records', commands.write(tmp_path / 'log', record)),
    )
    assert done.json()[0]['Host'] == 'big'
    assert words in done.err


def test_other_devices_on_the_same_host(caplog):
    caplog.set_level(logging.INFO, 'rp_weigher')
    said = []
    for used in ((0, 1), (1, 0)):
        one = lab.cloud_of(h=lab.size())
        for name, amount in zip('xy', used, strict=True):
            one.add_provider(name, {'VGPU': (4, amount)}, parent='h')
        wanted = lab.flavor({'resources1:VGPU': '1'})
        [booted] = lab.boot(one, wanted, mode='shadow')
        packed = 'xy'[used.index(1)]
        line = test_failure.messages(caplog, logging.INFO)[-1]
        said.append(lab.devices(booted) != [packed])
        assert said[-1] == (
            f'other devices ({uuid_for(packed)}), decided by devices (ours: '
            f'a part-used VGPU device, strands 0.00 devices for more like it; '
            f"Nova's: a part-used VGPU host, strands" in line
        )
    assert any(said)


def test_we_would_have_picked_what_active_mode_picks():
    for specs in ({}, PREFER_SSD, NEAR, {**NEAR, **PREFER_SSD}):
        heard = {}
        for mode in ('active', 'shadow'):
            with lab.scheduler(cloud(), mode=mode) as local:
                decisions = local.record().decisions
                local.boot(local.spec(lab.flavor(specs)))
            [heard[mode]] = decisions
        ours, would = heard['active'].winner, heard['shadow'].shadow.winner
        assert would.weight == pytest.approx(ours.weight)
        assert (
            would.score.candidate.allocations
            == ours.score.candidate.allocations
        )
        assert heard['shadow'].disagrees == heard['active'].disagrees
        assert heard['active'].disagrees or PREFER_SSD.keys() - specs.keys()


def test_novas_own_chance_is_no_disagreement():
    even = lab.cloud_of(**{f'h{n}': lab.size(used=n / 10) for n in range(4)})
    novas = {'host_subset_size': 4}
    with lab.scheduler(even, mode='shadow', novas=novas) as local:
        decisions = local.record().decisions
        local.boot(local.spec(lab.flavor(vcpus=1, ram_gib=1)), 8)
    assert [made.disagrees for made in decisions] == [False] * 8


def test_a_rule_on_devices_holds_for_the_alternates_too():
    with lab.scheduler(cloud(), mode='shadow') as local:
        spec = local.spec(lab.flavor({**NEAR, **PREFER_SSD}))
        [choices] = local.select(spec, [uuid_for('server')])
    assert [each.nodename for each in choices] == ['mid', 'ssd']
    for each in choices:
        held = json.loads(each.allocation_request)['allocations']
        assert uuid_for(f'{each.nodename}_VGPU0') in held


def test_a_wide_request_keeps_its_rule_past_novas_limit():
    wide = lab.cloud_of(h=lab.size())
    for number in range(8):
        traits = [f'CUSTOM_NUMA_NODE_{number % 2}']
        wide.add_provider(f'gpu{number}', {'VGPU': 1}, traits, 'h')
    specs = {f'resources{n}:VGPU': '1' for n in '1234'}
    specs['rp_weigher:require'] = 'same_numa(1:2:3:4)'
    limit = {'scheduler': {'max_placement_results': 1}}
    [booted] = lab.boot(wide, lab.flavor(specs), mode='shadow', nova=limit)
    assert len({int(name[-1]) % 2 for name in lab.devices(booted)}) == 1


@pytest.mark.parametrize(
    ('rule', 'count', 'hosts'),
    [
        ('apart(rack)', 2, {'big', 'ssd'}),
        ('apart(rack)', 3, set()),
        ('together(rack)', 2, {'big', 'mid'}),
    ],
)
def test_a_rule_on_domains_holds(rule, count, hosts):
    wanted = lab.flavor({'rp_weigher:require': rule})
    booted = lab.boot(
        cloud(), wanted, count, mode='shadow', topology_levels=['rack']
    )
    assert {server.host for server in booted} == hosts


def test_domains_are_planned_only_once_novas_choice_has_failed():
    racks = lab.cloud_of(
        big=lab.size(64, 256), small1=lab.size(), small2=lab.size()
    )
    for host in racks.hosts:
        racks.add_provider(f'{host.name}_gpu', {'VGPU': 1}, parent=host.name)
    racks.add_aggregate('one', ['big'], {'rack': 'one'})
    racks.add_aggregate('two', ['small1', 'small2'], {'rack': 'two'})
    specs = {'resources1:VGPU': '1', 'rp_weigher:require': 'together(rack)'}
    booted = lab.boot(
        racks, lab.flavor(specs), 2, mode='shadow', topology_levels=['rack']
    )
    assert {server.host for server in booted} == {'small1', 'small2'}


@pytest.mark.logs_error("'NoneType' object has no attribute")
def test_a_fault_in_the_shadow_refuses_nothing(monkeypatch, caplog):
    monkeypatch.setattr(shadow, 'order', None)
    assert lab.winner(cloud(), lab.flavor(NEAR), mode='shadow') == 'mid'
    assert 'rp-weigher failed on this request' in caplog.text


@pytest.mark.logs_error('Keeping the last good policy')
def test_sighup_changes_the_mode_and_the_flavors(tmp_path):
    path = tmp_path / 'nova.conf'
    files = test_failure.write_conf(path, SHADOW)
    flavors = [
        dataclasses.replace(lab.flavor(PREFER_SSD, 1, 1), name=name)
        for name in ('gpu.large', 'Web [x]')
    ]
    with local_scheduler.LocalScheduler(cloud(), config_files=files) as local:

        def after_sighup(*lines):
            test_failure.write_conf(path, *lines)
            nova.conf.CONF.mutate_config_files()
            return [local.boot(local.spec(f))[0].host for f in flavors]

        listed = 'resource_provider_active_flavors = '
        assert after_sighup(SHADOW) == ['big', 'big']
        assert after_sighup(SHADOW, listed + 'x, GPU.*') == ['ssd', 'big']
        assert after_sighup(SHADOW, listed + 'web [x]') == ['big', 'ssd']
        assert after_sighup('resource_provider_mode = shade') == ['big', 'ssd']
        assert after_sighup() == ['ssd', 'ssd']


def test_a_mistyped_mode_stops_the_service():
    with pytest.raises(exceptions.ConfigError, match='use active or shadow'):
        lab.boot(cloud(), mode='shade')


def test_explain_gives_novas_choice_and_ours(explain):
    asked = '--vcpus=2', '--ram=1024', f'--property=trait:{SSD}=preferred'
    done = explain(cloud(), *asked, conf=commands.ENABLED + SHADOW)
    assert done.json()[0]['Host'] == 'big'
    assert "In shadow mode this is Nova's own choice" in done.err
    assert 'would have picked ssd and not big, decided by traits' in done.err


@pytest.mark.parametrize(
    'command',
    [
        'simulate --workload=work.yaml --strategy=spread --placement=real '
        '--seeds=1 --jobs=1',
        'capacity',
    ],
    ids=['simulate', 'capacity'],
)
def test_the_tools_that_look_ahead_are_active(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    described = cloud()
    described.flavors['flavor'] = lab.flavor(PREFER_SSD)
    commands.save(described, tmp_path / 'cloud.json')
    commands.write(tmp_path / 'work.yaml', WORK)
    done = []
    for conf in ('', SHADOW):
        commands.write(tmp_path / 'nova.conf', commands.ENABLED + conf)
        files = '--cloud=cloud.json', '--config-file=nova.conf'
        done.append(commands.run(*command.split(), *files, '-f', 'json'))
    active, shadowed = done
    untimed = [
        [row for row in each.json() if 'Scheduling time' not in str(row)]
        for each in done
    ]
    assert untimed[0] == untimed[1]
    assert 'this is for active mode' in shadowed.err
    assert 'this is for active mode' not in active.err
