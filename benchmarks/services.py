"""Nova's scheduler in this process, with Placement and MariaDB in others."""

from collections.abc import Iterable, Iterator
import contextlib
import itertools
import pathlib
import tempfile
import time
from typing import Any, NamedTuple

from keystoneauth1 import adapter
from keystoneauth1 import session
from keystoneauth1 import token_endpoint
from nova import objects
from nova.db import migration
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as cell_db
from nova.db.main import models as cell_models
from nova.scheduler import manager
from oslo_db.sqlalchemy import enginefacade
from oslo_utils import timeutils
from placement.db.sqlalchemy import models as placement_models
import requests

from rp_weigher.cloud.data import Cloud, Host, uuid_for
from rp_weigher.sandbox import internals
from rp_weigher.sandbox.compute import computes
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.placement import local_placement
from rp_weigher.tests.cloud.rig import backends
from rp_weigher.tests.cloud.rig import launch
from rp_weigher.tests.cloud.rig import processes

SCHEMAS = {
    'placement': placement_models.BASE.metadata,
    'nova_api': api_models.BASE.metadata,
    'nova_cell': cell_models.BASE.metadata,
}
_TUNING = {
    'placement': {
        'max_allocation_candidates': 1000,
        'allocation_candidates_generation_strategy': 'breadth-first',
    },
    'workarounds': {'optimize_for_wide_provider_trees': True},
}


class Seconds(NamedTuple):
    """Of CPU time."""

    scheduler: float
    placement: float
    mariadb: float


class Services:
    """Two Placements, one of them tuned, share one database."""

    def __init__(self, supervisor: Any, socket: str) -> None:
        self._supervisor = supervisor
        mariadb = backends.MariaDB(supervisor, socket)
        self.urls = {name: mariadb.create(name) for name in SCHEMAS}
        self.databases: dict[str, Any] = {}
        for name, schema in SCHEMAS.items():
            database = self.databases[name] = (
                enginefacade.transaction_context()
            )
            database.configure(connection=self.urls[name])
            if name == 'nova_cell':
                _migrate_cell(database)
            else:
                schema.create_all(database.writer.get_engine())
        self.placements = {
            tuned: self._start_placement(tuned) for tuned in (False, True)
        }

    def seconds(self) -> Seconds:
        mariadb, *placements = [
            sum(sum(each.cpu_times()[:2]) for each in service.family())
            for service in self._supervisor.services
        ]
        return Seconds(time.process_time(), sum(placements), mariadb)

    def clear(self, name: str) -> None:
        engine = self.databases[name].writer.get_engine()
        with engine.begin() as connection:
            connection.exec_driver_sql('SET foreign_key_checks = 0')
            for table in SCHEMAS[name].sorted_tables:
                connection.execute(table.delete())

    def analyze(self, name: str) -> None:
        """With the last cloud's statistics, a query can take seconds."""
        tables = ', '.join(SCHEMAS[name].tables)
        with self.databases[name].writer.get_engine().begin() as connection:
            connection.exec_driver_sql(f'ANALYZE TABLE {tables}')

    def _start_placement(self, tuned: bool) -> Any:
        supervisor, port = self._supervisor, self._supervisor.free_port()
        directory = supervisor.directory / f'placement-{port}'
        directory.mkdir()
        sections = {
            'api': {'auth_strategy': 'noauth2'},
            'placement_database': {'connection': self.urls['placement']},
        }
        processes.write_ini(
            directory / 'placement.conf',
            {**sections, **(_TUNING if tuned else {})},
        )
        supervisor.start(
            directory.name,
            launch.command('--wsgi', 'placement.wsgi.api', port),
            OS_PLACEMENT_CONFIG_DIR=directory,
        )
        supervisor.wait('Placement', lambda: processes.accepts(port))
        http = requests.Session()
        http.trust_env = False
        token = token_endpoint.Token(f'http://127.0.0.1:{port}', 'admin')
        return adapter.Adapter(
            session.Session(token, session=http),
            service_type='placement',
            raise_exc=False,
        )


def _migrate_cell(database: Any) -> None:
    """Not every table of a cell can be made from Nova's model of it."""
    undo = cell_db.context_manager.patch_factory(database)
    try:
        migration.db_sync()
    finally:
        undo()


