"""Nova's real scheduler, in this process, on a described cloud.

Nova's configuration is global, so only one can be open at a time. It sends
nothing anywhere, whatever the configuration files say. Compute nodes are
real Nova objects held in memory, in place of a cell database.
"""

from collections.abc import Mapping, Sequence
import contextlib
import json
import pathlib
import tempfile
from typing import Any, NamedTuple, Self

from nova import config
from nova import context as nova_context
from nova import exception as nova_exception
from nova import objects
from nova import rpc
import nova.conf
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.pci import request as pci_request
from nova.scheduler import manager
from nova.scheduler import request_filter
from nova.scheduler import utils as scheduler_utils
from nova.scheduler.client import report
import oslo_messaging
from oslo_utils import uuidutils

from rp_weigher.cloud.data import Cloud, Flavor, uuid_for
from rp_weigher.conf import plugins
from rp_weigher.conf import policies
from rp_weigher.nova_plugin.weigher import ResourceProviderWeigher
from rp_weigher.sandbox import computes
from rp_weigher.sandbox import database
from rp_weigher.sandbox import local_placement
from rp_weigher.sandbox import request_specs
from rp_weigher.scoring import decision

CONF = nova.conf.CONF

STOCK = ['nova.scheduler.weights.all_weighers']
WITH_PLUGIN = [*STOCK, 'rp_weigher.all_weighers']

# section -> option -> value
Overrides = Mapping[str, Mapping[str, Any]]

_CELL = uuid_for('cell1')
_ISOLATION: Overrides = {
    'DEFAULT': {
        'transport_url': 'fake:/',
        'servicegroup_driver': 'db',
        'service_down_time': 10**9,
    },
    'filter_scheduler': {'track_instance_changes': False},
    'notifications': {'notification_format': 'unversioned'},
    'oslo_messaging_notifications': {
        'driver': ['noop'],
        'transport_url': 'fake:/',
    },
}


class Booted(NamedTuple):
    host: str
    # provider's name -> resource class -> amount
    allocations: dict[str, dict[str, int]]
    # request group -> providers' names
    mappings: dict[str, list[str]]
    # None if the compute node could not fit it after all.
    server: computes.Server | None


