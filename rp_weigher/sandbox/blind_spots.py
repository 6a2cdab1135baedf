"""The one list of what a cloud file cannot tell.

What needs those facts is left out of the request, and is named.
"""

from collections.abc import Iterable
import math
import sys
from typing import Any

from oslo_utils import uuidutils

from rp_weigher.cloud.data import Server
from rp_weigher.nova_plugin import declarations
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.scoring import model
from rp_weigher.scoring.results import ranking
from rp_weigher.scoring.specs import affinity_grammar
from rp_weigher.scoring.specs import extra_specs

NUMA = (
    'NUMA guests are placed on totals alone, as this copy of the cloud does '
    "not show hosts' NUMA nodes"
)
PCI = "This copy of the cloud does not show Nova's PCI pools"
STATS = "The APIs do not show hosts' failed builds, I/O load or metrics"
METRICS = "The description does not give every host's metrics"
IMAGES = "The images of the hosts' servers are not weighed here"
CAPABILITIES = "A snapshot does not hold hosts' capabilities"
VERSIONS = "The APIs do not show the compute services' versions"
PORTS = 'No ports are given'
PROFILE = "No --device-group is given for the flavor's device profile"
DOWN_CELLS = 'A cell did not answer when the cloud was copied'

# How far what is left out could move a host's weight. Any other number is a
# weigher's multiplier.
REMOVES, REORDERS, NOTHING = math.inf, sys.float_info.max, 0.0

ROUTED = 'query_placement_for_routed_network_aggregates'

_HINT_FILTERS = (
    'DifferentHostFilter',
    'JsonFilter',
    'SameHostFilter',
    'SimpleCIDRAffinityFilter',
)
_STATS_FILTERS = ('AggregateIoOpsFilter', 'IoOpsFilter', 'MetricsFilter')
# These pass within minutes, so the answer is for hosts at rest.
_BUILD_WEIGHERS = ('BuildFailureWeigher', 'IoOpsWeigher')
_HOST_DEMANDS = ('hw_architecture', 'img_hv_type', 'hw_vm_mode')
_CAPABILITY_KEYS = ('hw:maxphysaddr_bits', 'cpu_info', 'cpu_arch')
_MANAGED_BY_NOVA = 'COMPUTE_MANAGED_PCI_DEVICE'


