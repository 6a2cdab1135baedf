"""Requests of one server group that overlap, in an order that a seed sets.

The scheduler, Placement, the databases and the compute node's late check are
the real ones. Each request is a greenlet that does the conductor's and the
compute node's steps, and gives way around each read and write.
"""

import collections
import contextlib
import functools
import json
import random
import types
from unittest import mock

import greenlet
import keystoneauth1.exceptions
from nova import context as nova_context
from nova import exception
from nova import objects
from nova.compute import manager as compute_manager
from nova.db.main import models
from nova.scheduler import utils
import requests

from rp_weigher.cloud.data import uuid_for
from rp_weigher.sandbox.placement import database
from rp_weigher.tests.functional.scheduler import lab

FILTERS = ['ServerGroupAffinityFilter', 'ServerGroupAntiAffinityFilter']
STEPS_A_SECOND = 100
_API_TABLES = (
    'instance_mappings instance_group_member instance_group_policy '
    'instance_groups'
)
_CELL_TABLES = (
    'instance_info_caches instance_extra migrations instances compute_nodes'
)


class Turns:
    """Runs functions side by side. Some get few turns, as a busy worker."""

    def __init__(self, seed):
        self._chance = random.Random(seed)
        self._main = greenlet.getcurrent()
        self._wakes_at = {}
        self._now = 0

    def give_way(self, seconds=0):
        if (current := greenlet.getcurrent()) in self._wakes_at:
            self._wakes_at[current] = self._now + seconds * STEPS_A_SECOND
            self._main.switch()

    def run(self, functions):
        chance, shares = self._chance, {}
        is_even = chance.random() < 0.5
        for function in functions:
            task = greenlet.greenlet(functools.partial(self._task, function))
            self._wakes_at[task] = 0
            shares[task] = 1 if is_even else chance.choice([1, 3, 10])
        while self._wakes_at:
            self._now = max(self._now + 1, min(self._wakes_at.values()))
            awake = [t for t, at in self._wakes_at.items() if at <= self._now]
            [task] = chance.choices(awake, map(shares.get, awake))
            task.switch()
            if task.dead:
                del self._wakes_at[task]

    def _task(self, function):
        try:
            function()
        finally:
            # Eventlet's hub adopts a greenlet that has waited for it.
            greenlet.getcurrent().parent = self._main


