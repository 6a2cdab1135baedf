"""The multipliers of Nova's own weighers."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from oslo_config import cfg

SUFFIX = '_weight_multiplier'


class Weigher(NamedTuple):
    class_name: str
    default: float = 1.0


# By the start of the option's name.
WEIGHERS = {
    'ram': Weigher('RAMWeigher'),
    'cpu': Weigher('CPUWeigher'),
    'disk': Weigher('DiskWeigher'),
    'pci': Weigher('PCIWeigher'),
    'soft_affinity': Weigher('ServerGroupSoftAffinityWeigher'),
    'soft_anti_affinity': Weigher('ServerGroupSoftAntiAffinityWeigher'),
    'io_ops': Weigher('IoOpsWeigher', -1.0),
    'num_instances': Weigher('NumInstancesWeigher', 0.0),
    'hypervisor_version': Weigher('HypervisorVersionWeigher'),
    'image_props': Weigher('ImagePropertiesWeigher', 0.0),
    'build_failure': Weigher('BuildFailureWeigher', 1e6),
    'cross_cell_move': Weigher('CrossCellWeigher', 1e6),
}
CLASS_NAMES = frozenset(weigher.class_name for weigher in WEIGHERS.values())


def options(class_names: Collection[str]) -> Iterator[tuple[str, cfg.Opt]]:
    """Those of the weighers that are loaded, each with its short name."""
    for name, (class_name, default) in WEIGHERS.items():
        if class_name in class_names:
            yield name, cfg.FloatOpt(name + SUFFIX, default=default)
