"""Finds what a copy of a cloud cannot tell of a request.

What needs those facts is left out of the request, and becomes a Gap.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from nova.scheduler import request_filter

from rp_weigher.cloud.data import Server
from rp_weigher.conf import aggregates
from rp_weigher.nova_plugin.compat import declarations
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox import hardware
from rp_weigher.sandbox import request_gaps
from rp_weigher.sandbox.gaps import NOTHING
from rp_weigher.sandbox.gaps import REMOVES
from rp_weigher.sandbox.gaps import REORDERS
from rp_weigher.sandbox.gaps import Gap
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.placement import memory_placement
from rp_weigher.scoring.results import ranking

CONF = local_scheduler.CONF

_IO_FILTERS = ('AggregateIoOpsFilter', 'IoOpsFilter')
_HOST_DEMANDS = ('hw_architecture', 'img_hv_type', 'hw_vm_mode')
# What ComputeCapabilitiesFilter can read of a host: what only the databases
# have, what a description settles too, and what every copy has.
_OF_THE_CPU = ('cpu_info', 'cpu_arch', 'supported_instances', 'host_ip')
_OF_THE_NODE = ('stats', 'num_io_ops', 'failed_builds', 'metrics')
_REPORTED = (
    *('free_ram_mb', 'free_disk_mb', 'vcpus_total', 'vcpus_used', 'host'),
    *('total_usable_ram_mb', 'total_usable_disk_gb', 'num_instances'),
    *('hypervisor_type', 'hypervisor_version', 'hypervisor_hostname'),
)
_MANAGED_BY_NOVA = 'COMPUTE_MANAGED_PCI_DEVICE'
_OWNER = 'OWNER_NOVA'


class Fitted(NamedTuple):
    # Those that can score the request.
    rules: ranking.RuleClasses
    gaps: list[Gap]


class BlindSpots:
    """Takes them out of an open scheduler, and out of each request."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        of_conf: Iterable[Gap] = (),
        guesses_filters: bool = False,
    ) -> None:
        self._scheduler, self._guesses_filters = scheduler, guesses_filters
        self._cloud = cloud = scheduler.cloud
        self._rules = scheduler.weigher.rules if scheduler.weigher else {}
        self._is_partial = cloud.is_snapshot and not cloud.is_from_database
        hosts = scheduler.manager.host_manager
        parts = [*hosts.enabled_filters, *hosts.weighers]
        self._enabled = {type(part).__name__ for part in parts}
        self._hints_sway = REORDERS if scheduler.weigher else NOTHING
        if any(map(declarations.reads_hints, hosts.enabled_filters)) or (
            scheduler.weigher and scheduler.levels
        ):
            self._hints_sway = REMOVES
        # In Nova's databases, a host with no NUMA node or pool has none.
        self.lacks_numa = not cloud.is_from_database and not any(
            host.numa_nodes for host in cloud.hosts
        )
        self.lacks_pools = not cloud.is_from_database and not any(
            host.pci_pools for host in cloud.hosts
        )
        self._lacks_pci_nodes = self.lacks_pools and not self._has_pci_traits()
        self._wants_owner = False
        self.lacking_hardware = hardware.Hardware(cloud).lacking
        # The providers of each host that a down cell may have.
        self.unseen = (
            memory_placement.without_a_host(cloud) if cloud.down_cells else []
        )
        self._of_cloud = [
            *of_conf,
            *_unclassified(hosts),
            *self._of_statistics(),
            *self._of_pools(),
            *self._of_kept_room(),
            *self._of_images(),
            *self._of_versions(),
        ]

    def fit(self, spec: Any) -> Fitted:
        """Changes the spec's flavor."""
        rules, found = dict(self._rules), list(self._of_cloud)
        if self._guesses_filters:
            found += request_gaps.guess_filters(spec, self._cloud)
        if self._wants_owner:
            spec.root_required.add(_OWNER)
        if spec.numa_topology and self.lacks_numa:
            self._scheduler.leave_out({'NUMATopologyFilter'})
            found.append(Gap(gaps.NUMA, 'NUMATopologyFilter'))
            if rules.pop('locality', None):
                found.append(Gap(gaps.NUMA, 'the locality rule', REORDERS))
        if spec.pci_requests.requests and self.lacks_pools:
            found += self._of_devices(spec)
        found += self._drop_capabilities(spec)
        found += request_gaps.drop_rules(
            spec, self.lacks_numa, self._lacks_pci_nodes
        )
        # A description may just not mention them.
        if not self._cloud.is_snapshot:
            found += [
                Gap(gaps.UNDESCRIBED, f'{what} (give {key})', NOTHING, True)
                for what, key in self.lacking_hardware(spec)
            ]
        return Fitted(rules, found)

    def of_queries(
        self, queries: Sequence[memory_placement.Query]
    ) -> list[Gap]:
        """Placement still shows whether a cell that is down has room."""
        has_room = not self.unseen or any(
            any(query.candidates(providers[0], providers))
            for query in queries
            for providers in self.unseen
        )
        if not (self._cloud.down_cells and has_room):
            return []
        cells = ', '.join(self._cloud.down_cells)
        return [Gap(gaps.DOWN_CELLS, f'the hosts of {cells}', NOTHING, True)]

    def of_server(self, server: Server) -> Iterator[Gap]:
        """What is not said of a described server, it does not have."""
        cloud = self._cloud
        if not cloud.is_snapshot:
            return
        if server.image_properties is None:
            yield Gap(gaps.IMAGE, "the image's properties")
        # Nova's API shows neither the format nor the traits.
        elif server.image_id and not (
            server.disk_format or cloud.is_from_database
        ):
            yield Gap(gaps.IMAGE_TRAITS, 'the traits that it requires')
        if server.hints is None:
            yield Gap(gaps.HINTS, 'any hints', self._hints_sway)
        if server.ports is None:
            yield Gap(gaps.PORTS, 'SR-IOV devices and bandwidth')
        if CONF.scheduler[aggregates.BY_SEGMENT]:
            yield Gap(gaps.SEGMENTS, f'[scheduler] {aggregates.BY_SEGMENT}')
        if server.group and cloud.down_cells and self._scheduler.levels:
            yield Gap(gaps.DOWN_CELLS, "members of the server's group")

    def of_move(self, server: Server) -> Iterator[Gap]:
        """What only a move depends on."""
        if not self._cloud.is_snapshot:
            return
        has_alias = 'pci_passthrough:alias' in server.flavor.extra_specs
        if has_alias and server.alias_requests is None:
            yield Gap(gaps.STORED, 'what its PCI alias meant at its boot')
        traits = self._cloud.providers[server.host or ''].traits
        if server.has_share is None and 'COMPUTE_STORAGE_VIRTIO_FS' in traits:
            yield Gap(gaps.STORED, 'its Manila shares')

    def leave_out(
        self, cause: gaps.Cause, names: Iterable[str], sway: float = REMOVES
    ) -> list[Gap]:
        """Turns off these filters and weighers, for every later request."""
        enabled = [name for name in names if name in self._enabled]
        self._scheduler.leave_out(enabled)
        return [Gap(cause, name, sway) for name in enabled]

    def _of_devices(self, spec: Any) -> Iterator[Gap]:
        self._scheduler.leave_out({'PciPassthroughFilter'})
        if not CONF.filter_scheduler.pci_in_placement or any(
            not request.alias_name for request in spec.pci_requests.requests
        ):
            yield Gap(gaps.PCI, 'devices that are not in Placement')
        elif self._lacks_pci_nodes and self._rules:
            yield Gap(gaps.PCI, 'the NUMA nodes of PCI devices', REORDERS)

    def _drop_capabilities(self, spec: Any) -> Iterator[Gap]:
        hosts, specs = self._cloud.hosts, spec.flavor.extra_specs
        if any(map(spec.image.properties.get, _HOST_DEMANDS)) and not any(
            host.supported_instances for host in hosts
        ):
            yield from self.leave_out(
                gaps.CAPABILITIES, ['ImagePropertiesFilter']
            )
        if self._cloud.is_from_database or (
            'ComputeCapabilitiesFilter' not in self._enabled
        ):
            return
        for key in list(specs):
            name = key.removeprefix('capabilities:').partition(':')[0]
            is_of_cpu = name in _OF_THE_CPU or key == 'hw:maxphysaddr_bits'
            # The filter looks among a host's stats for any other name.
            is_of_node = name in _OF_THE_NODE or (
                key.startswith('capabilities:') and name not in _REPORTED
            )
            if (is_of_cpu and not any(h.cpu_info for h in hosts)) or (
                is_of_node and self._is_partial
            ):
                del specs[key]
                yield Gap(gaps.CAPABILITIES, key)

    def _of_statistics(self) -> Iterator[Gap]:
        """Failed builds and I/O load pass, so their weighers are no gap."""
        cause, metrics = gaps.METRICS, CONF.metrics
        if self._is_partial:
            cause = gaps.STATS
            yield from self.leave_out(cause, _IO_FILTERS)
            self.leave_out(cause, ['BuildFailureWeigher', 'IoOpsWeigher'])
        elif self._cloud.is_snapshot or all(
            host.metrics for host in self._cloud.hosts
        ):
            return
        if metrics.weight_setting:
            yield from self.leave_out(cause, ['MetricsFilter'])
            sway = self._sway('metrics', metrics.weight_multiplier)
            yield from self.leave_out(cause, ['MetricsWeigher'], sway)

    def _of_pools(self) -> Iterator[Gap]:
        if not (self._is_partial and self.lacks_pools):
            return
        # An alias is the one sign here that hosts have PCI devices.
        has_pci, options = bool(CONF.pci.alias), CONF.filter_scheduler
        sway = self._sway('pci', options.pci_weight_multiplier) * has_pci
        yield from self.leave_out(gaps.PCI, ['PCIWeigher'], sway)
        if has_pci and 'devices' in self._rules:
            sway = NOTHING if options.pci_in_placement else REORDERS
            yield Gap(gaps.PCI, 'devices that are not in Placement', sway)

    def _of_kept_room(self) -> Iterator[Gap]:
        """Any server may be kept off the hosts that others need."""
        cloud = self._cloud
        if not (
            cloud.is_snapshot and self._rules and hardware.may_keep_room(cloud)
        ):
            return
        if self._is_partial:
            is_needed = hardware.needs_pages_or_cpu_model(cloud)
            sway = REORDERS if is_needed else NOTHING
            yield Gap(gaps.SPECIAL_HOSTS, 'any room kept for those', sway)
        if CONF.scheduler[aggregates.BY_SEGMENT]:
            yield Gap(gaps.SEGMENTS, 'the room kept for them', REORDERS)

    def _of_images(self) -> Iterator[Gap]:
        """That weigher reads each server's image from the cell's database."""
        # Before Nova 31 there is no such option.
        own = getattr(
            CONF.filter_scheduler, 'image_props_weight_multiplier', 0
        )
        if sway := self._sway('image_props', own):
            yield from self.leave_out(
                gaps.IMAGES, ['ImagePropertiesWeigher'], sway
            )

    def _of_versions(self) -> Iterator[Gap]:
        """Once every compute service is new enough, Nova requires a trait."""
        since = getattr(request_filter, 'MIN_COMPUTE_VERSION_OWNER_TRAIT', 0)
        hosts, providers = self._cloud.hosts, self._cloud.providers
        owned = {_OWNER in providers[host.uuid].traits for host in hosts}
        if not since or len(owned) < 2:
            return
        if self._is_partial:
            yield Gap(gaps.VERSIONS, f'whether a host needs {_OWNER}')
        else:
            self._wants_owner = all(
                (host.service_version or since) >= since for host in hosts
            )

    def _sway(self, weigher: str, multiplier: float) -> float:
        """An aggregate can set another multiplier."""
        key = f'{weigher}_weight_multiplier'
        if any(key in each.metadata for each in self._cloud.aggregates):
            return REORDERS
        return abs(multiplier)

    def _has_pci_traits(self) -> bool:
        """Whether the operator has said in traits what the pools would."""
        placed = {
            any(t.startswith('CUSTOM_NUMA_NODE_') for t in provider.traits)
            for provider in self._cloud.providers.values()
            if _MANAGED_BY_NOVA in provider.traits
        }
        return placed == {True}


def _unclassified(hosts: Any) -> Iterator[Gap]:
    """They run, but on less than they might have in the real scheduler."""
    for parts, sway in (
        (hosts.enabled_filters, REMOVES),
        (hosts.weighers, REORDERS),
    ):
        for part in parts:
            if not declarations.is_declared(part):
                name = type(part).__name__
                yield Gap(gaps.UNCLASSIFIED, f'what {name} reads', sway)
    for each in request_filter.ALL_REQUEST_FILTERS:
        if not declarations.is_known_prefilter(each):
            yield Gap(gaps.UNCLASSIFIED, f'what {each.__name__} reads')
