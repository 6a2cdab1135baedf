"""What a worker remembers of the hosts never changes a decision.

Several workers read Placement and two real cell databases, and all of those
change between requests.
"""

from concurrent import futures
import contextlib
import itertools
from unittest import mock

from nova import objects
from nova.db.main import models
from nova.scheduler import filters
from nova.scheduler import utils
from nova.scheduler.filters import image_props_filter
import pytest

from rp_weigher.cloud.data import uuid_for
from rp_weigher.nova_plugin.compat.optimizations import filters as shortened
from rp_weigher.nova_plugin.hosts import host_cache
from rp_weigher.nova_plugin.hosts import host_states
from rp_weigher.nova_plugin.hosts import listing
from rp_weigher.nova_plugin.hosts import providers
from rp_weigher.nova_plugin.hosts import summary_cache
from rp_weigher.scoring import rule
from rp_weigher.scoring.cycle import request_keys
from rp_weigher.scoring.cycle import score_cache
from rp_weigher.scoring.results import limits
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_fault_boundary
from rp_weigher.tests.functional.scheduler import test_optimizations
from rp_weigher.tests.integration.changing_cloud import HOSTS
from rp_weigher.tests.integration.changing_cloud import SERVERS
from rp_weigher.tests.integration.changing_cloud import Rig
from rp_weigher.tests.integration.changing_cloud import everything
from rp_weigher.tests.integration.changing_cloud import hosts_ranked


@pytest.fixture(scope='module')
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp('cells')) as made:
        yield made


@pytest.mark.parametrize('seed', range(soak.cases(1, 20)))
def test_each_decision_is_that_without_accelerate(
    rig, seed, caplog, monkeypatch
):
    placed = 0
    from_cache = test_optimizations.counting(
        monkeypatch, summary_cache._Trees, 'answer'
    )
    for is_placed, found, expected in rig.life(seed, 24):
        assert found == expected
        placed += is_placed
    assert 'leaves the loading' not in caplog.text
    assert 'did not give' not in caplog.text
    # Some lives have mostly flavors that the summaries cannot serve.
    assert seed or (placed > 8 and len(from_cache) > 3)


class EqualToAny(tuple):
    def __ne__(self, other):
        return False


def miss_changes_to_nodes(patch):
    start = host_cache.CachedNode.__init__
    patch.setattr(
        host_cache.CachedNode,
        '__init__',
        lambda self, row, node: start(self, EqualToAny(row), node),
    )


def miss_changes_to_services(patch):
    patch.setattr(host_cache, '_after_report', lambda old, *_: old.fields)


def miss_new_generations(patch):
    read = listing.Listing.generations
    patch.setattr(
        listing.Listing, 'generations', lambda *a: dict.fromkeys(read(*a))
    )


def miss_changes_to_summaries(patch):
    start = host_states.CachedHost.__init__
    patch.setattr(
        host_states.CachedHost,
        '__init__',
        lambda self, host, made: start(self, host, (mock.ANY, made[1])),
    )


def miss_changes_to_aggregates(patch):
    start = host_states.CachedHost.__init__
    patch.setattr(
        host_states.CachedHost,
        '__init__',
        lambda self, host, made: start(self, host, (made[0], mock.ANY)),
    )


def miss_what_a_request_asks(patch):
    patch.setattr(request_keys.RequestKeys, 'of', lambda *_: '')


def miss_a_claim_of_the_same_request(patch):
    patch.setattr(host_cache, 'note_change', lambda state: None)


def miss_the_size_of_a_guest(patch):
    patch.setattr(shortened, '_all_that_a_fit_reads', lambda *_: None)


@pytest.mark.parametrize(
    'miss',
    soak.cases(
        [miss_changes_to_nodes, miss_new_generations],
        [
            miss_changes_to_nodes,
            miss_changes_to_services,
            miss_the_size_of_a_guest,
            miss_new_generations,
            miss_changes_to_summaries,
            miss_changes_to_aggregates,
            miss_what_a_request_asks,
            miss_a_claim_of_the_same_request,
        ],
    ),
)
def test_the_property_catches_a_change_that_is_missed(rig, miss, monkeypatch):
    miss(monkeypatch)
    lives = itertools.chain.from_iterable(rig.life(n, 24) for n in range(20))
    assert any(found != expected for _, found, expected in lives)


