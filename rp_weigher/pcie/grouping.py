"""Decides which devices may join a group, and says why the rest did not."""

import collections
from collections.abc import Collection, Iterator, Mapping, Sequence
import dataclasses

from rp_weigher.pcie import address
from rp_weigher.pcie import kinds
from rp_weigher.pcie import nearest
from rp_weigher.pcie import topology


@dataclasses.dataclass(frozen=True)
class Grouping:
    groups: Sequence[kinds.PcieGroup]
    # For each address that some kind lists as a member but no group took.
    left_out: Mapping[str, str]


def form(
    host: topology.Topology,
    enabled: Sequence[kinds.DeviceKind],
    other_owners: Mapping[str, str] | None = None,
    keep: Mapping[str, Collection[str]] | None = None,
) -> Grouping:
    """Form groups that share no device.

    :param other_owners: who else claims an address.
    :param keep: the addresses of groups that must not be broken up, by name.
        Each is returned if it is still whole. If not, its devices stay idle.
    """
    former = _Former(host, enabled, other_owners or {})
    for name, addresses in sorted((keep or {}).items()):
        former.keep(name, addresses)
    for kind in enabled:
        for found in former.pack(kind, host.functions):
            former.take(found)
    former.groups.sort(key=lambda g: address.sort_key(g.addresses[0]))
    return Grouping(former.groups, former.explain())


