"""What a worker remembers of the hosts never changes a decision.

Several workers read Placement and two real cell databases, and all of those
change between requests.
"""

from concurrent import futures
import contextlib
import datetime
import itertools
import json
import random
import types
from unittest import mock

from nova import context as nova_context
from nova import objects
from nova.db.main import models
from nova.scheduler import filters
from nova.scheduler import manager
from oslo_db import exception as db_exception
from oslo_utils import timeutils
import pytest

from rp_weigher.cloud.data import Cloud, Inventory, uuid_for
from rp_weigher.nova_plugin.compat.optimizations import filters as shortened
from rp_weigher.nova_plugin.hosts import host_cache
from rp_weigher.nova_plugin.hosts import providers
from rp_weigher.nova_plugin.hosts import summary_cache
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.placement import database
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_optimizations

HOSTS = [f'h{number}' for number in range(6)]
SHARES = 'MISC_SHARES_VIA_AGGREGATE'
FLAVORS = [
    lab.flavor(),
    lab.flavor({'trait:CUSTOM_X': 'required'}),
    lab.flavor({'trait:CUSTOM_X': 'avoided'}, 4, disk_gb=10),
    lab.flavor({'trait:CUSTOM_X': 'preferred', 'resources:VGPU': '1'}),
    lab.flavor({'pci_passthrough:alias': 'vf:1'}),
    lab.flavor({'hw:numa_nodes': '1'}, 4, 40),
    lab.flavor(lab.PINNED, 6),
    lab.flavor(lab.PINNED, 6),
    lab.flavor({**lab.PINNED, 'hw:numa_nodes': '2'}, 8),
    lab.flavor({**lab.PINNED, 'pci_passthrough:alias': 'vf:1'}),
]
_SERVERS = map(uuid_for, map(str, itertools.count()))


def cloud():
    made = Cloud()
    for number, name in enumerate(HOSTS):
        host = lab.add_numa_host(made, name, [8 - number % 3, 5], pcpus=8)
        for node in host.numa_nodes:
            node.vcpus = 4
        made.providers[host.uuid].inventories['VCPU'] = Inventory(16 + number)
        made.providers[host.uuid].inventories['DISK_GB'] = Inventory(100)
        if number % 2:
            made.providers[host.uuid].traits.add('CUSTOM_X')
        made.add_provider(f'{name}-card', {'VGPU': 4}, parent=name)
        lab.add_pci(made, name, f'{name}-vf', 0, lab.VF, 2, tracked=False)
    made.add_aggregate('zone', HOSTS[:4], {'availability_zone': 'zone'})
    pool = made.add_provider('pool', {'DISK_GB': 500}, [SHARES])
    pool.aggregates.add(made.add_aggregate('storage', HOSTS[1:], {}).uuid)
    return made


