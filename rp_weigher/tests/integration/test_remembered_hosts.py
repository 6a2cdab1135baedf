"""What a worker remembers of the hosts never changes a decision.

Several workers read two real cell databases, which change between requests.
"""

from concurrent import futures
import contextlib
import datetime
import itertools
import json
import random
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
from rp_weigher.nova_plugin import host_cache
from rp_weigher.nova_plugin.optimizations import filters as shortened
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.placement import database
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab

HOSTS = [f'h{number}' for number in range(6)]
SHARES = 'MISC_SHARES_VIA_AGGREGATE'
FLAVORS = [
    lab.flavor(),
    lab.flavor({'trait:CUSTOM_X': 'required'}, disk_gb=10),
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

    def change_placement(self):
        """Loading it again also frees whatever has been claimed."""
        made, name = self.nova.cloud, self.chance.choice(HOSTS)
        root = made.providers[uuid_for(name)]
        kind = self.chance.randrange(4)
        if kind == 0:
            root.traits ^= {'CUSTOM_X'}
        elif kind == 1:
            root.inventories['VCPU'].used = self.chance.choice([0, 8, 16])
        elif kind == 2:
            if not made.providers.pop(uuid_for(f'{name}-card'), None):
                made.add_provider(f'{name}-card', {'VGPU': 2}, parent=name)
        else:
            zone = made.aggregates[0]
            zone.hosts = sorted({name} ^ set(zone.hosts))
            root.aggregates ^= {zone.uuid}
            self.nova._load_aggregates()
            self._tell_aggregates()
        self.nova.placement.load(made)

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
        """Its Selections, and every host's weights."""
        local_scheduler.CONF.set_override(
            'resource_provider_accelerate', accelerate, 'filter_scheduler'
        )
        random.seed(1)
        with self.using(worker) as nova:
            heard, learner = nova.record(), nova.weigher.learner.copy()
            selected = nova.select(spec.obj_clone(), uuids)
            nova.weigher.listeners.clear()
            if not accelerate:
                nova.weigher.learner = learner
                for uuid in uuids if selected else ():
                    worker.placement_client.delete_allocation_for_instance(
                        nova.context(), uuid, force=True
                    )
        return selected, [
            [(s.service_host, s.cell_uuid, str(s.limits)) for s in chosen]
            for chosen in selected
        ] + [
            [(s.host, s.weight, s.weighers) for s in made.standings]
            for made in heard.decisions
        ]

    def request(self):
        """Returns whether it was placed, and whether the two ways agreed."""
        chance = self.chance
        worker = chance.choice(self.workers)
        spec = self.nova.spec(chance.choice(FLAVORS))
        spec.availability_zone = chance.choice([None, None, 'zone'])
        uuids = list(itertools.islice(_SERVERS, chance.choice([1, 1, 2])))
        _, expected = self.decide(worker, spec, uuids, accelerate=False)
        selected, found = self.decide(worker, spec, uuids, accelerate=True)
        # Some never reach their host, whose rows then stay as they are.
        if chance.random() < 0.6:
            for uuid, (first, *_) in zip(uuids, selected, strict=False):
                self.nova.start(spec.obj_clone(), uuid, first)
                self.report(first.service_host)
        return bool(selected), found == expected

    def delete_a_server(self):
        compute = self.nova.computes[uuid_for(self.chance.choice(HOSTS))]
        for server in list(compute._started.values())[:1]:
            compute.stop(server)
            self.report(compute.host.name)

    def life(self, seed, requests):
        self.start(seed)
        changes = [self.change_the_cell] * 3
        changes += [self.change_placement, self.delete_a_server]
        for _ in range(requests):
            for change in self.chance.choices(changes, k=2):
                change()
            yield self.request()


@pytest.fixture(scope='module')
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp('cells')) as made:
        yield made


@pytest.mark.parametrize('seed', range(soak.cases(1, 20)))
def test_each_decision_is_that_without_accelerate(rig, seed, caplog):
    placed, agreed = zip(*rig.life(seed, 24), strict=True)
    assert all(agreed)
    assert sum(placed) > 4
    assert 'leaves the loading' not in caplog.text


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
        ],
    ),
)
def test_the_property_catches_a_change_that_is_missed(rig, miss, monkeypatch):
    miss(monkeypatch)
    lives = itertools.chain.from_iterable(rig.life(n, 24) for n in range(5))
    assert not all(agreed for _, agreed in lives)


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
