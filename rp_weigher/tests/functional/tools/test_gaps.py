"""Every tool names what could change its answer, and nothing else."""

import json

from nova.objects import instance_pci_requests
from nova.scheduler import filters
from nova.scheduler import request_filter
import pytest

from rp_weigher.cloud import data
from rp_weigher.conf import aggregates
from rp_weigher.nova_plugin.compat import declarations
from rp_weigher.scoring.rule import Facts
from rp_weigher.tests import commands
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server
from rp_weigher.tests.functional.tools.test_sure_answers import BY_LOAD
from rp_weigher.tests.functional.tools.test_sure_answers import count
from rp_weigher.tests.functional.tools.test_sure_answers import with_a_server

TWO_HOSTS = description(
    [host('a'), host('b', 16)],
    [server('s', 'c1', 'a')],
    workload={'requests': 2, 'mix': {'c2': {}}},
)


class Undeclared(filters.BaseHostFilter):
    def host_passes(self, host_state, spec):
        return True


class Declared(Undeclared):
    facts = Facts.NOTHING


@pytest.fixture
def run(tmp_path):
    def run(cloud, *arguments, conf=described.CONF):
        return described.run(tmp_path, cloud, *arguments, conf=conf)

    return run


def doubts(run, cloud, conf):
    """What explain, capacity, plan and simulate each say in their rows."""
    [step] = run(cloud, 'plan', 'empty', 'a', conf=conf).json()
    chosen = run(cloud, 'explain', '--flavor', 'c2', conf=conf).json()[0]
    done = run(cloud, 'simulate', '--seeds=1', '--jobs=1', conf=conf)
    measures = {row['Measure']: row['stock'] for row in done.json()}
    return (
        chosen['Result'],
        count(run, cloud, 'c1', conf=conf)['Unknown'],
        step['Unchecked'],
        measures.get('Unknown', ''),
    )


def with_filter(name):
    return (
        f'{commands.ENABLED}enabled_filters = {name}\n'
        f'available_filters = {__name__}.{name}\n'
    )


UNSURE = 'cannot tell', *['unclassified code'] * 3


def test_a_filter_is_unknown_until_it_is_declared(run):
    assert doubts(run, TWO_HOSTS, with_filter('Undeclared')) == UNSURE
    sure = doubts(run, TWO_HOSTS, with_filter('Declared'))
    assert sure == ('chosen', '', '', '')


def test_a_new_filter_of_novas_is_unknown(run, monkeypatch):
    path = 'nova.scheduler.filters.compute_filter.ComputeFilter'
    monkeypatch.delitem(declarations._KNOWN, path)
    assert doubts(run, TWO_HOSTS, described.CONF) == UNSURE


def test_a_new_prefilter_is_unknown(run, monkeypatch):
    every = [*request_filter.ALL_REQUEST_FILTERS, lambda context, spec: False]
    monkeypatch.setattr(request_filter, 'ALL_REQUEST_FILTERS', every)
    assert doubts(run, TWO_HOSTS, described.CONF) == UNSURE


def test_a_weigher_cannot_change_a_count_or_refuse_a_move(run):
    conf = commands.ENABLED.replace('= ', '= acme.Weigher,')
    found = doubts(run, TWO_HOSTS, conf)
    assert found == ('cannot tell', '', '', 'a missing weigher')


def test_a_plain_request_on_an_api_snapshot_has_no_caveat(run):
    cloud = lab.cloud_of(a=lab.size(), b=lab.size(used=0.5))
    cloud.flavors['f'] = data.Flavor('f')
    for command in 'explain', 'capacity':
        done = run(cloud, command, '--flavor', 'f', conf=commands.ENABLED)
        assert 'Left out' not in done.err
    conf = f'{commands.ENABLED}enabled_filters = IoOpsFilter'
    assert count(run, cloud, 'f', conf=conf)['Unknown'] == 'host statistics'


@pytest.mark.parametrize('has_gpus', [True, False])
@pytest.mark.parametrize(
    'specs, image, more, is_in_doubt',
    [
        ({'hw:mem_page_size': '1GB'}, {}, '', True),
        ({}, {'hw_mem_page_size': 'large'}, '', True),
        ({'capabilities:cpu_info:vendor': 'AMD'}, {}, '', True),
        ({'hw:mem_page_size': 'small'}, {}, '', False),
        ({}, {'hw_architecture': 'x86_64'}, '', False),
        ({}, {}, f'[scheduler]\n{aggregates.BY_SEGMENT} = 1', True),
    ],
)
def test_room_that_may_be_kept_for_what_a_copy_does_not_show(
    run, has_gpus, specs, image, more, is_in_doubt
):
    cloud = lab.cloud_of(a=lab.size(), b=lab.size(used=0.5))
    if has_gpus:
        cloud.add_provider('card', {'VGPU': 8}, parent='b')
    other = data.Flavor('other', extra_specs=specs)
    cloud.flavors = {'f': data.Flavor('f'), 'other': other}
    failed = data.Server(
        data.uuid_for('s'), 's', cloud.flavors['f'], image_properties=image
    )
    cloud.servers[failed.uuid] = failed
    done = run(cloud, 'explain', '--flavor', 'f', conf=commands.ENABLED + more)
    expected = 'cannot tell' if has_gpus and is_in_doubt else 'chosen'
    assert done.json()[0]['Result'] == expected
    assert ("hosts' huge pages, CPU models" in done.err) == has_gpus