class Rig(contextlib.ExitStack):
    """With no instance tracking, one manager is as good as many workers."""

    def __init__(self, directory):
        super().__init__()
        self.turns = Turns(0)
        self.nova = self.enter_context(
            lab.scheduler(
                lab.cloud_of(),
                novas={'enabled_filters': FILTERS},
                nova={'database': {'connection': 'sqlite://'}},
                topology_levels='rack',
            )
        )
        self.context = self.nova.context()
        self.client = self.nova.manager.placement_client
        self.weigher = self.nova.weigher
        self.heard = self.nova.record()
        self._open_cell(directory)
        self._watch_placement()
        self._watch_databases()
        self.enter_context(
            mock.patch.multiple(
                utils,
                _SUPPORTS_AFFINITY=True,
                _SUPPORTS_ANTI_AFFINITY=True,
                _SUPPORTS_SOFT_AFFINITY=True,
                _SUPPORTS_SOFT_ANTI_AFFINITY=True,
            )
        )

    def start(self, cloud, policy, per_host=1, stock=False):
        """Afresh, with an empty group."""
        weighers = self.nova.manager.host_manager.weighers
        weighers[:] = [each for each in weighers if each is not self.weigher]
        weighers += [] if stock else [self.weigher]
        self.nova.load(cloud)
        self.hosts = {host.name: host.uuid for host in cloud.hosts}
        self._empty(self._cell_database, _CELL_TABLES)
        self._empty(self.nova._api_database, _API_TABLES)
        with self._cell_database.engine.begin() as connection:
            for name, uuid in self.hosts.items():
                row = {'uuid': uuid, 'host': name, 'hypervisor_hostname': name}
                connection.execute(
                    models.ComputeNode.__table__.insert(), _NODE | row
                )
        self.group = objects.InstanceGroup(
            self.context,
            uuid=uuid_for('group'),
            name='group',
            policy=policy,
            rules={'max_server_per_host': per_host} if per_host > 1 else {},
            project_id='project',
            user_id='user',
        )
        self.group.create()
        self.calls, self.failing_call, self.status = 0, None, None
        # By greenlet: its calls to Placement, each a method and a path.
        self.made = collections.defaultdict(list)
        # The one whose call failed, if stock Nova makes that call too.
        self.unlucky = None
        self.late_refusals = 0
        self.heard.faults.clear()

    def create(self, *uuids):
        """As nova-api does."""
        for uuid in uuids:
            objects.InstanceMapping(
                self.context,
                instance_uuid=uuid,
                cell_mapping=None,
                project_id='project',
                user_id='user',
            ).create()
        objects.InstanceGroup.add_members(self.context, self.group.uuid, uuids)

    def boot(self, flavor, uuids, fails_once=False, **fields):
        """Returns whether they all run."""
        spec = self._spec(flavor, uuids[0], **fields)
        selected = self.nova.select(spec.obj_clone(), uuids)
        self.turns.give_way()
        for uuid in uuids:
            objects.Instance(
                self.cell,
                uuid=uuid,
                project_id='project',
                user_id='user',
                vm_state='building' if selected else 'error',
            ).create()
            mapping = objects.InstanceMapping.get_by_instance_uuid(
                self.context, uuid
            )
            mapping.cell_mapping = self._cell_mapping
            mapping.save()
        built = [
            self._build(spec, uuid, selections, fails_once)
            for uuid, selections in zip(uuids, selected, strict=False)
        ]
        return bool(built) and all(built)

    def move(self, flavor, uuid, kind):
        """An evacuation, or a migration that is not yet confirmed."""
        source = self._instance(uuid).host
        self._save(uuid, task_state=_TASKS[kind])
        migration = objects.Migration(
            self.cell,
            uuid=uuid_for(f'move {uuid}'),
            instance_uuid=uuid,
            source_compute=source,
            source_node=source,
            status='pre-migrating',
            migration_type=kind,
        )
        migration.create()
        if kind == 'migration':
            self._quietly(self.client.move_allocations, uuid, migration.uuid)
        self.turns.give_way()
        spec = self._spec(flavor, uuid, ignore_hosts=[source])
        selected = self.nova.select(spec, [uuid])
        self.turns.give_way()
        if not (selected and self._passes(uuid, selected[0][0].nodename)):
            if selected:
                self._quietly(self._unclaim, uuid, selected[0][0].nodename)
            if kind == 'migration':
                self._quietly(
                    self.client.move_allocations, migration.uuid, uuid
                )
            migration.status = 'error'
            migration.save()
            self._save(uuid, task_state=None)
            return False
        host = migration.dest_compute = selected[0][0].nodename
        migration.dest_node, migration.dest_compute_id = host, 1
        migration.save()
        self.turns.give_way()
        state = 'resized' if kind == 'migration' else 'active'
        self._arrive(uuid, host, vm_state=state)
        migration.status = 'finished' if kind == 'migration' else 'done'
        migration.save()
        return True

    def confirm(self, uuid):
        [migration] = objects.MigrationList.get_by_filters(
            self.cell, {'instance_uuid': uuid}
        )
        self.turns.give_way()
        self._quietly(
            self.client.delete_allocation_for_instance, migration.uuid
        )
        migration.status = 'confirmed'
        migration.save()
        self._save(uuid, vm_state='active')

    def delete(self, uuid):
        self.turns.give_way()
        self._quietly(self.client.delete_allocation_for_instance, uuid)
        self._leave(uuid)
        self._instance(uuid).destroy()

    def running(self):
        """By server: its host."""
        with self._cell_database.engine.connect() as connection:
            return dict(
                connection.exec_driver_sql(
                    'SELECT uuid, host FROM instances '
                    'WHERE deleted = 0 AND host IS NOT NULL'
                ).all()
            )

    def allocated(self, uuid):
        """By host: how many vCPUs."""
        held = self._quietly(self.client.get_allocations_for_consumer, uuid)
        return {
            name: held[node]['resources']['VCPU']
            for name, node in self.hosts.items()
            if node in held
        }

    def _spec(self, flavor, uuid, **fields):
        group = objects.InstanceGroup.get_by_uuid(
            self.context, self.group.uuid
        )
        spec = self.nova.spec(flavor, instance_group=group, **fields)
        spec.instance_uuid = uuid
        utils.setup_instance_group(self.cell, spec)
        self.turns.give_way()
        return spec

    def _build(self, spec, uuid, selections, fails_once):
        for number, selection in enumerate(selections):
            self.turns.give_way()
            if number and not self._quietly(
                utils.claim_resources,
                self.client,
                spec,
                uuid,
                json.loads(selection.allocation_request),
                selection.allocation_request_version,
            ):
                continue
            self.turns.give_way()
            is_broken = fails_once and not number
            if not is_broken and self._passes(uuid, selection.nodename):
                self._arrive(uuid, selection.nodename, vm_state='active')
                return True
            self._quietly(self.client.delete_allocation_for_instance, uuid)
            self.turns.give_way(0.3)
        self._save(uuid, vm_state='error')
        return False

    def _passes(self, uuid, host):
        compute = types.SimpleNamespace(
            host=host, _get_nodename=lambda _: host
        )
        try:
            compute_manager.ComputeManager._validate_instance_group_policy(
                compute, self.cell, self._instance(uuid)
            )
        except (exception.RescheduledException, *_VIOLATION):
            self.late_refusals += 1
            return False
        return True

    def _unclaim(self, context, uuid, host):
        self.client.remove_provider_tree_from_instance_allocation(
            context, uuid, self.hosts[host]
        )

    def _arrive(self, uuid, host, **fields):
        self._leave(uuid)
        compute = self.nova.computes[self.hosts[host]]
        compute.instances[uuid] = objects.Instance(uuid=uuid)
        self._save(
            uuid, host=host, node=host, compute_id=1, task_state=None, **fields
        )

    def _leave(self, uuid):
        for compute in self.nova.computes.values():
            compute.instances.pop(uuid, None)

    def _instance(self, uuid):
        return objects.Instance.get_by_uuid(self.cell, uuid, expected_attrs=[])

    def _save(self, uuid, **fields):
        table = models.Instance.__table__
        with self._cell_database.engine.begin() as connection:
            connection.execute(
                table.update().where(table.c.uuid == uuid), fields
            )

    def _quietly(self, call, *args):
        """Not the scheduler's: it is one step, and cannot fail."""
        self._is_quiet = True
        try:
            return call(self.context, *args)
        finally:
            self._is_quiet = False

    @staticmethod
    def _empty(its_database, tables):
        with its_database.engine.begin() as connection:
            for table in tables.split():
                connection.exec_driver_sql(f'DELETE FROM {table}')

    def _open_cell(self, directory):
        path = directory / 'cell.db'
        self._cell_database = database.Database(path, models.BASE.metadata)
        self.callback(self._cell_database.close)
        self._cell_mapping = objects.CellMapping(
            self.context,
            uuid=uuid_for('overlap cell'),
            name='cell',
            transport_url='none:///',
            database_connection=f'sqlite:///{path}',
        )
        self._cell_mapping.create()
        self.enter_context(mock.patch.dict(nova_context.CELL_CACHE))
        # Reading the cells starts threads, and Nova's fixtures expect none.
        with contextlib.suppress(ImportError):
            from nova import thread_pool_factory

            self.callback(thread_pool_factory.reset_all_executors)
        self.cell = self.nova.context()
        nova_context.set_target_cell(self.cell, self._cell_mapping)
        self.nova.manager.host_manager.enabled_cells = [self._cell_mapping]

    def _watch_databases(self):
        # The released scheduler, against which this is run too, has neither.
        with contextlib.suppress(ImportError):
            from rp_weigher.nova_plugin.groups import member_reader
            from rp_weigher.nova_plugin.groups import member_records

            def giving_way(read):
                def wrapper(*args):
                    self.turns.give_way()
                    return read(*args)

                return wrapper

            class Records(member_records.MemberRecords):
                members = giving_way(member_records.MemberRecords.members)
                records = giving_way(member_records.MemberRecords.records)

            self.weigher.open_records = Records
            clock = types.SimpleNamespace(
                sleep=lambda seconds: self.turns.give_way(seconds)
            )
            self.enter_context(mock.patch.object(member_reader, 'time', clock))

    def _watch_placement(self):
        self._is_quiet, send = False, self.nova.placement.send

        def watched(request, *args, **kwargs):
            if self._is_quiet:
                return send(request)
            self.turns.give_way()
            made = self.made[greenlet.getcurrent()]
            made.append((request.method, request.path_url))
            self.calls += 1
            if self.calls == self.failing_call:
                return self._fail(request, made)
            response = send(request)
            self.turns.give_way()
            return response

        self.nova.placement.send = watched

    def _fail(self, request, made):
        method, path = made[-1]
        is_first = made.count(made[-1]) == 1
        if is_first and ('candidates' in path or method == 'PUT'):
            self.unlucky = greenlet.getcurrent()
        if not self.status:
            raise keystoneauth1.exceptions.ConnectFailure
        response = requests.Response()
        response.request, response.status_code = request, self.status
        response._content = b'{"errors": [{"code": "", "detail": ""}]}'
        return response


_TASKS = {'migration': 'resize_prep', 'evacuation': 'rebuilding'}
# Older releases raise RescheduledException.
_VIOLATION = [getattr(exception, 'GroupAffinityViolation', ValueError)]
_NODE = {'hypervisor_type': 'QEMU', 'hypervisor_version': 1, 'cpu_info': ''}
for _name in ('vcpus', 'memory_mb', 'local_gb'):
    _NODE |= {_name: 0, f'{_name}_used': 0}
