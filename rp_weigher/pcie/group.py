"""One group of devices, and how it is named."""

from collections.abc import Sequence
import dataclasses
import functools
import hashlib

from rp_weigher.pcie import address
from rp_weigher.pcie import kinds
from rp_weigher.pcie import topology


@dataclasses.dataclass(frozen=True)
class PcieGroup:
    kind: kinds.DeviceKind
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