def test_one_flavors_unknown_capability_does_not_free_anothers(run):
    cloud = lab.cloud_of(a=lab.size())
    cloud.flavors = {
        'cpu': data.Flavor('cpu', extra_specs={'cpu_info': 'x'}),
        'vast': data.Flavor('vast', extra_specs={'vcpus_total': '>= 9999'}),
    }
    cpu, vast = run(cloud, 'capacity').json()
    assert (cpu['Exact'], cpu['Unknown']) == (False, 'capabilities')
    assert (vast['Exact'], vast['Fits']) == (True, 0)


def test_an_evacuation_that_is_unchecked_makes_the_counts_inexact(run):
    cloud = with_a_server(ports=None)
    cloud.flavors['f'] = data.Flavor('f', 2, 0)
    done = run(cloud, 'capacity', '--without', 'a')
    assert done.json()[0]['Unknown'] == 'ports'
    assert 'fits elsewhere, as far as is known' in done.err


def test_a_rack_with_hosts_in_a_down_cell_is_not_called_empty(run):
    cloud = with_a_server()
    cloud.add_aggregate('rack', ['a', 'unseen'], {})
    assert run(cloud, 'plan', 'empty', 'rack').status == 0
    cloud.down_cells = ['cell2']
    done = run(cloud, 'plan', 'empty', 'rack')
    assert (done.status, 'the servers of unseen' in done.err) == (1, True)


@pytest.mark.skipif(
    not hasattr(request_filter, 'owner_nova_filter'), reason='not in this Nova'
)
def test_a_host_that_nova_does_not_own_takes_no_server(run):
    cloud = lab.cloud_of(a=({'VCPU': 8}, ['OWNER_NOVA']), b={'VCPU': 8})
    cloud.flavors['f'] = data.Flavor('f', 2, 0)
    assert count(run, cloud, 'f')['Unknown'] == 'service versions'
    cloud.is_from_database = True
    assert count(run, cloud, 'f')['Fits'] == 4
    cloud.hosts[1].service_version = 66
    assert count(run, cloud, 'f')['Fits'] == 8


@pytest.mark.parametrize('goal', [('empty', 'a'), ('room-for', 'c8')])
def test_targets_are_ranked_as_the_scheduler_would(run, goal):
    loads = {'a': 0.5, 'hot': 0.95, 'idle': 0.05, 'warm': 0.6}
    hosts = [host(n, metrics={'cpu.percent': m}) for n, m in loads.items()]
    servers = [server('s', 'c1', 'a')] + [
        server(name, 'c3' if name == 'idle' else 'c2', name, state='error')
        for name in list(loads)[1:]
    ]
    cloud = description(hosts, servers, {'f': flavor(1)}, version=3)
    [step] = run(cloud, 'plan', *goal, conf=BY_LOAD).json()
    assert step['To'] == 'idle'


def test_a_host_with_failed_builds_is_the_last_resort(run):
    cloud = with_a_server()
    cloud.is_from_database = True
    cloud.add_host('failing', {'VCPU': 64}, stats={'failed_builds': '1'})
    assert run(cloud, 'plan', 'empty', 'a').json()[0]['To'] == 'b'
    assert run(cloud, 'plan', 'empty', 'a', 'b').json()[0]['To'] == 'failing'


@pytest.mark.skipif(
    not hasattr(
        instance_pci_requests.InstancePCIRequest, 'is_live_migratable'
    ),
    reason='no PCI device migrates live in this Nova',
)
@pytest.mark.parametrize(
    ('stored', 'kind', 'unchecked'),
    [
        ({}, 'cold', ''),
        ({'live_migratable': 'true'}, 'live', ''),
        (None, 'live', 'stored limits'),
    ],
)
def test_a_move_goes_by_what_an_alias_meant_at_the_boot(
    run, stored, kind, unchecked
):
    cloud = with_a_server()
    cloud.is_from_database = True
    [web] = cloud.servers.values()
    web.flavor.extra_specs['pci_passthrough:alias'] = 'gpu:1'
    web.has_encrypted_volume = False
    if stored is not None:
        web.alias_requests = [data.AliasRequest('gpu', 1, [lab.GPU | stored])]
    pool = data.PciPool(**lab.GPU, tags={'live_migratable': 'true'})
    cloud.hosts[1].pci_pools = [pool]
    alias = json.dumps({'name': 'gpu', 'live_migratable': 'yes', **lab.GPU})
    conf = f'{commands.ENABLED}[pci]\nalias = {alias}'
    [step] = run(cloud, 'plan', 'empty', 'a', '--allow-cold', conf=conf).json()
    assert (step['Kind'], step['Unchecked']) == (kind, unchecked)


def test_a_server_with_a_share_is_neither_moved_live_nor_evacuated(run):
    cloud = with_a_server(has_share=True)
    cloud.flavors['f'] = data.Flavor('f', 2, 0)
    assert 'Manila share' in run(cloud, 'plan', 'empty', 'a').err
    assert count(run, cloud, 'f', '--without', 'a')['Stuck'] == 1


def test_no_member_goes_where_another_may_revert_to(run):
    cloud = with_a_server()
    group = cloud.add_server_group('pair', 'anti-affinity')
    cloud.add_host('c', {'VCPU': 8})
    [web] = cloud.servers.values()
    other = cloud.add_server(
        'other', web.flavor, 'c', allocations={}, state='resized'
    )
    web.group = other.group = group.uuid
    assert run(cloud, 'plan', 'empty', 'a').json()[0]['To'] == 'b'
    ends = cloud.hosts[1].uuid, other.host
    cloud.migrations = [
        data.Migration(data.uuid_for('move'), other.uuid, *ends, 'finished')
    ]
    assert 'anti-affinity' in run(cloud, 'plan', 'empty', 'a').err