def random_query(rig):
    """With all that a flavor, a prefilter or a destination can put in one."""
    pick = rig.chance.choice
    aggregates = [each.uuid for each in rig.nova.cloud.aggregates]
    specs = pick(
        [
            {},
            {'resources:VGPU': '1'},
            {'resources1:VGPU': '2'},
            {'resources1:VGPU': '1', 'trait1:CUSTOM_X': 'forbidden'},
            {'resources1:DISK_GB': '10', 'resources:DISK_GB': '0'},
        ]
    ) | pick([{}, *({'trait:CUSTOM_X': v} for v in ('required', 'forbidden'))])
    spec = rig.nova.spec(lab.flavor(specs, disk_gb=pick([0, 10, 10])))
    spec.root_forbidden.add('COMPUTE_STATUS_DISABLED')
    spec.root_required.update(pick([[], [], ['CUSTOM_X']]))
    spec.requested_destination = destination = objects.Destination()
    for _ in range(pick([0, 0, 1, 2])):
        destination.require_aggregates(
            rig.chance.sample(aggregates, pick([1, 2]))
        )
    if pick([False, False, True]):
        destination.append_forbidden_aggregates({pick(aggregates)})
    return utils.resources_from_request_spec(rig.nova.context(), spec, None)


def answers_differ(rig, seed):
    """Yields, for each answer that came from the lists, whether it does."""
    rig.start(seed)
    client, context = rig.nova.manager.placement_client, rig.nova.context()
    cache, queries = summary_cache.SummaryCache(), []
    ask = mock.Mock(
        wraps=lambda q: client.get_allocation_candidates(context, q)
    )

    def essence(candidates, summaries, version):
        used = {uuid for each in candidates for uuid in each['allocations']}
        trees = {summaries[uuid]['root_provider_uuid'] for uuid in used}
        return sorted(map(lab.essence, candidates)), {
            uuid: summary | {'traits': sorted(summary['traits'])}
            for uuid, summary in summaries.items()
            if summary['root_provider_uuid'] in trees
        }

    for _ in range(8):
        queries = [*queries[-2:], random_query(rig)]
        for query in queries * 2:
            rig.change_placement()
            ask.reset_mock()
            found = cache.answer(
                providers.Providers(client, context), ask, query
            )
            if not ask.called:
                yield essence(*found) != essence(*ask(query))


@pytest.mark.parametrize('seed', range(soak.cases(1, 30)))
def test_an_answer_made_from_the_lists_is_placements_own(rig, seed):
    differ = list(answers_differ(rig, seed))
    assert not any(differ)
    assert seed or len(differ) > 10


@pytest.mark.parametrize(
    ('owner', 'name', 'wrong'),
    soak.cases(
        [],
        [
            (providers.Providers, 'sharing_with', {*map(uuid_for, HOSTS)}),
            (listing.Listing, '_member_of', []),
            (listing.Listing, '_is_spread', False),
        ],
    ),
)
def test_that_property_catches_a_wrong_list(rig, owner, name, wrong):
    with mock.patch.object(owner, name, return_value=wrong):
        assert any(any(answers_differ(rig, seed)) for seed in range(30))


@contextlib.contextmanager
def one_worker(rig):
    """Yields a function that makes a request, and counts the nodes built."""
    rig.start(0)
    worker, node = rig.workers[0], objects.ComputeNode

    def built():
        with mock.patch.object(
            node, '_from_db_object', wraps=node._from_db_object
        ) as spy:
            spec, uuids = rig.nova.spec(lab.flavor()), [next(SERVERS)]
            assert rig.decide(worker, spec, uuids, accelerate=True)[0]
        return spy.call_count

    assert built() == len(HOSTS)
    yield built


def test_only_a_changed_node_is_built_again(rig):
    with one_worker(rig) as built:
        assert built() == 0
        rig.write('h1', models.ComputeNode, {'free_ram_mb': 1})
        assert built() == 1


def selecting(rig, worker, wanted):
    """No claim is kept, so Placement's usage stays as it is."""
    spec, uuids = rig.spec(wanted), [next(SERVERS)]
    return everything(*rig.decide(worker, spec, uuids, accelerate=True))


