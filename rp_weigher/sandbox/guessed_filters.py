"""Finds signs of filters that Nova leaves off, where no nova.conf is given."""

from collections.abc import Iterator
from typing import Any

from rp_weigher.cloud.data import Cloud
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.sandbox import gaps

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


def of(spec: Any, cloud: Cloud) -> list[gaps.Gap]:
    """Each could remove hosts for this request, if it is on."""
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
