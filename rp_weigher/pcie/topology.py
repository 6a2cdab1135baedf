"""A host's PCI functions, and the switches between them."""

import collections
from collections.abc import Iterable, Mapping, Sequence
import dataclasses
import functools
import itertools

from rp_weigher.pcie import address

# A root complex such as pci0000:00, then the bridges below it.
Path = tuple[str, ...]

_BRIDGE_CLASSES = ('0604', '0609')


@dataclasses.dataclass(frozen=True)
class Function:
    """One line of ``lspci``."""

    address: str
    model: str  # vendor:product
    pci_class: str
    path: Path
    # Functions of one multi-function device have the same card.
    card: str
    numa_node: int | None = None
    iommu_group: str | None = None
    physical_function: str | None = None
    interfaces: tuple[str, ...] = ()
    # How the host itself uses it, if it does.
    host_use: str | None = None

    @property
    def is_bridge(self) -> bool:
        return self.pci_class in _BRIDGE_CLASSES


@dataclasses.dataclass(frozen=True)
class SkippedEntry:
    """A sysfs entry that was skipped."""

    address: str
    cause: str
    iommu_group: str | None = None

    def __str__(self) -> str:
        return f'skipped PCI device {self.address}: {self.cause}'


class Topology:
    def __init__(
        self,
        functions: Iterable[Function],
        unreadable: Sequence[SkippedEntry] = (),
        numa_node_count: int = 0,
    ) -> None:
        self.functions: Mapping[str, Function] = {
            function.address: function
            for function in sorted(
                functions, key=lambda f: address.sort_key(f.address)
            )
        }
        self.unreadable = tuple(unreadable)
        nodes = {f.numa_node for f in self.functions.values()} - {None}
        self.has_several_nodes = max(numa_node_count, len(nodes)) > 1

    def switches_above(self, path: Path) -> tuple[str, ...]:
        """Return the switches on a path, by upstream port, topmost first."""
        return tuple(bridge for bridge in path if bridge in self.switches)

    def relatives(self, function: Function) -> Sequence[Function]:
        """Return a VF's PF, or a PF's VFs."""
        if parent := self.functions.get(function.physical_function or ''):
            return [parent]
        return self._virtual_functions.get(function.address, ())

    def tied_to(self, function: Function) -> Sequence[str]:
        """Return the endpoints that VFIO hands over together with this one."""
        if function.iommu_group is None:
            return [function.address]
        return self._iommu_groups.get(function.iommu_group, [function.address])

    @functools.cached_property
    def switches(self) -> frozenset[str]:
        """The bridges that are upstream ports.

        Only root may read a port's type, so it is inferred. A root or
        downstream port leads to a single card. A bridge is therefore a switch
        if it has several cards below it, or if it hangs from a port and has
        ports of its own.
        """
        cards = collections.defaultdict(set)
        paths: set[Path] = set()
        for function in self.functions.values():
            paths.add(function.path)
            if function.physical_function is None:
                cards[function.path[-1]].add(function.card)

        switches = {
            bridge
            for path in paths
            for bridge in path[1:]
            if len(cards[bridge]) > 1
        }
        for path in sorted(paths):
            for above, bridge in itertools.pairwise(path[1:-1]):
                if above not in switches:
                    switches.add(bridge)
        return frozenset(switches)

    @functools.cached_property
    def _virtual_functions(self) -> Mapping[str, Sequence[Function]]:
        found = collections.defaultdict(list)
        for function in self.functions.values():
            if function.physical_function is not None:
                found[function.physical_function].append(function)
        return found

    @functools.cached_property
    def _iommu_groups(self) -> Mapping[str | None, Sequence[str]]:
        bridges = {b for f in self.functions.values() for b in f.path}
        bridges.update(a for a, f in self.functions.items() if f.is_bridge)
        entries: list[Function | SkippedEntry] = [
            *self.functions.values(),
            *self.unreadable,
        ]
        found = collections.defaultdict(list)
        for entry in entries:
            if entry.address not in bridges:
                found[entry.iommu_group].append(entry.address)
        return found


def common_path(paths: Iterable[Path]) -> Path:
    shared = []
    for steps in zip(*paths, strict=False):
        if len(set(steps)) > 1:
            break
        shared.append(steps[0])
    return tuple(shared)