@pytest.mark.parametrize(
    'specs', [{}, {**lab.PINNED, 'pci_passthrough:alias': 'gpu:1'}]
)
def test_only_a_changed_host_is_filtered_and_scored_again(
    rig, monkeypatch, specs
):
    rig.start(0)
    worker, wanted = rig.workers[0], lab.flavor(specs)
    first = selecting(rig, worker, wanted)
    scored = test_optimizations.counting(monkeypatch, score_cache, 'afresh')
    asked = test_optimizations.counting(
        monkeypatch, filters.BaseHostFilter, '_filter_one'
    )
    assert selecting(rig, worker, wanted) == first
    assert not scored
    assert {type(each).__name__ for each, _, _ in asked} == {'ComputeFilter'}
    asked.clear()
    rig.write('h1', models.ComputeNode, {'free_ram_mb': 1})
    selecting(rig, worker, wanted)
    assert [host.name for _, host, _ in scored] == ['h1']
    assert (
        len(asked) == len(HOSTS) + len(worker.host_manager.enabled_filters) - 1
    )


def test_remembered_prices_level_off_once(rig, monkeypatch):
    rig.start(0)
    specs = {'resources1:VGPU': '1', 'rp_weigher:prefer': 'same_numa(1)'}
    worker, wanted = rig.workers[0], lab.flavor(specs, 4)
    with mock.patch.object(limits, 'ASSUMED_SHARE', 1e-3):
        limited = selecting(rig, worker, wanted)
        spy = test_optimizations.counting(monkeypatch, score_cache, 'afresh')
        assert selecting(rig, worker, wanted) == limited
    assert selecting(rig, worker, wanted) != limited
    assert not spy


@pytest.mark.parametrize(
    ('facts', 'surveys', 'is_remembered'),
    [
        (rule.Facts.RESOURCES, False, True),
        (rule.Facts.RESOURCES, True, False),
        (rule.Facts.RESOURCES | rule.Facts.SERVERS, False, False),
        (rule.Facts.ANYTHING, False, False),
    ],
)
def test_a_rule_is_asked_again_unless_it_declares_what_is_known(
    rig, facts, surveys, is_remembered
):
    favourite = ['h1']
    parts = {
        'facts': facts,
        'worth': 1000.0,
        'score': lambda _, candidate: candidate.host.name in favourite,
        **({'survey': lambda *_: None} if surveys else {}),
    }
    rig.start(0)
    worker = rig.workers[0]
    with rig.using(worker) as nova:
        nova.weigher.rules = {
            **nova.weigher.rules,
            'favourite': type('Favourite', (rule.Rule,), parts),
        }
    assert selecting(rig, worker, lab.flavor())[0][0][0] == 'h1'
    favourite[0] = 'h2'
    winner = selecting(rig, worker, lab.flavor())[0][0][0]
    assert winner == ('h1' if is_remembered else 'h2')


def test_a_filter_that_has_been_patched_is_asked_again(rig, monkeypatch):
    rig.start(0)
    worker = rig.workers[0]
    selecting(rig, worker, lab.flavor())
    monkeypatch.setattr(
        image_props_filter.ImagePropertiesFilter,
        '_instance_supported',
        lambda _, state, *rest: state.host == 'h4',
    )
    selected, _ = selecting(rig, worker, lab.flavor())
    assert [host for host, _, _ in selected] == ['h4']


def test_placement_is_asked_only_about_a_changed_host(rig):
    with one_worker(rig) as request:
        request()
        with rig.using(rig.workers[0]) as nova:
            asked = lab.spy_on_placement(nova)
        request()
        # That of the last claim.
        assert [len(candidates) for _, candidates in asked] == [1]
        rig.now += summary_cache.KEEP_SECONDS
        request()
        assert len(asked[-1][1]) == len(HOSTS)
        del nova.manager.placement_client.get