@contextlib.contextmanager
def running() -> Iterator[Services]:
    # The path of a socket must be short.
    with tempfile.TemporaryDirectory(dir='/tmp') as name:
        supervisor = processes.Supervisor(pathlib.Path(name))
        with contextlib.closing(supervisor):
            yield Services(supervisor, f'{name}/socket')


class Scheduler(local_scheduler.LocalScheduler):
    """It reads its compute nodes from the cell's database."""

    def __init__(
        self,
        services: Services,
        cloud: Cloud,
        overrides: local_scheduler.Overrides,
    ) -> None:
        super().__init__(cloud, overrides)
        self.services = services
        self._others = itertools.count()

    def use_placement(self, tuned: bool) -> None:
        self.enter_context(
            internals.away_from_the_cloud(self.services.placements[tuned])
        )

    def change(self, hosts: Iterable[Host]) -> None:
        """Others boot a small server on each, and every service reports."""
        context, client = self.context(), self.manager.placement_client
        for host in hosts:
            held = {host.uuid: {'resources': {'MEMORY_MB': 64}}}
            server = uuid_for(f'other {next(self._others)}')
            client.claim_resources(
                context, server, {'allocations': held}, 'p', 'u', '1.28'
            )
            node = objects.ComputeNode.get_by_uuid(context, host.uuid)
            numa = objects.NUMATopology.obj_from_db_obj(node.numa_topology)
            numa.cells[0].memory_usage += 64
            node.numa_topology = internals.as_stored(numa)
            node.free_ram_mb -= 64
            node.save()
        self._report()

    def change_every_host(self) -> None:
        """As a boot on each would for a cache, but in two statements."""
        providers = placement_models.ResourceProvider.__table__
        self._write(
            'placement',
            providers.update().values(generation=providers.c.generation + 1),
        )
        nodes = cell_models.ComputeNode.__table__
        text = nodes.c.numa_topology + ' '
        self._write('nova_cell', nodes.update().values(numa_topology=text))
        self._report()

    def _report(self) -> None:
        table, now = cell_models.Service.__table__, timeutils.utcnow()
        report = table.update().values(
            report_count=table.c.report_count + 1, last_seen_up=now
        )
        self._write('nova_cell', report)

    def _write(self, database: str, statement: Any, *rows: Any) -> None:
        engine = self.services.databases[database].writer.get_engine()
        with engine.begin() as connection:
            connection.execute(statement, *rows)

    def _start(self) -> None:
        services = self.services
        for name in SCHEMAS:
            services.clear(name)
        for name, theirs in (('nova_api', api_db), ('nova_cell', cell_db)):
            ours = services.databases[name]
            self.callback(theirs.context_manager.patch_factory(ours))
        local_placement.fill(
            services.databases['placement'].writer.get_engine(), self.cloud
        )
        self._fill_cell()
        for name in SCHEMAS:
            services.analyze(name)
        self.use_placement(tuned=False)
        self.manager = manager.SchedulerManager()
        self._load_aggregates()
        # As the computes do. Until the second time, Nova asks the database
        # for each host's servers on every request.
        for host in self.cloud.hosts * 2:
            self.manager.sync_instance_info(self.context(), host.name, [])

    def _fill_cell(self) -> None:
        context, trees = self.context(), self.cloud.trees()
        cell = objects.CellMapping(
            context,
            uuid=internals.CELL,
            name='cell1',
            transport_url='fake:/',
            database_connection=self.services.urls['nova_cell'],
        )
        cell.create()
        # Nova's create() for each would take minutes on 10,000 hosts.
        services, nodes, mappings = [], [], []
        for number, host in enumerate(self.cloud.hosts, 1):
            compute = computes.Compute(host, trees[host.uuid])
            own = {'id': number, 'uuid': uuid_for(f'service {number}')}
            own['topic'] = 'compute'
            services.append(compute.service.obj_get_changes() | own)
            node = compute.node
            node.service_id = number
            node.memory_mb_used = node.memory_mb - node.free_ram_mb
            nodes.append(row := node.obj_get_changes())
            node._convert_stats_to_db_format(row)
            node._convert_host_ip_to_db_format(row)
            node._convert_supported_instances_to_db_format(row)
            node._convert_pci_stats_to_db_format(row)
            mappings.append({'host': host.name, 'cell_id': cell.id})
        for database, model, rows in (
            ('nova_cell', cell_models.Service, services),
            ('nova_cell', cell_models.ComputeNode, nodes),
            ('nova_api', api_models.HostMapping, mappings),
        ):
            self._write(database, model.__table__.insert(), rows)
