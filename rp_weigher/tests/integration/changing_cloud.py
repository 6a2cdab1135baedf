"""Several workers, on a Placement and two real cells that keep changing."""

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
from nova.scheduler import manager
from oslo_db import exception as db_exception
from oslo_utils import timeutils

from rp_weigher.cloud.data import Cloud, Inventory, uuid_for
from rp_weigher.nova_plugin.hosts import summary_cache
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.placement import database
from rp_weigher.scoring import cpu_load
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.tests.functional.scheduler import lab

HOSTS = [f'h{number}' for number in range(6)]
SHARES = 'MISC_SHARES_VIA_AGGREGATE'
FLAVORS = [
    lab.flavor(),
    lab.flavor({'trait:CUSTOM_X': 'required'}),
    lab.flavor({'trait:CUSTOM_X': 'avoided'}, 4, disk_gb=10),
    lab.flavor({'trait:CUSTOM_X': 'preferred', 'resources:VGPU': '1'}),
    lab.flavor({'trait:CUSTOM_X': 'required'}, disk_gb=10),
    lab.flavor({'resources1:VGPU': '2', 'trait1:CUSTOM_X': 'forbidden'}),
    lab.flavor({'capabilities:hypervisor_version': '>= 4'}),
    lab.flavor({'pci_passthrough:alias': 'vf:1'}),
    lab.flavor({**lab.PINNED, 'pci_passthrough:alias': 'gpu:1'}, 4),
    lab.flavor({'hw:numa_nodes': '1'}, 4, 40),
    lab.flavor(lab.PINNED, 6),
    lab.flavor(lab.PINNED, 6),
    lab.flavor({**lab.PINNED, 'hw:numa_nodes': '2'}, 8),
    lab.flavor({**lab.PINNED, 'pci_passthrough:alias': 'vf:1'}),
]
X86, ARM = (json.dumps([[a, 'kvm', 'hvm']]) for a in ('x86_64', 'aarch64'))
LOADED = 'CUSTOM_LOAD_CPU_70'
FILTERS = [
    'ComputeFilter',
    'ComputeCapabilitiesFilter',
    'ImagePropertiesFilter',
    'ServerGroupAntiAffinityFilter',
    'NUMATopologyFilter',
    'PciPassthroughFilter',
]
# Of the aggregate "special", which Nova's prefilters and our policy read.
METADATA = [
    {'filter_tenant_id': 'project'},
    {'trait:CUSTOM_X': 'required'},
    {'resource_provider_strategy': 'pack'},
    {'resource_provider_preferred_projects': 'project'},
]
SERVERS = map(uuid_for, map(str, itertools.count()))


def cloud():
    made = Cloud()
    for number, name in enumerate(HOSTS):
        host = lab.add_numa_host(made, name, [8 - number % 3, 5], pcpus=8)
        for node in host.numa_nodes:
            node.vcpus = 4
        made.providers[host.uuid].inventories['VCPU'] = Inventory(16 + number)
        if number != 2:
            made.providers[host.uuid].inventories['DISK_GB'] = Inventory(100)
        if number != 3:
            made.providers[host.uuid].traits.add('COMPUTE_NODE')
        if number % 2:
            made.providers[host.uuid].traits.add('CUSTOM_X')
        made.add_provider(f'{name}-card', {'VGPU': 4}, parent=name)
        lab.add_pci(made, name, f'{name}-vf', 0, lab.VF, 2, tracked=False)
        for node in range(2):
            lab.add_pci(made, name, f'{name}-gpu{node}', node, lab.GPU)
    made.add_aggregate('zone', HOSTS[:4], {'availability_zone': 'zone'})
    made.add_aggregate('special', HOSTS[2:5], {})
    pool = made.add_provider('pool', {'DISK_GB': 500}, [SHARES, LOADED])
    pool.aggregates.add(made.add_aggregate('storage', HOSTS[1:], {}).uuid)
    return made


