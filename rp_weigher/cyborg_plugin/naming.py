"""How a group is written into Placement.

Placement is the driver's only memory: after a restart, these names tell it
which groups exist and which devices they hold. A change here must keep reading
the old form.
"""

from collections.abc import Iterable
import hashlib
import re

from rp_weigher.pcie import address
from rp_weigher.pcie import kinds

CLASS_PREFIX = 'CUSTOM_PCIE_GROUP_'

# A new form of name or trait gets a new marker.
_MARKER = '_pcie1_'
_GROUP_NAME = re.compile(rf'.+?{_MARKER}(\w+_[0-9a-f]{{8}})')
_MAX_PROVIDER_NAME = 200
_MEMBER_PREFIX = 'CUSTOM_PCIE_MEMBER_'
_FOREIGN_NAME = re.compile(
    r'.*_([0-9a-f]{4,8})[:_]([0-9a-f]{2})[:_]([0-9a-f]{2})[._]([0-7])'
)


def provider_name(host: str, group_name: str) -> str:
    room = _MAX_PROVIDER_NAME - len(_MARKER + group_name)
    if len(host) > room:
        digest = hashlib.sha256(host.encode()).hexdigest()[:12]
        host = host[: room - len(digest)] + digest
    return host + _MARKER + group_name


def group_name(provider: str) -> str | None:
    match = _GROUP_NAME.fullmatch(provider)
    return match[1] if match else None


def foreign_address(provider: str) -> str | None:
    """Nova and Cyborg's drivers end a provider's name with its address."""
    match = _FOREIGN_NAME.fullmatch(provider.lower())
    return '{}:{}:{}.{}'.format(*match.groups()) if match else None


def traits(found: kinds.PcieGroup) -> list[str]:
    names = [f'CUSTOM_PCIE_SWITCH_{_as_trait(s)}' for s in found.switches]
    if found.numa_node is not None:
        names.append(f'CUSTOM_NUMA_NODE_{found.numa_node}')
    return names + [_MEMBER_PREFIX + _as_trait(a) for a in found.addresses]


def members(trait_names: Iterable[str]) -> frozenset[str]:
    """Return the addresses that ``traits`` recorded."""
    found = (
        foreign_address(name)
        for name in trait_names
        if name.startswith(_MEMBER_PREFIX)
    )
    return frozenset(filter(None, found))


def _as_trait(pci_address: str) -> str:
    return address.as_identifier(pci_address).upper()
