"""Nova's real scheduler, in this process, on a described cloud.

Nova's configuration is global, so only one can be open at a time. It sends
nothing anywhere, whatever the configuration files say. Compute nodes are
real Nova objects held in memory, in place of a cell database.
"""

from collections.abc import Collection, Mapping, Sequence
import contextlib
import functools
import json
import pathlib
import tempfile
from typing import Any, NamedTuple

from nova import config
from nova import context as nova_context
from nova import exception as nova_exception
from nova import objects
from nova import rpc
import nova.conf
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.scheduler import manager
from nova.scheduler import utils as scheduler_utils
import oslo_messaging
from oslo_utils import uuidutils

from rp_weigher.cloud.data import Cloud, Flavor, Server, uuid_for
from rp_weigher.conf import plugins
from rp_weigher.conf import policies
from rp_weigher.nova_plugin.weigher import ResourceProviderWeigher
from rp_weigher.sandbox import internals
from rp_weigher.sandbox.compute import computes
from rp_weigher.sandbox.nova import request_specs
from rp_weigher.sandbox.nova import seating
from rp_weigher.sandbox.placement import database
from rp_weigher.sandbox.placement import local_placement
from rp_weigher.scoring.results import decision
from rp_weigher.scoring.results import listeners
from rp_weigher.scoring.results.refusal import Refusal

CONF = nova.conf.CONF

STOCK = ['nova.scheduler.weights.all_weighers']
WITH_PLUGIN = [*STOCK, 'rp_weigher.all_weighers']

# section -> option -> value
Overrides = Mapping[str, Mapping[str, Any]]

_ISOLATION: Overrides = {
    'DEFAULT': {
        'transport_url': 'fake:/',
        'servicegroup_driver': 'db',
        'service_down_time': 10**9,
    },
    'filter_scheduler': {
        'track_instance_changes': False,
        'resource_provider_metrics_directory': None,
    },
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
    server: computes.RunningServer | None


class Recorder(listeners.Listener):
    """Keeps all that it hears."""

    def __init__(self) -> None:
        self.decisions: list[decision.Decision] = []
        self.refusals: list[Refusal] = []
        self.faults: list[listeners.Fault] = []

    def decided(self, made: decision.Decision) -> None:
        self.decisions.append(made)

    def refused(self, refusal: Refusal) -> None:
        self.refusals.append(refusal)

    def faulted(self, fault: listeners.Fault) -> None:
        self.faults.append(fault)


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
        self.computes = computes.Cell()
        self._overrides = overrides or {}
        self._config_files = list(config_files)

    def __enter__(self) -> 'LocalScheduler':
        try:
            self._configure()
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def load(self, cloud: Cloud) -> None:
        """Starts afresh on another cloud.

        If that has servers to seat, ``self.cloud`` is a copy that counts them.
        """
        has_unseated = bool(seating.unseated(cloud))
        self.cloud = cloud = seating.own_copy(cloud) if has_unseated else cloud
        trees = cloud.trees()
        self.computes.clear()
        for host in cloud.hosts:
            self.computes.add(computes.Compute(host, trees[host.uuid]))
        if has_unseated:
            seating.seat_all(cloud, self.computes, self.context)
        self._members: dict[str | None, list[str]] = {}
        for server in cloud.servers.values():
            self._members.setdefault(server.group, []).append(server.uuid)
        self.placement.load(cloud)
        self._load_aggregates()
        if self.weigher:
            self.weigher.learner.load = None

    def spec(self, flavor: Flavor, **details: Any) -> Any:
        return request_specs.build(self.context(), flavor, **details)

    def spec_of(self, server: Server, **fields: Any) -> Any:
        """The server need not be one of the cloud's."""
        if group := self.cloud.server_groups.get(server.group or ''):
            members = {*self._members.get(group.uuid, ()), server.uuid}
            made = self.server_group(group.policy, sorted(members))
            made.uuid, made.name = group.uuid, group.name
            if group.per_host != 1:
                made._rules = {'max_server_per_host': str(group.per_host)}
            fields.setdefault('instance_group', made)
        return request_specs.of_server(self.context(), server, **fields)

    @staticmethod
    def context() -> Any:
        return nova_context.RequestContext('user', 'project', is_admin=True)

    def server_group(self, policy: str, members: Sequence[str]) -> Any:
        """As the conductor sends it: with its members' hosts."""
        wanted = set(members)
        hosts = {
            compute.host.name
            for compute in self.computes.values()
            if not wanted.isdisjoint(compute.instances)
        }
        return objects.InstanceGroup(
            uuid=uuid_for('server group'),
            name='group',
            policy=policy,
            policies=[policy],
            members=list(members),
            hosts=sorted(hosts),
            rules={},
        )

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
            self.start(spec.obj_clone(), uuid, choices[0])
            for uuid, choices in zip(uuids, selections, strict=False)
        ]

    def record(self) -> Recorder:
        """What our weigher, if it is on, reports from now on."""
        recorder = Recorder()
        if self.weigher:
            self.weigher.listeners.append(recorder)
        return recorder

    def leave_out(self, names: Collection[str]) -> None:
        """Turns off filters and weighers."""
        hosts = self.manager.host_manager
        for parts in (hosts.enabled_filters, hosts.weighers):
            parts[:] = [p for p in parts if type(p).__name__ not in names]

    @property
    def levels(self) -> tuple[str, ...]:
        """The topology levels that are set, even if the plugin is off."""
        return policies.to_policy(policies.read(CONF, ())).topology_levels

    @property
    def weigher(self) -> ResourceProviderWeigher | None:
        for weigher in self.manager.host_manager.weighers:
            if isinstance(weigher, ResourceProviderWeigher):
                return weigher
        return None

    def start(self, spec: Any, uuid: str, selection: Any) -> Booted:
        """Builds a server whose claim is made. It changes ``spec``."""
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
            self.computes[selection.compute_node_uuid].start(
                spec, uuid, selection.limits
            ),
        )

    def _configure(self) -> None:
        objects.register_all()
        internals.check()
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

    def _start(self) -> None:
        directory = self.enter_context(tempfile.TemporaryDirectory())
        path = pathlib.Path(directory, 'api.db')
        api = self._api_database = database.Database(
            path, api_models.BASE.metadata
        )
        self.callback(api.close)
        self.enter_context(api.standing_in_for(api_db.context_manager))
        self.placement = self.enter_context(local_placement.LocalPlacement())
        self.enter_context(
            internals.away_from_the_cloud(self.placement.client)
        )
        self.manager = manager.SchedulerManager()
        internals.use_cell(self.manager.host_manager, self.computes)
        if self.weigher:
            self.weigher.open_records = functools.partial(
                computes.CellRecords, self.computes
            )
            # They expire by the clock, and the tools change a cloud faster.
            self.weigher.caches = self.weigher.caches._replace(summaries=None)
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


def _reset_configuration() -> None:
    CONF.reset()
    internals.forget_aliases()
