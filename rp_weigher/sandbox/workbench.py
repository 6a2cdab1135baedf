"""A private copy of a cloud, open for counting and for moving servers."""

from collections.abc import Iterable, Iterator
import contextlib
from typing import Any

from oslo_utils import uuidutils

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud, Flavor, Server
from rp_weigher.conf import nova_conf
from rp_weigher.conf import options
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox.counting.bins import Bins
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import seating
from rp_weigher.sandbox.nova import setup
from rp_weigher.sandbox.prepared_request import PreparedRequest

_WITHOUT_A_FILE = {
    options.GROUP: {
        'weight_classes': local_scheduler.WITH_PLUGIN,
        'enabled_filters': [
            *local_scheduler.CONF.filter_scheduler.enabled_filters,
            'NUMATopologyFilter',
            'PciPassthroughFilter',
        ],
    }
}
_NO_PLUGIN = (
    'rp-weigher is not in weight_classes, so Nova takes any devices that fit. '
    'If it takes others than those assumed here, fewer servers may then fit.'
)
_NO_FILE = (
    "With no --config-file, this assumes Nova's default filters, its NUMA and "
    'PCI filters, and rp-weigher.'
)


class Workbench:
    """Changes the scheduler's Cloud, so give that a copy."""

    def __init__(self, scheduler: local_scheduler.LocalScheduler) -> None:
        self.scheduler = scheduler
        self.cloud = scheduler.cloud
        self.setup_notes = setup.leave_shadow_mode(scheduler)
        self.blind = blind_spots.BlindSpots(scheduler)
        # What the scheduler has, and this copy of it does not.
        self.missing: list[str] = []
        self.fleet = Fleet(scheduler)
        self.bins = Bins(self.fleet)

    def filtering(
        self, flavor: Flavor, server: Server | None = None, **fields: Any
    ) -> Filtering:
        """Raises Error if Nova would make no request of it."""
        prepared = PreparedRequest(
            self.scheduler, flavor, self.blind, server, **fields
        )
        return Filtering(self.scheduler, self.fleet, prepared)

    def counter(self, flavor: Flavor, **fields: Any) -> Counter:
        return Counter(self.fleet, self.bins, self.filtering(flavor, **fields))

    def hosts_named(self, names: Iterable[str]) -> list[int]:
        """Hosts, by service, node or UUID, and aggregates. Raises Error."""
        known: dict[str, list[int]] = {}
        for node in self.fleet.nodes:
            for name in {node.compute.host.name, node.root.name, node.uuid}:
                known.setdefault(name, []).append(node.index)
        for each in self.cloud.aggregates:
            members = [n for host in each.hosts for n in known.get(host, ())]
            known = {each.name: members, each.uuid: members} | known
        folded = {name.lower(): hosts for name, hosts in known.items()}
        found = []
        for name in names:
            hosts = known.get(name, folded.get(name.strip().lower()))
            if hosts is None:
                spoken = [n for n in known if not uuidutils.is_uuid_like(n)]
                raise exceptions.Error(
                    exceptions.no_such('host or aggregate', name, spoken)
                )
            found += hosts
        return sorted(set(found))

    def flavor_named(self, name: str) -> Flavor:
        """Raises Error."""
        if name not in self.cloud.flavors:
            raise exceptions.Error(
                exceptions.no_such('flavor', name, self.cloud.flavors)
            )
        return self.cloud.flavors[name]

    def overlooked(self, prepared: PreparedRequest) -> list[str]:
        """What Nova would check for it, and the cloud file does not show."""
        lacks = self.blind.lacks_for(prepared.request)
        return lacks + prepared.unjudged + self.missing

    def name_of(self, host: int) -> str:
        return self.fleet.ledger.computes.name(self.fleet.nodes[host].uuid)

    def notes(self) -> list[str]:
        notes = self.setup_notes + self.blind.notes()
        if self.fleet.child_classes and not self.scheduler.weigher:
            notes.append(_NO_PLUGIN)
        if cells := self.cloud.down_cells:
            notes.append(
                f'The hosts and servers of a cell that was down are missing: '
                f'{", ".join(cells)}.'
            )
        return notes


@contextlib.contextmanager
def opened(cloud: Cloud, conf: nova_conf.NovaConf) -> Iterator[Workbench]:
    """With no file in ``conf``: Nova's defaults, the plugin, NUMA and PCI."""
    if conf.has_plugin():
        conf.policy()
    overrides, notes = setup.overrides(conf)
    if not conf.paths:
        overrides, notes = _WITHOUT_A_FILE, [_NO_FILE]
    with (
        conf.scheduling_file() as path,
        setup.nova_errors(),
        local_scheduler.LocalScheduler(
            seating.own_copy(cloud), overrides, [path]
        ) as scheduler,
    ):
        bench = Workbench(scheduler)
        bench.setup_notes += notes
        bench.missing = setup.could_refuse(conf)
        yield bench
