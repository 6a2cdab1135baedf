"""What may hold a request to some hosts, such as their CPUs or their cell.

ComputeCapabilitiesFilter and ImagePropertiesFilter have many operators and
keys. We note only which fact a request depends on. The host that it lands on
then shows a value that serves.
"""

from collections.abc import Iterable
import functools
import json
import re

ARCHITECTURE, CPU_MODEL = 'CPU architecture', 'CPU model'
HYPERVISOR, VERSION = 'hypervisor', 'hypervisor version'
# A server that moves stays in its cell.
CELL = 'cell'
# Of the hosts and the images that IsolatedHostsFilter keeps together.
ISOLATED = 'isolated hosts'

# By the extra specs and image properties that read it. The first match counts.
_READ_BY = {
    ARCHITECTURE: re.compile('cpu_info:arch|cpu_arch|hw_architecture'),
    CPU_MODEL: re.compile('cpu_info.*|hw[:_]maxphysaddr_bits'),
    HYPERVISOR: re.compile('hypervisor_type|img_hv_type'),
    VERSION: re.compile('hypervisor_version|img_hv_requested_version'),
}


@functools.lru_cache(maxsize=1024)
def of_host(
    cpu_info: str | None,
    hypervisor: str | None,
    version: int | None,
    cell: str | None,
) -> frozenset[str]:
    """For ``Host.metadata``."""
    facts: dict[str, object] = {
        HYPERVISOR: hypervisor,
        VERSION: version,
        CELL: cell,
    }
    try:
        cpu = json.loads(cpu_info or '{}')
    # Not every driver reports JSON.
    except ValueError:
        cpu = None
    if isinstance(cpu, dict):
        facts |= {ARCHITECTURE: cpu.get('arch'), CPU_MODEL: cpu.get('model')}
    return frozenset(f'{key}={its}' for key, its in facts.items() if its)


def asked(keys: Iterable[str]) -> frozenset[str]:
    """For ``Request.metadata``, from extra specs and image properties."""
    return frozenset(filter(None, map(_fact_read_by, keys)))


@functools.lru_cache(maxsize=1024)
def _fact_read_by(key: str) -> str | None:
    key = key.removeprefix('capabilities:')
    return next((f for f, its in _READ_BY.items() if its.fullmatch(key)), None)
