"""Plays a cloud's life through the simulator, and compares the outcomes."""

import collections
from collections.abc import Iterator, Sequence
import json
import random
import statistics
from typing import Any, NamedTuple

from nova import objects
from nova.scheduler import filters

from benchmarks import life_clouds
from benchmarks.life_clouds import Boot
from benchmarks.life_clouds import Life
from benchmarks.workers import Workers
from rp_weigher.cloud.data import Port, Server, uuid_for
from rp_weigher.conf import aggregates
from rp_weigher.sandbox import weighing
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import device_kinds
from rp_weigher.scoring.rule import Facts
from rp_weigher.simulator.engine import real_engine
from rp_weigher.simulator.engine.fleet_backend import FleetBackend

FILTERS = [
    'ComputeFilter',
    'NUMATopologyFilter',
    'PciPassthroughFilter',
    'ServerGroupAffinityFilter',
    'ServerGroupAntiAffinityFilter',
]
# What a way of holding requests to hosts adds to those.
READERS = {
    'metadata': [aggregates.BY_SPECS],
    'flavor': [aggregates.BY_FLAVOR],
    'capability': ['ComputeCapabilitiesFilter'],
    'own filter': ['OwnFilter'],
    'image': ['IsolatedHostsFilter'],
}
ISOLATED_IMAGE = uuid_for('isolated image')
# Two schedulers that are equally good still differ by this many refusals.
NOISE = 2
# So many other orders of requests tell harm from bad luck.
HISTORIES = 6
# So many requests come between two measurements of the load.
MEASURED_EVERY = 5
PRESSURE = 'CUSTOM_PRESSURE_CPU'


class OwnFilter(filters.BaseHostFilter):  # type: ignore[misc]
    """As a site might write one."""

    facts = Facts.SETTINGS

    def host_passes(self, state: Any, spec: Any) -> bool:
        key = spec.flavor.extra_specs.get(life_clouds.OWN_SPEC)
        return not key or any(key in a.metadata for a in state.aggregates)


class Outcome(NamedTuple):
    # By kind.
    asked: collections.Counter[str]
    refused: collections.Counter[str]
    # The most vCPUs a CPU on any host. This and the next are means over the
    # boots from the first delete on. With no delete, they are the last values.
    busiest: float
    # The share of the GPUs that is free.
    idle_gpus: float


def harms(ours: Outcome, stock: Outcome) -> Iterator[str]:
    for kind, count in ours.refused.items():
        if count > stock.refused[kind] + NOISE:
            yield f'{kind}: {count} refused, against {stock.refused[kind]}'
    if ours.busiest > 1.25 * max(stock.busiest, 1) + 0.25:
        yield f'busiest: {ours.busiest:.2f}, against {stock.busiest:.2f}'


def lasting_harms(life: Life) -> list[str]:
    """Those in the mean of several histories of this cloud.

    Where a kind is often refused anyway, one history differs by more than
    NOISE by chance, and as often in our favour as against us.
    """
    lives = [life._replace(seed=10**6 + number) for number in range(HISTORIES)]
    ours, stock = (
        _mean([play(each, is_stock) for each in lives])
        for is_stock in (False, True)
    )
    return list(harms(ours, stock))


def _mean(outcomes: Sequence[Outcome]) -> Outcome:
    refused = sum(
        (each.refused for each in outcomes), collections.Counter[str]()
    )
    return outcomes[0]._replace(
        refused=collections.Counter(
            {kind: round(n / len(outcomes)) for kind, n in refused.items()}
        ),
        busiest=statistics.fmean(each.busiest for each in outcomes),
    )


