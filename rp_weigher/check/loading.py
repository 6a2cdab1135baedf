"""Checks that the scheduler can load the weighers and filters it is given.

One that it cannot load stops it at its start. Nova need not be installed, so
its classes are listed here; a test holds the lists to the real ones.
"""

from collections.abc import Collection, Mapping
import difflib
import importlib.util

from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher.check import finding
from rp_weigher.conf import nova_conf
from rp_weigher.conf import options

ALL_FILTERS = 'nova.scheduler.filters.all_filters'
DEFAULT_FILTERS = [
    'ComputeFilter',
    'ComputeCapabilitiesFilter',
    'ImagePropertiesFilter',
    'ServerGroupAntiAffinityFilter',
    'ServerGroupAffinityFilter',
]


def _paths(package: str, classes: Mapping[str, str]) -> list[str]:
    return [
        f'nova.scheduler.{package}.{module}.{name}'
        for module, names in classes.items()
        for name in names.split()
    ]


WEIGHERS = _paths(
    'weights',
    {
        'affinity': 'ServerGroupSoftAffinityWeigher '
        'ServerGroupSoftAntiAffinityWeigher',
        'compute': 'BuildFailureWeigher',
        'cpu': 'CPUWeigher',
        'cross_cell': 'CrossCellWeigher',
        'disk': 'DiskWeigher',
        'hypervisor_version': 'HypervisorVersionWeigher',
        'image_props': 'ImagePropertiesWeigher',
        'io_ops': 'IoOpsWeigher',
        'metrics': 'MetricsWeigher',
        'num_instances': 'NumInstancesWeigher',
        'pci': 'PCIWeigher',
        'ram': 'RAMWeigher',
    },
)
FILTERS = _paths(
    'filters',
    {
        'affinity_filter': 'DifferentHostFilter SameHostFilter '
        'SimpleCIDRAffinityFilter ServerGroupAffinityFilter '
        'ServerGroupAntiAffinityFilter',
        'aggregate_image_properties_isolation': (
            'AggregateImagePropertiesIsolation'
        ),
        'aggregate_instance_extra_specs': 'AggregateInstanceExtraSpecsFilter',
        'aggregate_multitenancy_isolation': 'AggregateMultiTenancyIsolation',
        'all_hosts_filter': 'AllHostsFilter',
        'compute_capabilities_filter': 'ComputeCapabilitiesFilter',
        'compute_filter': 'ComputeFilter',
        'image_props_filter': 'ImagePropertiesFilter',
        'io_ops_filter': 'IoOpsFilter AggregateIoOpsFilter',
        'isolated_hosts_filter': 'IsolatedHostsFilter',
        'json_filter': 'JsonFilter',
        'metrics_filter': 'MetricsFilter',
        'num_instances_filter': 'NumInstancesFilter '
        'AggregateNumInstancesFilter',
        'numa_topology_filter': 'NUMATopologyFilter',
        'pci_passthrough_filter': 'PciPassthroughFilter',
        'type_filter': 'AggregateTypeAffinityFilter',
    },
)


_STOPS = 'the scheduler will not start'
# A path this like one of Nova's is a slip, not someone else's package.
_ALIKE = 0.9


def weighers(conf: nova_conf.NovaConf) -> finding.Findings:
    known = [nova_conf.NOVA_WEIGHERS, *WEIGHERS]
    for path in filter(is_one_word, conf.weight_classes()):
        if not nova_conf.is_meant_as_ours(path):
            yield from _loadable('weight_classes', path, known)


def filters(conf: nova_conf.NovaConf) -> finding.Findings:
    option = cfg.MultiStrOpt('available_filters', default=[ALL_FILTERS])
    available = conf.get(options.GROUP, option)
    found = []
    for path in available:
        if ',' in path or not is_one_word(path):
            problem = f'{_STOPS}: give each entry a line of its own'
            found.append(finding.error(_subject(option.dest), problem))
        else:
            found += _loadable(option.dest, path, [ALL_FILTERS, *FILTERS])
    yield from found
    paths = [p for p in available if p != ALL_FILTERS]
    paths += FILTERS * (ALL_FILTERS in available)
    names = [path.rpartition('.')[2] for path in paths]
    # A function may return filters of any name.
    if any(name[:1].islower() for name in names) or any(
        each.level == finding.ERROR for each in found
    ):
        return
    for name in enabled_filters(conf):
        if name in names:
            continue
        if not is_one_word(name):
            problem = 'put one comma between entries, and nothing else'
        elif any(path.endswith(f'.{name}') for path in FILTERS):
            problem = (
                f'{name} is not available; add a line "available_filters = '
                f'{ALL_FILTERS}"'
            )
        else:
            problem = exceptions.no_such('filter', name, names)
        yield finding.error(
            _subject('enabled_filters'), f'{_STOPS}: {problem}'
        )


def enabled_filters(conf: nova_conf.NovaConf) -> list[str]:
    option = cfg.ListOpt('enabled_filters', default=DEFAULT_FILTERS)
    return list(conf.get(options.GROUP, option))


def foreign(conf: nova_conf.NovaConf) -> list[str]:
    """The enabled filters and weighers that are neither Nova's nor ours."""
    known = {path.rpartition('.')[2] for path in FILTERS}
    known |= {nova_conf.NOVA_WEIGHERS, *WEIGHERS, *nova_conf.OUR_WEIGHERS}
    names = *enabled_filters(conf), *conf.weight_classes()
    return [n for n in names if n not in known and is_one_word(n)]


def _loadable(
    option: str, path: str, novas: Collection[str]
) -> finding.Findings:
    package, dot, _ = path.partition('.')
    if path in novas:
        return
    short = [each for each in novas if each.endswith(f'.{path}')]
    alike = difflib.get_close_matches(path, novas, 1, _ALIKE)
    if package.lower() == 'nova' or not dot or not package or alike:
        problem = exceptions.no_such('class or function', path, short or novas)
        yield finding.error(_subject(option), f'{_STOPS}: {problem}')
    elif importlib.util.find_spec(package) is None:
        yield finding.warning(
            _subject(option),
            f'{path!r} is not installed here. If it is misspelt, or not '
            f'installed beside the scheduler either, {_STOPS}',
        )


def is_one_word(text: str) -> bool:
    """What follows a space may be the next line, and that may be a secret."""
    return len(text.split()) == 1 and text == text.strip('\'"')


def _subject(option: str) -> str:
    return f'[{options.GROUP}] {option}'
