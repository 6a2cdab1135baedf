"""A fact that a copy of a cloud lacks, and how far it could change an answer.

Every tool marks its answers with these, so they all give the same account.
"""

from collections.abc import Iterable
import math
import sys
from typing import NamedTuple

# How far a fact could move a host's weight. Any other number is a weigher's
# multiplier.
REMOVES, REORDERS, NOTHING = math.inf, sys.float_info.max, 0.0


class Cause(NamedTuple):
    name: str  # for a column
    text: str  # a sentence, less its full stop


class Gap(NamedTuple):
    cause: Cause
    # What is left out for lack of it.
    part: str
    sway: float = REMOVES
    # Whether the real cloud might have a valid host that the copy does not.
    hides_hosts: bool = False


_DATABASE = 'which --from-database does'
NUMA = Cause('NUMA', f"This copy does not show hosts' NUMA nodes, {_DATABASE}")
PCI = Cause('PCI', f"This copy does not show Nova's PCI pools, {_DATABASE}")
STATS = Cause(
    'host statistics',
    f"The APIs do not show hosts' I/O load or metrics, {_DATABASE}",
)
METRICS = Cause(
    'metrics', "The description does not give every host's metrics"
)
IMAGES = Cause(
    'images', "The images of the hosts' servers are not weighed here"
)
CAPABILITIES = Cause(
    'capabilities', f"This copy does not show hosts' capabilities, {_DATABASE}"
)
SPECIAL_HOSTS = Cause(
    'special hosts',
    f"This copy does not show hosts' huge pages, CPU models or cells, "
    f'{_DATABASE}',
)
VERSIONS = Cause(
    'service versions',
    f"The APIs do not show the compute services' versions, {_DATABASE}",
)
DOWN_CELLS = Cause('a cell', 'A cell did not answer when the cloud was copied')
UNDESCRIBED = Cause('hardware', 'The description may not mention all hardware')
UNLISTED = Cause(
    'unlisted servers',
    'The cloud file only counts some servers: take a new snapshot',
)

MISSING_FILTER = Cause(
    'a missing filter', 'A filter is misspelt, or not installed here'
)
MISSING_WEIGHER = Cause(
    'a missing weigher', 'A weigher is misspelt, or not installed here'
)
REMOTE_OPTIONS = Cause(
    'config_source', 'Options from [DEFAULT] config_source are not read'
)
UNCLASSIFIED = Cause(
    'unclassified code',
    'Some scheduler code does not declare what it reads, so it may need what '
    'this copy lacks',
)
NO_PLUGIN = Cause(
    'the choice of devices',
    'rp-weigher is not in weight_classes, so Nova takes any devices that fit',
)
NAMED = Cause(
    'a named target',
    'Unless rp-weigher is active, Nova refuses a move that names its target '
    'and takes its disk from a sharing provider',
)
MIX = Cause(
    'the learnt demand',
    'No API shows the mix of requests by which the scheduler fills devices',
)
TIES = Cause(
    'ties', 'The count depends on which of equal hosts Nova happens to take'
)
DISKS = Cause(
    'the choice of disks',
    'Some hosts have several disks or pools, and a pool may run out',
)
ORDER = Cause(
    'the order of boots', 'The count depends on the order in which they boot'
)
NO_CONF = Cause(
    'the filters', 'With no --config-file, the filters are only a guess'
)
DISK = Cause(
    'the disk',
    'The disk is unknown, as hosts that report the same size may share one '
    "pool. Set [libvirt] images_type in a --config-file: to 'rbd' if they do "
    "(on NFS too), or to 'qcow2' if each has its own disk",
)

NO_PORTS = Cause('ports', 'No ports are given')
NO_PROFILE = Cause(
    'device profile',
    "No --device-group is given for the flavor's device profile",
)
NO_IMAGE = Cause('image', 'No image is given')
NO_PROJECT = Cause('project', 'No --project-id is given')

IMAGE = Cause('image', "The server's image is not known")
IMAGE_TRAITS = Cause('image traits', "The server's image is not known whole")
HINTS = Cause('hints', "The server's scheduler hints are not known")
PORTS = Cause('ports', "The server's ports are not known")
SEGMENTS = Cause(
    'routed networks', 'The segments of routed networks are not known'
)
ENCRYPTION = Cause(
    'encrypted volumes', 'It is not known which volumes are encrypted'
)
STORED = Cause(
    'stored limits',
    f'This copy does not show all that is stored with a server, {_DATABASE}',
)


def on_fit(found: Iterable[Gap]) -> list[Gap]:
    """Those that could make Nova refuse a host that the copy accepts."""
    return [gap for gap in found if gap.sway == REMOVES]


def on_count(found: Iterable[Gap]) -> list[Gap]:
    """Those that could change which hosts are valid."""
    return [gap for gap in found if gap.sway == REMOVES or gap.hides_hosts]


def on_choice(found: Iterable[Gap], lead: float = NOTHING) -> list[Gap]:
    """Those that could change a choice that was won by this much weight."""
    return [
        gap
        for gap in found
        if gap.hides_hosts or (gap.sway and gap.sway >= lead)
    ]


def names(found: Iterable[Gap]) -> list[str]:
    return list(dict.fromkeys(gap.cause.name for gap in found))


def notes(found: Iterable[Gap]) -> list[str]:
    """A sentence for each cause."""
    parts: dict[Cause, dict[str, None]] = {}
    for gap in found:
        parts.setdefault(gap.cause, {})[gap.part] = None
    return [
        f'{cause.text}. Left out: {", ".join(its)}.'
        for cause, its in parts.items()
    ]
