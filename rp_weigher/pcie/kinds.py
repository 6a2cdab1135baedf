"""A kind of group of devices, and a group of that kind."""

from collections.abc import Mapping, Sequence
import dataclasses
import functools
import hashlib

from rp_weigher.pcie import address
from rp_weigher.pcie import topology

SECTION_PREFIX = 'pcie_group_'


@dataclasses.dataclass(frozen=True)
class DeviceKind:
    name: str
    # How many functions of each vendor:product make one group.
    members: Mapping[str, int]
    scope: str = 'switch'
    allow: Sequence[address.Pattern] = ()
    deny: Sequence[address.Pattern] = ()
    split_cards: bool = False

    @property
    def section(self) -> str:
        return SECTION_PREFIX + self.name

    @property
    def size(self) -> int:
        return sum(self.members.values())

    @property
    def identifier(self) -> str:
        return self.name.replace('-', '_')

    @property
    def resource_class(self) -> str:
        return f'CUSTOM_PCIE_GROUP_{self.identifier.upper()}'

    def refusal(self, function: topology.Function) -> str | None:
        """Say why the configuration keeps a function out of this kind."""
        if function.model not in self.members:
            return f'{function.model} is not in members'
        if _listed(self.deny, function):
            return 'it is in deny_addresses'
        if self.allow and not _listed(self.allow, function):
            return 'it is not in allow_addresses'
        return None


@dataclasses.dataclass(frozen=True)
class PcieGroup:
    kind: DeviceKind
    # In address order.
    functions: Sequence[topology.Function]
    # Every switch that holds all the members, topmost first.
    switches: Sequence[str]

    @functools.cached_property
    def name(self) -> str:
        """Changes with the membership, and with nothing else.

        Cyborg corrupts its records if a device loses a member but keeps its
        name. Providers are named after this, so the recipe must never change.
        """
        members = ' '.join(f'{f.address}={f.model}' for f in self.functions)
        digest = hashlib.sha256(members.encode()).hexdigest()[:8]
        first = address.as_identifier(self.functions[0].address)
        return f'{self.kind.identifier}_{first}_{digest}'

    @property
    def addresses(self) -> list[str]:
        return [function.address for function in self.functions]

    @property
    def switch(self) -> str | None:
        return self.switches[-1] if self.switches else None

    @property
    def numa_node(self) -> int | None:
        nodes = {function.numa_node for function in self.functions} - {None}
        return nodes.pop() if len(nodes) == 1 else None


def _listed(
    patterns: Sequence[address.Pattern], function: topology.Function
) -> bool:
    """Listing a PF lists its VFs."""
    names = filter(None, (function.address, function.physical_function))
    return any(p.matches(name) for name in names for p in patterns)