@pytest.mark.parametrize(
    ('provider', 'name', 'is_missed'),
    [
        ('h1-card', 'VCPU', False),
        ('pool', 'DISK_GB', False),
        ('pool', 'DISK_GB', True),
    ],
)
def test_a_host_that_a_child_or_a_pool_has_just_opened_is_ranked(
    rig, monkeypatch, provider, name, is_missed
):
    """A random life seldom comes to this."""
    if is_missed:
        monkeypatch.setattr(listing.Listing, '_is_spread', lambda *_: False)
    rig.start(0)
    worker, spec = rig.workers[0], rig.nova.spec(lab.flavor(disk_gb=10))

    def has_h1():
        found = rig.decide(worker, spec, [next(SERVERS)], accelerate=True)
        return 'h1' in hosts_ranked(*found)[0]

    def give(owner, name, total):
        rig.edit(owner, 'inventories', lambda h: h | {name: {'total': total}})

    give('pool', 'DISK_GB', 1)
    give('h1', name, 1)
    assert not has_h1()
    assert not has_h1()
    give(provider, name, 500)
    assert has_h1() != is_missed


def test_another_packages_filter_gets_hosts_that_nova_has_loaded(rig):
    class Foreign(filters.BaseHostFilter):
        def host_passes(self, state, spec):
            return True

    with one_worker(rig) as built:
        rig.workers[0].host_manager.enabled_filters.append(Foreign())
        assert built() == len(HOSTS)


def test_nova_loads_the_hosts_if_its_code_is_patched(rig, monkeypatch):
    with one_worker(rig) as built:
        hosts = type(rig.workers[0].host_manager)
        load = hosts._get_host_states
        monkeypatch.setattr(hosts, '_get_host_states', lambda *a: load(*a))
        assert built() == len(HOSTS)


def test_nova_loads_the_hosts_if_our_read_fails(rig, monkeypatch, caplog):
    with one_worker(rig) as built:
        monkeypatch.setattr(host_cache, '_read', None)
        assert built() == len(HOSTS)
    assert 'leaves the loading of hosts to Nova' in caplog.text


@pytest.mark.logs_error('Injected')
def test_one_exception_in_each_function_that_remembers(rig):
    """Nor does it leave anything wrong behind, for the next request."""
    rig.start(0)
    worker, wanted = rig.workers[0], lab.flavor(disk_gb=10)
    numbers = itertools.count(10**5)

    def compare_and_change():
        spec, uuids = rig.spec(wanted), [next(SERVERS)]
        found = rig.decide(worker, spec, uuids, accelerate=True)
        expected = rig.decide(worker, spec, uuids, accelerate=False)
        assert hosts_ranked(*found) == hosts_ranked(*expected)
        rig.call('DELETE', f'/allocations/{uuids[0]}')
        rig.write('h1', models.ComputeNode, {'free_ram_mb': next(numbers)})
        rig.write('h1', models.Service, {'report_count': next(numbers)})
        rig.write('h3', models.Service, {'disabled_reason': next(numbers)})
        # Or a fault in the lists would keep the worker from them for a minute.
        caches = rig.nova.weigher.caches.summaries
        caches._suits_from = dict.fromkeys(caches._suits_from, 0)
        rig.accelerate(True)

    with (
        rig.using(worker) as nova,
        mock.patch.object(nova.computes, 'instances'),
    ):
        trial = test_fault_boundary.Trial(nova, 'boot')
        trial.spec = rig.spec(wanted)
        files = '_cache|listing|providers|request_keys|host_states'
        entered = test_fault_boundary.sweep(
            trial, 'boot', compare_and_change, files
        )
    assert {code.co_name for code in entered} >= {
        'nodes',
        '_after_report',
        '_from_trees',
        'sharing_with',
        'again',
        '_is_unchanged',
    }


def test_threads_get_hosts_of_their_own(rig):
    rig.start(0)
    hosts, uuids = rig.workers[0].host_manager, list(rig.nova.computes)
    load = type(hosts).get_host_states_by_uuids.__wrapped__

    def use_up_devices(_):
        states = host_cache.get_host_states_by_uuids(
            load, hosts, rig.nova.context(), uuids, None
        )
        return [state.pci_stats.pools[0].pop('count') for state in states]

    with futures.ThreadPoolExecutor(4) as pool:
        found = list(pool.map(use_up_devices, range(8)))
    assert found == [[2] * len(HOSTS)] * 8
