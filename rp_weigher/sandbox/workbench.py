"""A private copy of a cloud, open for counting and for moving servers."""

from collections.abc import Iterable, Iterator
import contextlib
from typing import Any

from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud, Flavor, Server
from rp_weigher.conf import nova_conf
from rp_weigher.conf import options
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox import demand
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox.counting import disk_pools
from rp_weigher.sandbox.counting.bins import Bins
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.counter import Counter
from rp_weigher.sandbox.counting.sizes import Sizes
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
_NO_FILE = (
    "With no --config-file, this assumes Nova's default filters, its NUMA and "
    'PCI filters, and rp-weigher.'
)


class Workbench:
    """Changes the scheduler's Cloud, so give that a copy."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        of_conf: Iterable[gaps.Gap] = (),
        images_type: str | None = None,
        guesses_filters: bool = False,
    ) -> None:
        self.scheduler = scheduler
        self.cloud = scheduler.cloud
        # From nova.conf, for the hosts that do not give their own.
        self.images_type = images_type
        # On the settings that every answer is for.
        self.notes = setup.leave_shadow_mode(scheduler)
        # Whether the real scheduler has the plugin, and not as a shadow.
        self.is_active = bool(scheduler.weigher) and not self.notes
        self.blind = blind_spots.BlindSpots(
            scheduler, of_conf, guesses_filters
        )
        self.fleet = Fleet(scheduler)
        self.bins = Bins(self.fleet)
        self.disk_pools = disk_pools.find(self.fleet, images_type)
        # Whether the real scheduler may choose devices by another mix.
        self.guesses_mix = demand.estimate_for(scheduler)

    def filtering(
        self, flavor: Flavor, server: Server | None = None, **fields: Any
    ) -> Filtering:
        """Raises Error if Nova would make no request of it."""
        prepared = PreparedRequest(
            self.scheduler, flavor, self.blind, server, **fields
        )
        return Filtering(self.scheduler, self.fleet, prepared)

    def counter(self, flavor: Flavor, **fields: Any) -> Counter:
        filtering = self.filtering(flavor, **fields)
        return Counter(self.bins, filtering, self.disk_pools)

    def flavor_named(self, name: str) -> Flavor:
        """Raises Error."""
        if name not in self.cloud.flavors:
            raise exceptions.Error(
                exceptions.no_such('flavor', name, self.cloud.flavors)
            )
        return self.cloud.flavors[name]

    def unseen_in(self, names: Iterable[str]) -> list[gaps.Gap]:
        """For the hosts of these aggregates that a down cell may have."""
        seen = {host.name for host in self.cloud.hosts}
        wanted = {name.strip().lower() for name in names}
        return [
            gaps.Gap(gaps.DOWN_CELLS, f'the servers of {host}')
            for each in self.cloud.aggregates
            if self.cloud.down_cells
            and wanted & {each.name.lower(), each.uuid}
            for host in sorted(set(each.hosts) - seen)
        ]

    def gaps_in_count(self, counter: Counter, hosts: Ints) -> list[gaps.Gap]:
        """What could make the real count on these hosts another."""
        found = gaps.on_count(counter.filtering.prepared.gaps)
        return found + self.gaps_in_choice(
            counter.sizes, counter.filtering, hosts
        )

    def gaps_in_choice(
        self, sizes: Sizes, filtering: Filtering, hosts: Ints
    ) -> list[gaps.Gap]:
        """Where the devices that one server gets decide what else fits."""
        found = self.gaps_in_devices(filtering.prepared)
        if not found:
            return []
        free = self.bins.free[hosts]
        if self.scheduler.weigher:
            return found if sizes.is_in_doubt(free, hosts) else []
        return [] if sizes.is_exact(free, hosts) else found

    def gaps_in_devices(self, prepared: PreparedRequest) -> list[gaps.Gap]:
        """Why the real scheduler may give it other devices."""
        if not self.fleet.child_classes & prepared.request.classes:
            return []
        if not self.scheduler.weigher:
            return [gaps.Gap(gaps.NO_PLUGIN, 'which it will take')]
        return [gaps.Gap(gaps.MIX, 'its choice of devices')] * self.guesses_mix

    def gaps_in_target(self, prepared: PreparedRequest) -> list[gaps.Gap]:
        """Whether a move may claim devices that its target will not take."""
        if self.scheduler.weigher or not prepared.request.target_picks_devices:
            return []
        part = "the target's own choice of PCI devices"
        return [gaps.Gap(gaps.NO_PLUGIN, part)]

    def name_of(self, host: int) -> str:
        return self.fleet.ledger.computes.name(self.fleet.nodes[host].uuid)


def request_fields(
    project_id: str | None, boots_from_volume: bool
) -> dict[str, Any]:
    """Of a RequestSpec, for ``Workbench.counter``."""
    fields = {'project_id': project_id, 'is_bfv': boots_from_volume}
    return {name: value for name, value in fields.items() if value}


@contextlib.contextmanager
def opened(cloud: Cloud, conf: nova_conf.NovaConf) -> Iterator[Workbench]:
    """With no file in ``conf``: Nova's defaults, the plugin, NUMA and PCI."""
    if conf.has_plugin():
        conf.policy()
    overrides, of_conf = setup.installed(conf)
    if not conf.paths:
        overrides = _WITHOUT_A_FILE
    with (
        conf.scheduling_file() as path,
        setup.nova_errors(),
        local_scheduler.LocalScheduler(
            seating.own_copy(cloud), overrides, [path]
        ) as scheduler,
    ):
        images_type = conf.get('libvirt', cfg.StrOpt('images_type'))
        bench = Workbench(scheduler, of_conf, images_type, not conf.paths)
        if not conf.paths:
            bench.notes.append(_NO_FILE)
        yield bench