class Rig(contextlib.ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.nova = self.enter_context(
            lab.scheduler(
                cloud(),
                pci_in_placement=False,
                nova={'database': {'connection': 'sqlite://'}},
            )
        )
        self.enter_context(mock.patch.dict(nova_context.CELL_CACHE))
        # Reading the cells starts threads, and Nova's fixtures expect none.
        with contextlib.suppress(ImportError):
            from nova import thread_pool_factory

            self.callback(thread_pool_factory.reset_all_executors)
        self.cells = [self._open_cell(directory, name) for name in 'ab']
        # As for a large cloud, on a clock that the test moves.
        self.now = 0
        self.enter_context(
            mock.patch.multiple(
                summary_cache,
                MIN_HOSTS=1,
                COST_OF_ONE=1,
                time=types.SimpleNamespace(monotonic=lambda: self.now),
            )
        )
        self.down = set()
        target = nova_context.set_target_cell

        def set_target_cell(context, cell):
            target(context, cell)
            if cell and cell.uuid in self.down:
                context.db_connection = mock.Mock()
                reader = context.db_connection.reader
                reader.using.side_effect = db_exception.DBConnectionError

        self.enter_context(
            mock.patch.object(nova_context, 'set_target_cell', set_target_cell)
        )

    def _open_cell(self, directory, name):
        path = directory / f'{name}.db'
        cell = database.Database(path, models.BASE.metadata)
        self.callback(cell.close)
        cell.mapping = objects.CellMapping(
            self.nova.context(),
            uuid=uuid_for(f'cell {name}'),
            name=name,
            transport_url='none:///',
            database_connection=f'sqlite:///{path}',
        )
        cell.mapping.create()
        cell.context = self.nova.context()
        nova_context.set_target_cell(cell.context, cell.mapping)
        return cell

    def start(self, seed):
        self.chance = random.Random(seed)
        self.down.clear()
        self.claimed, self.has_freed_room = [], False
        self.flavors = self.chance.sample(FLAVORS, 3)
        self.nova.load(cloud())
        for name in HOSTS:
            self.add_host(name)
        self.workers = [manager.SchedulerManager() for _ in range(2)]
        for worker in self.workers:
            hosts = worker.host_manager
            hosts._instance_info = {
                c.host.name: {'updated': True, 'instances': c.instances}
                for c in self.nova.computes.values()
            }
        self._tell_aggregates()

    def cell(self, name):
        return self.cells[HOSTS.index(name) % 2]

    def write(self, name, model, values):
        """None deletes the row. ``updated_at`` stays, as within one second."""
        table = model.__table__
        mine = table.c.host == name
        change = table.delete()
        if values:
            change = table.update().values(updated_at=None, **values)
        with self.cell(name).engine.begin() as connection:
            connection.execute(change.where(mine))

    def add_host(self, name):
        """Anew, so that SQLite may give its rows another host's old IDs."""
        compute = self.nova.computes[uuid_for(name)]
        for model in (models.ComputeNode, models.Service):
            self.write(name, model, None)
        node, service = compute.node.obj_clone(), compute.service.obj_clone()
        node.memory_mb_used = 0
        for each in (service, node):
            each._context = self.cell(name).context
            each.create()

    def report(self, name):
        node = self.nova.computes[uuid_for(name)].node
        values = {
            key: getattr(node, key)
            for key in ('numa_topology', 'free_ram_mb', 'vcpus_used')
        }
        values['stats'] = json.dumps(node.stats)
        values['pci_stats'] = json.dumps(
            node.pci_device_pools.obj_to_primitive()
        )
        self.write(name, models.ComputeNode, values)

    def change_the_cell(self):
        chance = self.chance
        name, pick = chance.choice(HOSTS), chance.choice
        long_ago, now = datetime.datetime(1980, 1, 1), timeutils.utcnow()
        node, service = models.ComputeNode, models.Service
        model, values = pick(
            [
                (node, {'free_ram_mb': chance.randrange(10**5)}),
                (node, {'stats': json.dumps({'failed_builds': pick('01')})}),
                (node, {'ram_allocation_ratio': pick([0.5, 1, 2])}),
                (node, {'cpu_allocation_ratio': pick([None, 0.5, 4])}),
                (node, {'hypervisor_version': chance.randrange(9)}),
                (node, {'pci_stats': None}),
                (node, {'deleted': pick([0, 0, 1])}),
                (service, {'last_seen_up': pick([long_ago, now])}),
                (service, {'last_seen_up': now, 'report_count': 7}),
                (service, {'disabled': pick([True, False])}),
                (service, {'forced_down': pick([True, False])}),
                (service, {'version': pick([66, 73])}),
                (service, {'deleted': pick([0, 0, 1])}),
                (None, 'add'),
                (None, 'add'),
                (None, 'outage'),
            ]
        )
        if model:
            self.write(name, model, values)
        elif values == 'add':
            self.add_host(name)
        else:
            self.down = set() if self.down else {self.cell(name).mapping.uuid}

    def call(self, method, url, body=None, version='1.36'):
        client = self.nova.placement.client
        reply = client.request(url, method, json=body, microversion=version)
        assert reply.status_code < 300 or reply.status_code in (404, 409)
        return reply.json() if reply and reply.content else None

    def edit(self, name, part, change):
        url = f'/resource_providers/{uuid_for(name)}/{part}'
        if held := self.call('GET', url):
            self.call('PUT', url, held | {part: change(held[part])})

    def change_placement(self):
        name, pick = self.chance.choice(HOSTS), self.chance.choice
        card, url = f'{name}-card', f'/resource_providers/{uuid_for(name)}'
        limits = [{'total': 32}, {'reserved': 12}, {'max_unit': 2}]
        limits += [{'step_size': 4}, {'allocation_ratio': 0.5}]
        match pick(['trait', 'trait', 'cpu', 'claim', 'card', 'pool', 'zone']):
            case 'trait':
                trait = pick(['CUSTOM_X'] * 3 + ['COMPUTE_STATUS_DISABLED'])
                provider = pick([name, name, card])
                self.edit(provider, 'traits', lambda t: [*{trait} ^ {*t}])
            case 'cpu':
                cpus = {'VCPU': {'total': 16} | pick(limits)}
                self.edit(name, 'inventories', lambda held: held | cpus)
            case 'claim':
                taken = {'resources': {pick(['VCPU', 'PCPU']): pick([4, 12])}}
                self.claimed.append(next(_SERVERS))
                self.nova.manager.placement_client.claim_resources(
                    self.nova.context(),
                    self.claimed[-1],
                    {'allocations': {uuid_for(name): taken}},
                    *('project', 'user', '1.28'),
                )
            case 'card':
                self.call('DELETE', f'/resource_providers/{uuid_for(card)}')
                added = self.nova.cloud.add_provider(
                    next(_SERVERS), {}, parent=name
                )
                child = {'name': added.name, 'uuid': added.uuid}
                child['parent_provider_uuid'] = uuid_for(name)
                self.call('POST', '/resource_providers', child)
                has = {pick(['VGPU', 'VGPU', 'VCPU']): {'total': 4}}
                self.edit(added.name, 'inventories', lambda _: has)
            case 'pool':
                disk = {'DISK_GB': {'total': pick([5, 5, 500])}}
                self.edit('pool', 'inventories', lambda _: disk)
            case 'zone':
                # With this microversion, it raises no generation.
                zone = self.nova.cloud.aggregates[0]
                zone.hosts = sorted({name} ^ set(zone.hosts))
                held = self.call('GET', f'{url}/aggregates')['aggregates']
                now = [*{zone.uuid} ^ {*held}]
                self.call('PUT', f'{url}/aggregates', now, '1.1')
                self.nova._load_aggregates()
                self._tell_aggregates()

    def _tell_aggregates(self):
        told = list(self.nova.manager.host_manager.aggs_by_id.values())
        for worker in self.workers:
            hosts = worker.host_manager
            for aggregate in list(hosts.aggs_by_id.values()):
                hosts.delete_aggregate(aggregate)
            hosts.update_aggregates(told)

    @contextlib.contextmanager
    def using(self, worker):
        with mock.patch.object(self.nova, 'manager', worker):
            yield self.nova

    def decide(self, worker, spec, uuids, accelerate):
        """Its Selections, and its decisions. Only one way keeps its claims."""
        local_scheduler.CONF.set_override(
            'resource_provider_accelerate', accelerate, 'filter_scheduler'
        )
        random.seed(1)
        with self.using(worker) as nova:
            heard, learner = nova.record(), nova.weigher.learner.copy()
            selected = nova.select(spec.obj_clone(), uuids)
            nova.weigher.listeners.clear()
            if accelerate:
                nova.weigher.learner = learner
                for uuid in uuids if selected else ():
                    worker.placement_client.delete_allocation_for_instance(
                        nova.context(), uuid, force=True
                    )
        return selected, heard.decisions

    def request(self):
        """Returns whether it was placed, and what each way decided."""
        chance = self.chance
        worker = chance.choice(self.workers)
        spec = self.nova.spec(chance.choice(self.flavors))
        spec.availability_zone = chance.choice([None] * 4 + ['zone'])
        uuids = list(itertools.islice(_SERVERS, chance.choice([1, 1, 1, 2])))
        if self.has_freed_room and chance.random() < 0.3:
            self.now += summary_cache.KEEP_SECONDS
            self.has_freed_room = False
        found = self.decide(worker, spec, uuids, accelerate=True)
        selected, _ = expected = self.decide(worker, spec, uuids, False)
        self.claimed += uuids if selected else ()
        # Some never reach their host, whose rows then stay as they are.
        if chance.random() < 0.6:
            for uuid, (first, *_) in zip(uuids, selected, strict=False):
                self.nova.start(spec.obj_clone(), uuid, first)
                self.report(first.service_host)
        view = hosts_ranked if self.has_freed_room else everything
        return bool(selected), view(*found), view(*expected)

    def delete_a_server(self):
        if self.claimed:
            uuid = self.claimed.pop(self.chance.randrange(len(self.claimed)))
            self.call('DELETE', f'/allocations/{uuid}')
            self.has_freed_room = True
            for compute in self.nova.computes.values():
                if server := compute._started.get(uuid):
                    compute.stop(server)
                    self.report(compute.host.name)

    def life(self, seed, requests):
        self.start(seed)
        changes = [self.change_the_cell, self.change_placement] * 4
        changes.append(self.delete_a_server)
        for _ in range(requests):
            for change in self.chance.choices(changes, k=2):
                change()
            yield self.request()


def hosts_ranked(selected, decisions):
    """Room that has just been freed may not count in the scores yet."""
    return [{s.host for s in made.standings} for made in decisions[:1]]


def everything(selected, decisions):
    return [
        (s.service_host, s.cell_uuid, str(s.limits))
        for chosen in selected
        for s in chosen
    ], [
        (s.host, s.weight, s.weighers, s.score.candidate.host.providers)
        for made in decisions
        for s in made.standings
    ]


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
        monkeypatch, summary_cache.SummaryCache, '_from_trees'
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
    cached = host_cache.CachedService
    patch.setattr(
        host_cache, 'CachedService', lambda r, f: cached(EqualToAny(r), f)
    )


def miss_new_generations(patch):
    patch.setattr(
        providers.Providers,
        'generations',
        lambda self: dict.fromkeys(self.matching(()).values(), frozenset()),
    )


def miss_the_size_of_a_guest(patch):
    patch.setattr(shortened, '_all_that_a_fit_reads', lambda *_: None)


@pytest.mark.parametrize(
    'miss',
    soak.cases(
        [miss_changes_to_nodes],
        [
            miss_changes_to_nodes,
            miss_changes_to_services,
            miss_the_size_of_a_guest,
            miss_new_generations,
        ],
    ),
)
def test_the_property_catches_a_change_that_is_missed(rig, miss, monkeypatch):
    miss(monkeypatch)
    lives = itertools.chain.from_iterable(rig.life(n, 24) for n in range(20))
    assert any(found != expected for _, found, expected in lives)


@contextlib.contextmanager
def one_worker(rig):
    """Yields a function that makes a request, and counts the nodes built."""
    rig.start(0)
    worker, node = rig.workers[0], objects.ComputeNode

    def built():
        with mock.patch.object(
            node, '_from_db_object', wraps=node._from_db_object
        ) as spy:
            spec, uuids = rig.nova.spec(lab.flavor()), [next(_SERVERS)]
            assert rig.decide(worker, spec, uuids, accelerate=True)[0]
        return spy.call_count

    assert built() == len(HOSTS)
    yield built


def test_only_a_changed_node_is_built_again(rig):
    with one_worker(rig) as built:
        assert built() == 0
        rig.write('h1', models.ComputeNode, {'free_ram_mb': 1})
        assert built() == 1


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
        monkeypatch.setattr(
            summary_cache, '_only_roots_can_serve', lambda *_: True
        )
    rig.start(0)
    worker, spec = rig.workers[0], rig.nova.spec(lab.flavor(disk_gb=10))

    def has_h1():
        found = rig.decide(worker, spec, [next(_SERVERS)], accelerate=True)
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