class BlindSpots:
    """Takes them out of an open scheduler, and out of each request."""

    def __init__(self, scheduler: local_scheduler.LocalScheduler) -> None:
        self._scheduler = scheduler
        self._cloud = cloud = scheduler.cloud
        self._rules = scheduler.weigher.rules if scheduler.weigher else {}
        self._left_out: dict[str, dict[str, None]] = {}
        self._sway: dict[str, float] = {}
        self._is_partial = cloud.is_snapshot and not cloud.is_from_database
        hosts = scheduler.manager.host_manager
        self._reads_hints = (
            bool(scheduler.weigher and scheduler.levels)
            or declarations.has_foreign_code(hosts)
            or any(
                type(f).__name__ in _HINT_FILTERS
                for f in hosts.enabled_filters
            )
        )
        self._is_routed = local_scheduler.CONF.scheduler[ROUTED]
        # In Nova's databases, a host with no NUMA node or pool has none.
        self.lacks_numa = not cloud.is_from_database and not any(
            host.numa_nodes for host in cloud.hosts
        )
        self.lacks_pools = not cloud.is_from_database and not any(
            host.pci_pools for host in cloud.hosts
        )
        if self._is_partial:
            self._fit_snapshot()
        elif not (cloud.is_snapshot or all(h.metrics for h in cloud.hosts)):
            self._fit_without_metrics()
        self._fit_without_images()
        if cloud.down_cells:
            cells = ', '.join(cloud.down_cells)
            self.note(DOWN_CELLS, f'the hosts and servers of {cells}')

    def notes(self) -> list[str]:
        return [
            f'{cause}. Left out: {", ".join(parts)}.'
            for cause, parts in self._left_out.items()
        ]

    def lacks_for(self, request: model.Request) -> list[str]:
        """The hosts' state that this request depends on, in a word each."""
        lacks = {
            'NUMA': self.lacks_numa and request.guest,
            'PCI': self.lacks_pools and request.has_untracked_pci,
        }
        return [name for name, is_lacking in lacks.items() if is_lacking]

    def unjudged(self, before: dict[str, str], spec: Any) -> list[str]:
        """What ``fit`` took from a request with these extra specs."""
        after = spec.flavor.extra_specs
        hard = [len(extra_specs.parse(s).required) for s in (before, after)]
        lost = {
            'hard rules': hard[0] > hard[1],
            'capabilities': self._lacks_capabilities(before),
        }
        return [name for name, is_lost in lost.items() if is_lost]

    def lacks_of(self, server: Server) -> list[str]:
        """What a move of it depends on, and the cloud file does not show."""
        cloud, is_routed = self._cloud, self._is_routed
        if not cloud.is_snapshot:
            return []
        lacks = {
            'image': server.image_properties is None,
            # Nova's API shows neither the format nor the traits.
            'image traits': server.image_properties is not None
            and server.image_id
            and not (server.disk_format or cloud.is_from_database),
            'hints': server.hints is None and self._reads_hints,
            'ports': server.ports is None,
            'routed networks': is_routed,
        }
        return [name for name, is_lacking in lacks.items() if is_lacking]

    def _lacks_capabilities(self, specs: dict[str, str]) -> bool:
        return self._is_partial and any(
            key.startswith('capabilities:') or key in _CAPABILITY_KEYS
            for key in specs
        )

    def doubts(self, lead: float) -> list[str]:
        """The causes that could change a choice won by this much weight."""
        return [c for c, sway in self._sway.items() if sway and sway >= lead]

    def note(self, cause: str, *parts: str, sway: float = REMOVES) -> None:
        for part in parts:
            self._left_out.setdefault(cause, {})[part] = None
            self._sway[cause] = max(sway, self._sway.get(cause, NOTHING))

    def leave_out(
        self, cause: str, names: Iterable[str], sway: float = REMOVES
    ) -> None:
        """Turns off these filters and weighers, and names any that was on."""
        self.note(cause, *self._scheduler.leave_out(set(names)), sway=sway)

    def fit(self, spec: Any) -> ranking.RuleClasses:
        """Changes the spec's flavor. Returns the rules that can score it."""
        specs, rules = spec.flavor.extra_specs, dict(self._rules)
        if spec.numa_topology and self.lacks_numa:
            self.leave_out(NUMA, ['NUMATopologyFilter'])
            if rules.pop('locality', None):
                self.note(NUMA, 'the locality rule')
        if spec.pci_requests.requests and self.lacks_pools:
            self.leave_out(PCI, ['PciPassthroughFilter'])
            if not local_scheduler.CONF.filter_scheduler.pci_in_placement:
                self.note(PCI, "the flavor's pci_passthrough:alias")
            elif not self._knows_pci_nodes():
                self.note(PCI, 'the NUMA nodes of PCI devices')
        if self._lacks_capabilities(specs):
            self.leave_out(CAPABILITIES, ['ComputeCapabilitiesFilter'])
        if any(map(spec.image.properties.get, _HOST_DEMANDS)) and not any(
            host.supported_instances for host in self._cloud.hosts
        ):
            self.leave_out(CAPABILITIES, ['ImagePropertiesFilter'])
        has_profile = any(
            group.requester_id.startswith('device_profile_')
            for group in spec.requested_resources or ()
        )
        lacks_profile = 'accel:device_profile' in specs and not has_profile
        if lacks_profile:
            self.note(PROFILE, 'its devices')
        has_ports = any(
            not each.alias_name for each in spec.pci_requests.requests
        ) or any(
            uuidutils.is_uuid_like(group.requester_id)
            for group in spec.requested_resources or ()
        )
        self._drop_rules(specs, lacks_profile, has_ports)
        return rules

    def _fit_without_images(self) -> None:
        """That weigher reads each server's image from the cell's database."""
        options = local_scheduler.CONF.filter_scheduler
        name = 'image_props_weight_multiplier'
        # Before Nova 31 there is no such option.
        multipliers = [getattr(options, name, 0)] + [
            REORDERS
            for each in self._cloud.aggregates
            if name in each.metadata
        ]
        if sway := max(map(abs, multipliers)):
            self.leave_out(IMAGES, ['ImagePropertiesWeigher'], sway)

    def _fit_without_metrics(self) -> None:
        metrics = local_scheduler.CONF.metrics
        if metrics.weight_setting:
            self.leave_out(METRICS, ['MetricsFilter'])
            sway = abs(metrics.weight_multiplier)
            self.leave_out(METRICS, ['MetricsWeigher'], sway)

    def _fit_snapshot(self) -> None:
        conf = local_scheduler.CONF
        self.leave_out(STATS, _STATS_FILTERS)
        self.leave_out(STATS, _BUILD_WEIGHERS, NOTHING)
        metrics = abs(conf.metrics.weight_multiplier)
        sway = metrics if conf.metrics.weight_setting else NOTHING
        self.leave_out(STATS, ['MetricsWeigher'], sway)
        if self.lacks_pools:
            # An alias is the one sign here that hosts have PCI devices.
            has_pci, options = bool(conf.pci.alias), conf.filter_scheduler
            sway = options.pci_weight_multiplier if has_pci else NOTHING
            self.leave_out(PCI, ['PCIWeigher'], sway)
            if 'devices' in self._rules:
                are_hidden = has_pci and not options.pci_in_placement
                sway = REORDERS if are_hidden else NOTHING
                self.note(PCI, 'devices that are not in Placement', sway=sway)
        roots = [self._cloud.providers[h.uuid] for h in self._cloud.hosts]
        if len({'OWNER_NOVA' in root.traits for root in roots}) > 1:
            self.note(VERSIONS, 'whether Nova skips hosts without OWNER_NOVA')

    def _drop_rules(
        self, specs: dict[str, str], lacks_profile: bool, has_ports: bool
    ) -> None:
        """An unknown place breaks a rule, which here would be a guess."""
        for key, value in list(specs.items()):
            parsed = extra_specs.parse({key: value})
            if parsed.hard_problems or parsed.soft_problems:
                continue
            clauses = parsed.required + parsed.preferred
            kept = []
            for clause in clauses:
                if cause := self._cannot_judge(
                    clause, lacks_profile, has_ports
                ):
                    sway = REMOVES if parsed.required else REORDERS
                    self.note(cause, f'the rule {clause.text}', sway=sway)
                else:
                    kept.append(clause.text)
            if clauses and kept:
                specs[key] = ';'.join(kept)
            elif clauses:
                del specs[key]
                # With a hard rule of ours, a flavor needs no group_policy.
                if parsed.required:
                    specs.setdefault('rp_weigher:group_policy', 'none')

    def _cannot_judge(
        self,
        clause: affinity_grammar.Clause,
        lacks_profile: bool,
        has_ports: bool,
    ) -> str | None:
        kinds = {
            name.split('.')[0] for name in clause.groups + clause.excluded
        }
        if clause.kind == affinity_grammar.GUEST_NODE and self.lacks_numa:
            return NUMA
        if 'ports' in kinds and not has_ports:
            return PORTS
        if 'accel' in kinds and lacks_profile:
            return PROFILE
        needs_pools = (
            'pci' in kinds and clause.kind == affinity_grammar.SAME_NUMA
        )
        if needs_pools and self.lacks_pools and not self._knows_pci_nodes():
            return PCI
        return None

    def _knows_pci_nodes(self) -> bool:
        """Whether the operator has said in traits what the pools would."""
        placed = {
            any(t.startswith('CUSTOM_NUMA_NODE_') for t in provider.traits)
            for provider in self._cloud.providers.values()
            if _MANAGED_BY_NOVA in provider.traits
        }
        return placed == {True}