class LocalScheduler(contextlib.ExitStack):
    """A context manager. It does not change the Cloud that it is given."""

    def __init__(
        self,
        cloud: Cloud,
        overrides: Overrides | None = None,
        config_files: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.cloud = cloud
        self._overrides = overrides or {}
        self._config_files = list(config_files)

    def __enter__(self) -> Self:
        try:
            self._configure()
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def load(self, cloud: Cloud) -> None:
        """Starts afresh on another cloud."""
        self.cloud = cloud
        self.placement.load(cloud)
        trees = cloud.trees()
        self.computes = {
            host.uuid: computes.Compute(host, trees[host.uuid])
            for host in cloud.hosts
        }
        self._load_aggregates()

    def spec(self, flavor: Flavor, **details: Any) -> Any:
        return request_specs.build(self.context(), flavor, **details)

    @staticmethod
    def context() -> Any:
        return nova_context.RequestContext('user', 'project', is_admin=True)

    def select(self, spec: Any, uuids: Sequence[str]) -> list[list[Any]]:
        """For each server a Selection and its alternates; [] if no host."""
        spec.num_instances = len(uuids)
        try:
            selections: list[list[Any]] = self.manager.select_destinations(
                self.context(),
                spec_obj=spec,
                instance_uuids=list(uuids),
                return_objects=True,
                return_alternates=True,
            )
        except oslo_messaging.ExpectedException as error:
            if not isinstance(error.exc_info[1], nova_exception.NoValidHost):
                raise
            return []
        return selections

    def boot(self, spec: Any, count: int = 1) -> list[Booted]:
        """Schedules, claims and starts servers; [] if there is no host."""
        uuids = [uuidutils.generate_uuid() for _ in range(count)]
        # The scheduler changes its copy, which it would get over RPC.
        selections = self.select(spec.obj_clone(), uuids)
        return [
            self._start_server(spec.obj_clone(), uuid, choices[0])
            for uuid, choices in zip(uuids, selections, strict=False)
        ]

    def record_decisions(self) -> list[decision.Decision]:
        """A list that our weigher, if it is on, adds each decision to."""
        decisions: list[decision.Decision] = []
        if self.weigher:
            self.weigher.observers.append(decisions.append)
        return decisions

    @property
    def weigher(self) -> ResourceProviderWeigher | None:
        for weigher in self.manager.host_manager.weighers:
            if isinstance(weigher, ResourceProviderWeigher):
                return weigher
        return None

    def _start_server(self, spec: Any, uuid: str, selection: Any) -> Booted:
        scheduler_utils.fill_provider_mapping(spec, selection)
        claim = json.loads(selection.allocation_request)
        providers = self.cloud.providers
        return Booted(
            selection.nodename,
            {
                providers[provider].name: allocation['resources']
                for provider, allocation in claim['allocations'].items()
            },
            {
                group: [providers[provider].name for provider in chosen]
                for group, chosen in claim['mappings'].items()
            },
            self.computes[selection.compute_node_uuid].start(spec, uuid),
        )

    def _configure(self) -> None:
        objects.register_all()
        self.callback(_reset_configuration)
        _reset_configuration()
        config.set_lib_defaults()
        config.log.register_options(CONF)
        CONF(
            [],
            project='nova',
            default_config_files=self._config_files,
            default_config_dirs=[],
        )
        # Options must exist before they can be overridden.
        oslo_messaging.Notifier(
            oslo_messaging.get_notification_transport(CONF, 'fake:/'),
            driver='noop',
        )
        policies.register_opts(CONF, plugins.rules())
        for overrides in (self._overrides, _ISOLATION):
            for section, values in overrides.items():
                group = None if section == 'DEFAULT' else section
                for name, value in values.items():
                    CONF.set_override(name, value, group)
        rpc.init(CONF)
        self.callback(rpc.cleanup)

        # This one asks the cell databases for the computes' versions.
        every = request_filter.ALL_REQUEST_FILTERS
        self.callback(setattr, request_filter, 'ALL_REQUEST_FILTERS', every)
        request_filter.ALL_REQUEST_FILTERS = [
            f for f in every if f.__name__ != 'owner_nova_filter'
        ]

    def _start(self) -> None:
        directory = self.enter_context(tempfile.TemporaryDirectory())
        self._api_database = database.Database(
            pathlib.Path(directory, 'api.db'), api_models.BASE.metadata
        )
        self.callback(self._api_database.close)
        self.enter_context(
            self._api_database.standing_in_for(api_db.context_manager)
        )
        self.placement = self.enter_context(local_placement.LocalPlacement())
        self.callback(setattr, report, 'PLACEMENTCLIENT', None)
        report.PLACEMENTCLIENT = report.SchedulerReportClient(
            self.placement.client
        )

        self.manager = manager.SchedulerManager()
        hosts = self.manager.host_manager
        hosts.cells = {_CELL: None}
        hosts._get_computes_for_cells = self._computes_for_cells
        hosts._get_instance_info = self._instances
        hosts.get_compute_nodes_by_host_or_node = self._nodes_named
        self.load(self.cloud)

    def _load_aggregates(self) -> None:
        context, hosts = self.context(), self.manager.host_manager
        for aggregate in list(hosts.aggs_by_id.values()):
            hosts.delete_aggregate(aggregate)
            aggregate.destroy()
        for ours in self.cloud.aggregates:
            aggregate = objects.Aggregate(
                context, uuid=ours.uuid, name=ours.name, metadata=ours.metadata
            )
            aggregate.create()
            aggregate.hosts = list(ours.hosts)
            hosts.update_aggregates([aggregate])

    def _computes_for_cells(
        self, context: Any, cells: Any, compute_uuids: Sequence[str] | None
    ) -> tuple[dict[str, list[Any]], dict[str, Any]]:
        uuids = self.computes if compute_uuids is None else compute_uuids
        found = [self.computes[u] for u in uuids if u in self.computes]
        return (
            {_CELL: [compute.node for compute in found]},
            {compute.host.name: compute.service for compute in found},
        )

    def _instances(self, context: Any, node: Any) -> dict[str, Any]:
        return dict(self.computes[node.uuid].instances)

    def _nodes_named(
        self, context: Any, host: str, node: str, cell: Any = None
    ) -> list[Any]:
        return [
            compute.node
            for compute in self.computes.values()
            if host in (None, compute.node.host)
            and node in (None, compute.node.hypervisor_hostname)
        ]


def _reset_configuration() -> None:
    CONF.reset()
    # Newer releases parse [pci] alias only once.
    parse_aliases = getattr(pci_request, 'get_alias_from_config', None)
    if hasattr(parse_aliases, 'cache_clear'):
        parse_aliases.cache_clear()  # type: ignore[union-attr]