def play(
    life: Life, is_stock: bool = False, real_placement: bool = False
) -> Outcome:
    classes = local_scheduler.WITH_PLUGIN
    enabled = FILTERS + READERS.get(life.marked_by, [])
    enabled += ['NumInstancesFilter'] * bool(life.max_servers)
    vendor, product = life_clouds.PCI_GPU_IDS
    alias = {
        'name': life_clouds.PCI_GPU,
        'vendor_id': vendor,
        'product_id': product,
    }
    settings: local_scheduler.Overrides = {
        'filter_scheduler': {
            'weight_classes': local_scheduler.STOCK if is_stock else classes,
            'enabled_filters': enabled,
            'available_filters': [
                'nova.scheduler.filters.all_filters',
                f'{__name__}.{OwnFilter.__name__}',
            ],
            'io_ops_weight_multiplier': -life.io_ops_multiplier,
            'max_instances_per_host': life.max_servers or 1,
            'isolated_hosts': life.special_hosts(),
            'isolated_images': [ISOLATED_IMAGE],
            'restrict_isolated_hosts_to_isolated_images': False,
        },
        'pci': {'alias': [json.dumps(alias)]},
        'scheduler': {
            'limit_tenants_to_placement_aggregate': life.marked_by
            == 'project',
            aggregates.BY_SEGMENT: life.marked_by.startswith('segment'),
        },
    }
    asked = collections.Counter[str]()
    refused = collections.Counter[str]()
    samples, chance = [], random.Random(life.seed)
    with local_scheduler.LocalScheduler(life.cloud(), settings) as scheduler:
        servers = _Servers(scheduler, life, real_placement)
        has_deleted = False
        for event in life.events():
            if isinstance(event, int):
                servers.delete(event)
                has_deleted = True
                continue
            if life.is_measured and not asked.total() % MEASURED_EVERY:
                servers.measure()
            if life.pressure_lasts and not asked.total() % life.pressure_lasts:
                servers.press(chance)
            asked[event.kind.name] += 1
            refused[event.kind.name] += not servers.boot(event)
            if has_deleted:
                samples.append(_sample(servers.fleet, life))
        samples = samples or [_sample(servers.fleet, life)]
        for boot in servers.on(life.evacuates):
            asked['evacuation'] += 1
            refused['evacuation'] += not servers.boot(boot)
    busiest, idle = map(statistics.fmean, zip(*samples, strict=True))
    return Outcome(asked, refused, busiest, idle)


def _sample(fleet: Fleet, life: Life) -> tuple[float, float]:
    cpus = [node.root.inventories.get('VCPU') for node in fleet.nodes]
    hosts = [node.host(False) for node in fleet.nodes]
    pci = device_kinds.pci_class(*life_clouds.PCI_GPU_IDS)
    free = sum(
        h.free(name) for h in hosts for name in (*life_clouds.GPUS, pci)
    )
    gpus = sum(
        its.many * amount
        for its in life.hosts
        for name, amount in its.devices
        if name in life_clouds.GPUS
    )
    return (
        max((held.used / held.total for held in cpus if held), default=0.0),
        free / (gpus or 1),
    )


class _Moving(FleetBackend):
    """Leaves out a moving server's own host, and other cells, as Nova does."""

    def hosts(self, index: int) -> weighing.Indexes:
        hosts = super().hosts(index)
        for name in self._prepared.spec.ignore_hosts or ():
            source = self._fleet.by_uuid[uuid_for(name)]
            cells = (self._fleet.nodes[i].state.cell_uuid for i in hosts)
            hosts = hosts[[cell == source.state.cell_uuid for cell in cells]]
            hosts = hosts[hosts != source.index]
        return hosts