class _Former:
    def __init__(
        self,
        host: topology.Topology,
        enabled: Sequence[kinds.DeviceKind],
        other_owners: Mapping[str, str],
    ) -> None:
        self.groups: list[kinds.PcieGroup] = []
        self._host = host
        self._enabled = enabled
        self._other_owners = other_owners
        # Why an address is no longer free.
        self._taken: dict[str, str] = {}
        self._cards = collections.defaultdict(list)
        for function in host.functions.values():
            self._cards[function.card].append(function.address)
        # The same, for kinds that do not split cards.
        self._card_taken: dict[str, str] = {}

    def keep(self, name: str, addresses: Collection[str]) -> None:
        for kind in self._enabled:
            found = next(self.pack(kind, addresses), None)
            if found is not None and found.name == name:
                self.take(found)
                return
        self._reserve(
            f'{name}, which is in use or disabled',
            addresses,
            all(kind.split_cards for kind in self._enabled),
        )

    def take(self, found: kinds.PcieGroup) -> None:
        self.groups.append(found)
        self._reserve(found.name, found.addresses, found.kind.split_cards)

    def pack(
        self, kind: kinds.DeviceKind, addresses: Collection[str]
    ) -> Iterator[kinds.PcieGroup]:
        units = {}
        for name in sorted(addresses, key=address.sort_key):
            function = self._host.functions.get(name)
            if function is not None and function.model in kind.members:
                first = self._host.tied_to(function)[0]
                if first not in units and not self._refusal(kind, function):
                    units[first] = self._unit(kind, function)

        # is_free is asked of every unit after every group: keep it quick.
        names = {u: [f.address for f in u.functions] for u in units.values()}
        taken = self._taken.keys()
        cards = self._cards_taken_for(kind).keys()

        def is_free(unit: nearest.Unit) -> bool:
            own = names[unit]
            return taken.isdisjoint(own) and cards.isdisjoint(own)

        need = tuple(kind.members.values())
        for chosen in nearest.pack(list(units.values()), need, is_free):
            functions = [f for unit in chosen for f in unit.functions]
            functions.sort(key=lambda f: address.sort_key(f.address))
            shared = topology.common_path(f.path for f in functions)
            yield kinds.PcieGroup(
                kind, functions, self._host.switches_above(shared)
            )

    def explain(self) -> dict[str, str]:
        grouped = {name for found in self.groups for name in found.addresses}
        reasons = {}
        for name, function in self._host.functions.items():
            wanted = [k for k in self._enabled if function.model in k.members]
            if wanted and name not in grouped:
                reasons[name] = '; '.join(
                    f'[{kind.section}]: {self._why_not(kind, function)}'
                    for kind in wanted
                )
        return reasons

    def _why_not(
        self, kind: kinds.DeviceKind, function: topology.Function
    ) -> str:
        reason = self._refusal(kind, function)
        if reason := reason or self._spent(kind, function.address):
            return reason
        widest = self._unit(kind, function).path[0]
        members = ', '.join(f'{m}*{n}' for m, n in kind.members.items())
        return f'{widest} has too few free devices to make {members}'

    def _reserve(
        self, holder: str, addresses: Collection[str], split_cards: bool
    ) -> None:
        for name in addresses:
            self._taken[name] = f'it belongs to {holder}'
        for name in addresses:
            function = self._host.functions.get(name)
            if function is None:
                continue
            for relative in self._host.relatives(function):
                self._taken.setdefault(
                    relative.address, f'its PF or VF {name} is in {holder}'
                )
            spent = self._card_taken if split_cards else self._taken
            for sibling in self._cards[function.card]:
                spent.setdefault(
                    sibling,
                    f'it is on the same card as {name} in {holder}; add it '
                    f'to members, or set split_cards',
                )

    def _spent(self, kind: kinds.DeviceKind, name: str) -> str | None:
        return self._taken.get(name) or self._cards_taken_for(kind).get(name)

    def _cards_taken_for(self, kind: kinds.DeviceKind) -> Mapping[str, str]:
        return {} if kind.split_cards else self._card_taken

    def _refusal(
        self, kind: kinds.DeviceKind, function: topology.Function
    ) -> str | None:
        """Say why a function could not join even if all others were free."""
        if reason := self._own_refusal(kind, function):
            return reason
        tied = self._host.tied_to(function)
        models: collections.Counter[str] = collections.Counter()
        for name in tied:
            other = self._host.functions.get(name)
            if other is None:
                reason = 'it cannot be read'
            elif not (reason := self._own_refusal(kind, other)):
                models[other.model] += 1
                if models[other.model] > kind.members[other.model]:
                    reason = f'members asks for too few {other.model}'
            if reason:
                others = name if name != function.address else tied[0]
                return (
                    f'IOMMU group {function.iommu_group} ties it to '
                    f'{others}, which cannot join: {reason}'
                )
        if self._unit(kind, function).path:
            return None
        if kind.scope == 'switch':
            return 'it is not below a PCIe switch; try scope = numa'
        return 'its NUMA node is unknown, on a host that has several'

    def _own_refusal(
        self, kind: kinds.DeviceKind, function: topology.Function
    ) -> str | None:
        if reason := kind.refusal(function):
            return reason
        if function.is_bridge:
            return 'a bridge cannot be passed to a guest'
        if function.host_use:
            return f'the host uses it: {function.host_use}'
        if function.address in self._other_owners:
            return f'it is claimed by {self._other_owners[function.address]}'
        if function.physical_function is None:
            for vf in self._host.relatives(function):
                if vf.host_use:
                    return f'the host uses its VF {vf.address}: {vf.host_use}'
                if any(k.refusal(vf) is None for k in self._enabled):
                    return f'its VF {vf.address} is wanted as a member'
        return None

    def _unit(
        self, kind: kinds.DeviceKind, function: topology.Function
    ) -> nearest.Unit:
        """The path is empty if the unit is outside every scope."""
        tied = [self._host.functions[a] for a in self._host.tied_to(function)]
        path = topology.common_path((*f.path, f.card) for f in tied)
        if kind.scope == 'switch':
            top = self._host.switches_above(path)[:1]
            below = path[path.index(top[0]) + 1 :] if top else ()
            path = (*(f'switch {name}' for name in top), *below)
        elif not self._host.has_several_nodes:
            path = ('the host', *path)
        elif function.numa_node is None:
            path = ()
        else:
            path = (f'NUMA node {function.numa_node}', *path)
        models = [f.model for f in tied]
        return nearest.Unit(tied, tuple(map(models.count, kind.members)), path)
