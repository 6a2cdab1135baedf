"""The rules, filters and hardware that a request needs and a copy lacks."""

from collections.abc import Iterator
from typing import Any

from oslo_utils import uuidutils

from rp_weigher.cloud.data import Cloud, NumaNode
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.sandbox import gaps
from rp_weigher.scoring.specs import affinity_grammar
from rp_weigher.scoring.specs import extra_specs

# By the start of an aggregate's key, and by hint: what would read it.
_OF_METADATA = {
    'filter_tenant_id': 'AggregateMultiTenancyIsolation',
    'instance_type': 'AggregateTypeAffinityFilter',
    'max_instances_per_host': 'AggregateNumInstancesFilter',
    'trait:': '[scheduler] enable_isolated_aggregate_filtering',
}
_OF_HINTS = {
    'build_near_host_ip': 'SimpleCIDRAffinityFilter',
    'different_host': 'DifferentHostFilter',
    'query': 'JsonFilter',
    'same_host': 'SameHostFilter',
}

_SMALL_PAGE_KB = 4


def drop_rules(
    spec: Any, lacks_numa: bool, lacks_pci_nodes: bool
) -> Iterator[gaps.Gap]:
    """Takes from the flavor those whose devices or nodes are not known.

    To the scheduler an unknown place breaks a rule; here that is a guess.
    """
    specs = spec.flavor.extra_specs
    requesters = [g.requester_id for g in spec.requested_resources or ()]
    lacks_profile = 'accel:device_profile' in specs and not any(
        each.startswith('device_profile_') for each in requesters
    )
    if lacks_profile:
        yield gaps.Gap(gaps.NO_PROFILE, 'its devices')
    has_ports = any(map(uuidutils.is_uuid_like, requesters)) or any(
        not each.alias_name for each in spec.pci_requests.requests
    )

    def cause_for(clause: affinity_grammar.Clause) -> gaps.Cause | None:
        kinds = {n.split('.')[0] for n in clause.groups + clause.excluded}
        if clause.kind == affinity_grammar.GUEST_NODE and lacks_numa:
            return gaps.NUMA
        if 'ports' in kinds and not has_ports:
            return gaps.NO_PORTS
        if 'accel' in kinds and lacks_profile:
            return gaps.NO_PROFILE
        is_on_nodes = clause.kind == affinity_grammar.SAME_NUMA
        if 'pci' in kinds and is_on_nodes and lacks_pci_nodes:
            return gaps.PCI
        return None

    for key, value in list(specs.items()):
        parsed = extra_specs.parse({key: value})
        if parsed.hard_problems or parsed.soft_problems:
            continue
        clauses, kept = parsed.required + parsed.preferred, []
        for clause in clauses:
            if cause := cause_for(clause):
                sway = gaps.REMOVES if parsed.required else gaps.REORDERS
                yield gaps.Gap(cause, f'the rule {clause.text}', sway)
            else:
                kept.append(clause.text)
        if kept:
            specs[key] = ';'.join(kept)
        elif clauses:
            del specs[key]
            # With a hard rule of ours, a flavor needs no group_policy.
            if parsed.required:
                specs.setdefault('rp_weigher:group_policy', 'none')


def guess_filters(spec: Any, cloud: Cloud) -> list[gaps.Gap]:
    """With no nova.conf: signs of filters that would remove hosts, if on."""
    keys = {
        k for each in cloud.aggregates if each.hosts for k in each.metadata
    }
    names = sorted(set(_readers(spec, keys)))
    return [gaps.Gap(gaps.NO_CONF, name) for name in names]


def _readers(spec: Any, metadata: set[str]) -> Iterator[str]:
    for key in convert.flavor_specs(spec):
        if key.startswith('aggregate_instance_extra_specs:') or (
            ':' not in key and key in metadata
        ):
            yield 'AggregateInstanceExtraSpecsFilter'
    properties = spec.image.properties
    if any(key in properties.fields and key in properties for key in metadata):
        yield 'AggregateImagePropertiesIsolation'
    for start, name in _OF_METADATA.items():
        if any(key.startswith(start) for key in metadata):
            yield name
    for hint in convert.hints_of(spec).keys() & _OF_HINTS.keys():
        yield _OF_HINTS[hint]


class Hardware:
    def __init__(self, cloud: Cloud) -> None:
        nodes = [node for host in cloud.hosts for node in host.numa_nodes]
        self._has_nodes = bool(nodes)
        self._sizes = set().union(*map(_huge_page_sizes, nodes))
        self._has_threads = any(map(_has_threads, nodes))
        pools = [pool for host in cloud.hosts for pool in host.pci_pools]
        # A compute node does not report a pool that has no free device.
        pools += [p for s in cloud.servers.values() for p in s.devices or ()]
        self._types = {pool.tags.get('dev_type', 'type-PCI') for pool in pools}

    def lacking(self, spec: Any) -> Iterator[tuple[str, str]]:
        """What it needs and no host has, with the key that describes it."""
        # With no node or pool, the file says nothing of what they have.
        if self._has_nodes and spec.numa_topology:
            cell, sizes = spec.numa_topology.cells[0], self._sizes
            size = cell.pagesize or _SMALL_PAGE_KB
            # Nova writes "large" as -2.
            if (size == -2 and not sizes) or (
                size > _SMALL_PAGE_KB and size not in sizes
            ):
                what = 'such huge pages' if sizes else 'huge pages'
                yield what, 'huge_pages'
            if cell.cpu_thread_policy == 'require' and not self._has_threads:
                yield 'CPU threads', 'threads'
        for request in spec.pci_requests.requests if self._types else ():
            wanted = {each.get('dev_type') for each in request.spec}
            if None not in wanted and wanted.isdisjoint(self._types):
                yield f'devices of {min(wanted)}', "a device's type"


def _huge_page_sizes(node: NumaNode) -> set[int]:
    pages = node.huge_pages if node.pages is None else node.pages
    return {size for size in pages if size > _SMALL_PAGE_KB and pages[size][0]}


def _has_threads(node: NumaNode) -> bool:
    if node.cpus:
        return any(len(core) > 1 for core in node.cpus.siblings)
    return node.threads_per_core > 1