class _Servers:
    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        life: Life,
        real_placement: bool,
    ) -> None:
        self._life = life
        self.fleet = Fleet(scheduler)
        self._scheduler = scheduler
        self._engine: Workers | real_engine.RealEngine
        if real_placement:
            self._engine = real_engine.RealEngine(scheduler, self.fleet, 1)
        else:
            self._engine = Workers(scheduler, self.fleet, 1, life.workers)
            self._engine.backend_class = _Moving
        self._placed: dict[int, Placed] = {}
        self._kinds: dict[int, life_clouds.Kind] = {}
        self._prepared: dict[str, PreparedRequest] = {}
        # By kind: those of its latest group.
        self._members = collections.defaultdict[str, list[str]](list)

    def boot(self, boot: Boot) -> bool:
        uuids = [uuid_for(f'server {number}') for number in boot.servers]
        fields: dict[str, Any] = {}
        if len(uuids) > 1 or boot.kind.joins:
            fields['instance_group'] = self._group(boot.kind, uuids)
        if boot.replaces in self._placed:
            source = self._placed[boot.replaces].node
            fields['ignore_hosts'] = [source.root.name]
            if self._life.has_cells:
                cell = objects.CellMapping(uuid=source.state.cell_uuid)
                fields['requested_destination'] = objects.Destination(
                    cell=cell
                )
        # As Nova's prefilter leaves it, once Neutron has named the segments.
        if self._life.marked_by.startswith('segment') and boot.kind.traits:
            its = (uuid_for(f'aggregate {s}') for s in self._life.segments())
            held = objects.Destination(aggregates=[','.join(its)])
            fields['requested_destination'] = held
        prepared = self._prepare(boot.kind, fields)
        if isinstance(self._engine, real_engine.RealEngine):
            placed = self._engine.boot(prepared, uuids, **fields)
        else:
            placed = self._engine.boot(prepared, uuids)
        self._placed.update(zip(boot.servers, placed, strict=False))
        self._kinds |= dict.fromkeys(boot.servers, boot.kind)
        return bool(placed)

    def on(self, host: str | None) -> list[Boot]:
        """A move for each of its servers."""
        return [
            Boot(
                self._kinds[number]._replace(servers=1), [-1 - number], number
            )
            for number, placed in self._placed.items()
            if placed.node.root.name == host
        ]

    def measure(self) -> None:
        """Most servers are nearly idle, and a few are very busy."""
        busy = [0.0] * len(self.fleet.nodes)
        for number, placed in self._placed.items():
            use = random.Random(number).random() ** 2
            busy[placed.node.index] += use * self._kinds[number].vcpus
        for node, cpus in zip(self.fleet.nodes, busy, strict=True):
            load = cpus / node.root.inventories['VCPU'].total
            wanted = cpu_load.trait_for(load)
            for trait in (cpu_load.TRAITS & node.root.traits) ^ {wanted}:
                self._engine.set_trait(node, trait, trait == wanted)
        self.fleet.remeasure()

    def press(self, chance: random.Random) -> None:
        """Whatever their load, as a noisy server or a failing disk would."""
        for node in self.fleet.nodes:
            self._engine.set_trait(node, PRESSURE, chance.random() < 1 / 3)

    def delete(self, number: int) -> None:
        if number in self._placed:
            self._engine.delete(self._placed.pop(number))

    def _group(self, kind: life_clouds.Kind, uuids: Sequence[str]) -> Any:
        requests, policy = kind.joins or (1, 'anti-affinity')
        members = self._members[kind.name]
        if len(members) == requests * len(uuids):
            members.clear()
        members += uuids
        return self._scheduler.server_group(policy, members)

    def _prepare(
        self, kind: life_clouds.Kind, fields: dict[str, Any]
    ) -> PreparedRequest:
        if not fields and kind.name in self._prepared:
            return self._prepared[kind.name]
        port = Port(uuid_for('port'), 'direct', {'physical_network': 'net'})
        flavor = kind.flavor(self._life.marked_by)
        held_by = self._life.marked_by if kind.traits else None
        server = Server(
            uuid_for(kind.name),
            kind.name,
            flavor,
            project_id=life_clouds.TRAIT if held_by == 'project' else None,
            image_id=ISOLATED_IMAGE if held_by == 'image' else None,
            zone=kind.zone,
            ports=[port] * kind.takes_vf,
        )
        prepared = PreparedRequest(
            self._scheduler, flavor, None, server, **fields
        )
        if not fields:
            self._prepared[kind.name] = prepared
        return prepared