class Rig(contextlib.ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.nova = self.enter_context(
            lab.scheduler(
                cloud(),
                novas={'enabled_filters': FILTERS},
                nova={
                    'database': {'connection': 'sqlite://'},
                    'scheduler': {
                        'limit_tenants_to_placement_aggregate': True,
                        'enable_isolated_aggregate_filtering': True,
                    },
                },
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
        clock = types.SimpleNamespace(monotonic=lambda: self.now)
        for module in (cpu_load, mix_learner):
            self.enter_context(mock.patch.object(module, 'time', clock))
        self.enter_context(
            mock.patch.multiple(
                summary_cache,
                MIN_HOSTS=1,
                MIN_SHARE=0,
                COST_OF_ONE=1.5,
                time=clock,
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
        local_scheduler.CONF.set_override(
            'pci_in_placement', True, 'filter_scheduler'
        )
        self.nova.load(cloud())
        for name in HOSTS:
            self.add_host(name)
        self.workers = [manager.SchedulerManager() for _ in range(2)]
        for worker in self.workers:
            hosts = worker.host_manager
            # As in a worker that has run for a while, the mix seldom changes.
            with self.using(worker) as nova:
                nova.weigher.learner._next_review = 1000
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
                (node, {'supported_instances': pick([X86, ARM])}),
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
        card = f'{name}-card'
        limits = [{'total': 32}, {'reserved': 12}, {'max_unit': 2}]
        limits += [{'step_size': 4}, {'allocation_ratio': 0.5}]
        kinds = 'trait trait cpu claim card pool aggregate aggregate metadata'
        match pick(kinds.split()):
            case 'trait':
                trait = pick(
                    ['CUSTOM_X'] * 3 + ['COMPUTE_STATUS_DISABLED', LOADED]
                )
                provider = pick([name, name, card, 'pool'])
                self.edit(provider, 'traits', lambda t: [*{trait} ^ {*t}])
            case 'cpu':
                cpus = {'VCPU': {'total': 16} | pick(limits)}
                self.edit(name, 'inventories', lambda held: held | cpus)
            case 'claim':
                taken = {'resources': {pick(['VCPU', 'PCPU']): pick([4, 12])}}
                self.claimed.append(next(SERVERS))
                self.nova.manager.placement_client.claim_resources(
                    self.nova.context(),
                    self.claimed[-1],
                    {'allocations': {uuid_for(name): taken}},
                    *('project', 'user', '1.28'),
                )
            case 'card':
                self.call('DELETE', f'/resource_providers/{uuid_for(card)}')
                added = self.nova.cloud.add_provider(
                    next(SERVERS), {}, parent=name
                )
                child = {'name': added.name, 'uuid': added.uuid}
                child['parent_provider_uuid'] = uuid_for(name)
                self.call('POST', '/resource_providers', child)
                has = {pick(['VGPU', 'VGPU', 'VCPU']): {'total': 4}}
                self.edit(added.name, 'inventories', lambda _: has)
            case 'pool':
                disk = {'DISK_GB': {'total': pick([5, 5, 500])}}
                self.edit('pool', 'inventories', lambda _: disk)
            case 'aggregate':
                member = pick([name, name, card, 'pool'])
                self.toggle(member, pick(self.nova.cloud.aggregates))
            case 'metadata':
                self.nova.cloud.aggregates[1].metadata = pick(METADATA)
                self.nova._load_aggregates()
                self._tell_aggregates()

    def toggle(self, provider, aggregate):
        """It joins or leaves. This microversion raises no generation."""
        url = f'/resource_providers/{uuid_for(provider)}/aggregates'
        if held := self.call('GET', url):
            now = [*{aggregate.uuid} ^ {*held['aggregates']}]
            self.call('PUT', url, now, '1.1')
        if provider in HOSTS:
            aggregate.hosts = sorted({provider} ^ set(aggregate.hosts))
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

    def accelerate(self, is_on):
        local_scheduler.CONF.set_override(
            'resource_provider_accelerate', is_on, 'filter_scheduler'
        )

    def decide(self, worker, spec, uuids, accelerate):
        """Its Selections, and its decisions. Only one way keeps its claims."""
        self.accelerate(accelerate)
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

    def spec(self, wanted):
        """With new UUIDs for its PCI requests, as Nova's API gives them."""
        spec = self.nova.spec(wanted)
        for request in spec.pci_requests.requests:
            request.request_id = uuid_for(str(self.chance.random()))
        return spec

    def request(self):
        """Returns whether it was placed, and what each way decided."""
        chance = self.chance
        worker = chance.choice(self.workers)
        wanted = chance.choice(self.flavors)
        local_scheduler.CONF.set_override(
            'pci_in_placement', 'gpu' in str(wanted), 'filter_scheduler'
        )
        spec = self.spec(wanted)
        spec.project_id = chance.choice(['project'] * 3 + ['other'])
        if chance.random() < 0.2:
            spec.image.properties.hw_architecture = 'aarch64'
        spec.availability_zone = chance.choice([None] * 4 + ['zone'])
        uuids = list(itertools.islice(SERVERS, chance.choice([1, 1, 1, 2])))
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
        (
            s.host,
            s.weight,
            s.weighers,
            s.score.by_rule(),
            s.score.candidate.allocations,
            s.score.candidate.host._replace(memo={}, traits=(), pci_pools=()),
        )
        for made in decisions
        for s in made.standings
    ]
