"""Leaves out of the pass what needs facts that no API shows, and says so."""

from collections.abc import Iterator
from typing import Any

from rp_weigher.cloud.data import Cloud
from rp_weigher.explain import request
from rp_weigher.scoring.specs import affinity_grammar as grammar
from rp_weigher.scoring.specs import extra_specs

_NUMA = "The APIs do not show the usage of hosts' NUMA nodes"
_PCI = "The APIs do not show Nova's PCI pools"
_STATS = "The APIs do not show hosts' failed builds, I/O load or metrics"
_CAPABILITIES = "A snapshot does not hold hosts' capabilities"
_VERSIONS = "The APIs do not show the compute services' versions"
_IMAGE = 'No image is given'
_PROJECT = 'No --project-id is given'
_PROFILE = "No --device-group is given for the flavor's device profile"

_IMAGE_FILTERS = (
    'ImagePropertiesFilter',
    'AggregateImagePropertiesIsolation',
    'IsolatedHostsFilter',
)
_MANAGED_BY_NOVA = 'COMPUTE_MANAGED_PCI_DEVICE'


class BlindSpots:
    """Takes them out of a LocalScheduler and a RequestSpec."""

    def __init__(self, cloud: Cloud, server: request.Server) -> None:
        self._cloud = cloud
        self._server = server
        self._left_out: dict[str, list[str]] = {}

    def notes(self) -> list[str]:
        return [
            f'{cause}. Left out: {", ".join(parts)}.'
            for cause, parts in self._left_out.items()
        ]

    def apply(self, scheduler: Any, conf: Any, spec: Any) -> None:
        manager = scheduler.manager.host_manager
        causes = dict(self._parts_that_need_more(spec))
        for parts in (manager.enabled_filters, manager.weighers):
            for part in list(parts):
                name = type(part).__name__
                if name in causes:
                    parts.remove(part)
                    self._note(causes[name], name)

        weigher = scheduler.weigher
        if weigher and spec.numa_topology:
            weigher.rules = dict(weigher.rules)
            weigher.rules.pop('locality', None)
            self._note(_NUMA, 'the locality rule')
        if weigher and 'devices' in weigher.rules:
            self._note(_PCI, 'devices that are not in Placement')
        if spec.pci_requests.requests:
            if not conf.filter_scheduler.pci_in_placement:
                self._note(_PCI, "the flavor's pci_passthrough:alias")
            elif not self._knows_pci_nodes():
                self._note(_PCI, 'the NUMA nodes of PCI devices')
        if weigher:
            self._drop_rules(spec.flavor.extra_specs)
        if self._lacks_profile():
            self._note(_PROFILE, 'its devices')
        roots = [self._cloud.providers[h.uuid] for h in self._cloud.hosts]
        if len({'OWNER_NOVA' in root.traits for root in roots}) > 1:
            self._note(
                _VERSIONS, 'whether Nova skips hosts without OWNER_NOVA'
            )

        unknown = {'query_placement_for_image_type_support': _IMAGE}
        if not self._server.project_id:
            unknown['limit_tenants_to_placement_aggregate'] = _PROJECT
        for option, cause in unknown.items():
            if conf.scheduler[option]:
                conf.set_override(option, False, 'scheduler')
                self._note(cause, f'[scheduler] {option}')

    def _parts_that_need_more(self, spec: Any) -> Iterator[tuple[str, str]]:
        if spec.numa_topology:
            yield 'NUMATopologyFilter', _NUMA
        if spec.pci_requests.requests:
            yield 'PciPassthroughFilter', _PCI
        yield 'PCIWeigher', _PCI
        for name in ('BuildFailure', 'IoOps', 'Metrics'):
            yield f'{name}Weigher', _STATS
        for name in ('IoOps', 'AggregateIoOps', 'Metrics'):
            yield f'{name}Filter', _STATS
        if any(
            key.startswith('capabilities:')
            or key in ('hw:maxphysaddr_bits', 'cpu_info', 'cpu_arch')
            for key in spec.flavor.extra_specs
        ):
            yield 'ComputeCapabilitiesFilter', _CAPABILITIES
        for name in _IMAGE_FILTERS:
            yield name, _IMAGE
        if not self._server.project_id:
            yield 'AggregateMultiTenancyIsolation', _PROJECT

    def _drop_rules(self, specs: dict[str, str]) -> None:
        """An unknown place breaks a rule, which here would be a guess."""
        for key, value in list(specs.items()):
            parsed = extra_specs.parse({key: value})
            if parsed.hard_problems or parsed.soft_problems:
                continue
            clauses = parsed.required + parsed.preferred
            kept = []
            for clause in clauses:
                if cause := self._cannot_judge(clause):
                    self._note(cause, f'the rule {clause.text}')
                else:
                    kept.append(clause.text)
            if clauses and kept:
                specs[key] = ';'.join(kept)
            elif clauses:
                del specs[key]
                # With a hard rule of ours, a flavor needs no group_policy.
                if parsed.required:
                    specs.setdefault('rp_weigher:group_policy', 'none')

    def _cannot_judge(self, clause: grammar.Clause) -> str | None:
        kinds = {
            name.split('.')[0] for name in clause.groups + clause.excluded
        }
        if clause.kind == grammar.GUEST_NODE:
            return _NUMA
        if 'ports' in kinds:
            return 'No ports are given'
        if 'accel' in kinds and self._lacks_profile():
            return _PROFILE
        needs_pools = 'pci' in kinds and clause.kind == grammar.SAME_NUMA
        return _PCI if needs_pools and not self._knows_pci_nodes() else None

    def _lacks_profile(self) -> bool:
        server = self._server
        has_profile = 'accel:device_profile' in server.flavor.extra_specs
        return has_profile and not server.device_groups

    def _knows_pci_nodes(self) -> bool:
        """Whether the operator has said in traits what the pools would."""
        placed = {
            any(t.startswith('CUSTOM_NUMA_NODE_') for t in provider.traits)
            for provider in self._cloud.providers.values()
            if _MANAGED_BY_NOVA in provider.traits
        }
        return placed == {True}

    def _note(self, cause: str, part: str) -> None:
        self._left_out.setdefault(cause, []).append(part)
