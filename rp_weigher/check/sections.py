"""Finds Nova's scheduling options in a section where they do nothing.

Nova need not be installed, so they are listed here; a test holds the lists to
the real ones. oslo-config-validator cannot do this: it needs Nova, reads one
file, and says only that an option is unknown.
"""

from collections.abc import Iterator

from rp_weigher.check import finding
from rp_weigher.check import settings
from rp_weigher.conf import nova_conf
from rp_weigher.conf import nova_weighers

_SCHEDULER = """
    discover_hosts_in_cells_interval enable_isolated_aggregate_filtering
    image_metadata_prefilter limit_tenants_to_placement_aggregate max_attempts
    max_placement_results placement_aggregate_required_for_tenants
    query_placement_for_image_type_support
    query_placement_for_routed_network_aggregates workers
"""
_FILTER_SCHEDULER = """
    aggregate_image_properties_isolation_namespace
    aggregate_image_properties_isolation_separator available_filters
    enabled_filters host_subset_size image_properties_default_architecture
    image_props_weight_setting isolated_hosts isolated_images
    max_instances_per_host max_io_ops_per_host pci_in_placement
    restrict_isolated_hosts_to_isolated_images shuffle_best_same_weighed_hosts
    track_instance_changes weight_classes
"""
_METRICS = 'required weight_multiplier weight_of_unavailable weight_setting'
OPTIONS = {
    'scheduler': _SCHEDULER.split(),
    'filter_scheduler': _FILTER_SCHEDULER.split()
    + [name + nova_weighers.SUFFIX for name in nova_weighers.WEIGHERS],
    'metrics': _METRICS.split(),
}
# Other sections have options of these names, or a package's might.
_COMMON = 'workers', 'required'


def misplaced(conf: nova_conf.NovaConf) -> Iterator[finding.Finding]:
    homes = {name: home for home in OPTIONS for name in OPTIONS[home]}
    for path, section, name in conf.keys:
        # A misspelt section is reported once, and not for each option.
        if name in homes and settings.is_misspelt_section(section):
            continue
        if name in _COMMON and section not in OPTIONS:
            continue
        if homes.get(name, section) != section:
            yield finding.error(
                f'[{section}] {name}',
                f'in {path}, is ignored there: move it to [{homes[name]}]',
            )
