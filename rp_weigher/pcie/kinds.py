"""A kind of group: what it is made of, and how close its members sit."""

from collections.abc import Mapping, Sequence
import dataclasses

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


def _listed(
    patterns: Sequence[address.Pattern], function: topology.Function
) -> bool:
    """Listing a PF lists its VFs."""
    names = filter(None, (function.address, function.physical_function))
    return any(p.matches(name) for name in names for p in patterns)
