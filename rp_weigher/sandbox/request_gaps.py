"""The rules and filters that a request needs and a copy lacks."""

from collections.abc import Iterator
from typing import Any

from oslo_utils import uuidutils

from rp_weigher.cloud.data import Cloud
from rp_weigher.conf import aggregates
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.sandbox import gaps
from rp_weigher.scoring.specs import affinity_grammar
from rp_weigher.scoring.specs import extra_specs

# By hint: what would read it.
_OF_HINTS = {
    'build_near_host_ip': 'SimpleCIDRAffinityFilter',
    'different_host': 'DifferentHostFilter',
    'query': 'JsonFilter',
    'same_host': 'SameHostFilter',
}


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
        if key.startswith(aggregates.SCOPE) or (
            ':' not in key and key in metadata
        ):
            yield aggregates.BY_SPECS
    properties = spec.image.properties
    for key in metadata:
        if key in properties.fields:
            yield from [aggregates.BY_IMAGE] * (key in properties)
        elif (its := aggregates.readers_of(key)) and (
            its.filter != aggregates.BY_IMAGE
        ):
            yield its.filter or f'[scheduler] {its.option}'
    for hint in convert.hints_of(spec).keys() & _OF_HINTS.keys():
        yield _OF_HINTS[hint]
