"""Prefers hosts and NUMA nodes whose scarce devices would not be wasted."""

from collections.abc import Hashable, Iterator
import math

from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring import rule
from rp_weigher.scoring.numa import numa_fit
from rp_weigher.scoring.numa import places
from rp_weigher.scoring.policy import PACK, REFERENCE, Policy

# Nova's RAM, CPU and disk weighers can open a gap of 3 points, and its PCI
# weigher 1 more. A step, at 5 points, outweighs them.
STEP = 0.5
# On top of the steps, by degree: how idle, or how full.
SLOPE = 0.2
# Keeps the rule below locality on a host with many kinds of device.
MAX_IDLE_CLASSES = 4
# A host's free devices are starved when their share is over this many times
# the free share of its CPUs or memory.
STARVED_ABOVE = 1.2
# Starving one device of eight costs two steps, which is also the most.
STARVING = 16 * STEP

_FEEDING = model.CPU_CLASSES | {'MEMORY_MB'}

_Finding = tuple[float, str, str]
_Taken = dict[str, list[tuple[int, model.Inventory | None]]]


class DevicesRule(rule.Rule):
    """Spares the classes that are not requested; packs those that are.

    It also keeps CPUs and memory for the devices left. ``defragment`` does
    the last two better, so with it this rule only spares.
    """

    worth = 10.0
    symmetric = True

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        self._is_device = names.Globs(policy.device_classes)
        self._packs: dict[str, bool] = {}
        self._host: model.Host | None = None
        self._stock: dict[str, tuple[int | None, int]] = {}
        self._only_spares = policy.defragments
        # Then every candidate of a host scores the same.
        self._by_host = self._only_spares and not (
            request.guest or request.pci_requests
        )
        self._requested = {
            name
            for group in request.groups.values()
            for name in group.resources
        }
        self._last: tuple[model.Host | None, float] = None, 0.0
        # Otherwise, which of two part-used devices is taken changes nothing.
        self._by_place = request.guest is not None or request.has_untracked_pci
        self._known: dict[Hashable, float] = {}

    def applies(self) -> bool:
        # Whoever picks the reference formula wants exactly that.
        return self.policy.strategy != REFERENCE

    def score(self, candidate: model.Candidate) -> float:
        if self._by_host:
            if candidate.host is not self._last[0]:
                self._last = candidate.host, self._sparing(candidate.host)
            return self._last[1]
        self._take_stock(candidate.host)
        if not self._stock and not candidate.host.pci_pools:
            return 0.0
        if self._by_place:
            return self._total(candidate)
        key = _outline(candidate)
        score = self._known.get(key)
        if score is None:
            score = self._known[key] = self._total(candidate)
        return score

    def reason(self, candidate: model.Candidate) -> str:
        self._take_stock(candidate.host)
        return (
            ', '.join(
                text.format(subject)
                for _, text, subject in self._findings(candidate)
            )
            or 'no idle devices'
        )

    def _total(self, candidate: model.Candidate) -> float:
        return math.fsum([found[0] for found in self._findings(candidate)])

    def _sparing(self, host: model.Host) -> float:
        """What the findings add up to, without taking stock."""
        requested, is_device = self._requested, self._is_device
        idle = {
            name
            for provider in host.tree.values()
            for name in provider.inventories
            if name not in requested
            and is_device[name]
            and provider.inventories[name].free
        }
        for pool in host.pci_pools:
            name = pool.resource_class
            if pool.free and pool.provider is None and is_device[name]:
                idle.add(name)
        return -STEP * min(len(idle), MAX_IDLE_CLASSES)

    def _take_stock(self, host: model.Host) -> None:
        """Capacity and free units by device class.

        Outside Placement, Nova knows only how many devices are free.
        """
        if host is self._host:
            return
        is_device = self._is_device
        self._host = host
        self._known.clear()
        self._stock = {
            name: (inventory.capacity, inventory.free)
            for name, inventory in host.totals().items()
            if is_device[name]
        }
        stock = self._stock
        for pool in host.pci_pools:
            name = pool.resource_class
            if pool.provider is None and is_device[name]:
                stock[name] = None, stock.get(name, (0, 0))[1] + pool.free

    def _findings(self, candidate: model.Candidate) -> Iterator[_Finding]:
        taken = self._taken(candidate)
        slope = 0.0 if self._only_spares else SLOPE
        idle = sorted(
            (-STEP - slope * free / (capacity or free + 1), name)
            for name, (capacity, free) in self._stock.items()
            if free and name not in taken
        )
        for score, name in idle[:MAX_IDLE_CLASSES]:
            yield score, 'idle {}', name
        if not self._only_spares:
            for name, devices in taken.items():
                if self._is_packed(name):
                    score, text = self._packing(name, devices)
                    yield score / len(taken), text, name
            if taken:
                yield from self._starving(candidate, taken)
        if self.request.guest and not (taken or self.request.pci_requests):
            yield from self._blocked_nodes(candidate)

    def _taken(self, candidate: model.Candidate) -> _Taken:
        """By device class: each amount, and the inventory it comes from."""
        taken: _Taken = {}
        tree = candidate.host.tree
        for uuid, resources in candidate.allocations.items():
            for name, amount in resources.items():
                if name in self._stock and uuid in tree:
                    inventory = tree[uuid].inventories[name]
                    taken.setdefault(name, []).append((amount, inventory))
        if self.request.has_untracked_pci:
            landing = numa_fit.landing(self.request, candidate)
            for pool, amount in landing.devices:
                name = pool.resource_class
                if pool.provider is None and name in self._stock:
                    taken.setdefault(name, []).append((amount, None))
        return taken

    def _is_packed(self, name: str) -> bool:
        if name not in self._packs:
            strategy = self.policy.setting_for(name).strategy
            self._packs[name] = strategy in (None, PACK)
        return self._packs[name]

    def _packing(
        self, name: str, devices: list[tuple[int, model.Inventory | None]]
    ) -> tuple[float, str]:
        """A step for a part-used host, and one for part-used devices."""
        capacity, free = self._stock[name]
        left = max(free - sum(amount for amount, _ in devices), 0)
        if capacity is None:
            return 2 * STEP / (1 + left / 2), 'free {} left: ' + str(left)
        score = SLOPE * (1 - left / capacity)
        if free == capacity:
            return score, 'the first {} of this host'
        part_used = sum(
            1 for _, inventory in devices if inventory and inventory.used
        )
        score += STEP + STEP * part_used / len(devices)
        return score, 'a part-used {} ' + ('device' if part_used else 'host')

    def _starving(
        self, candidate: model.Candidate, taken: _Taken
    ) -> Iterator[_Finding]:
        """The change in the share of those classes left without CPU or RAM."""
        before, after = _fed_shares(candidate)
        if after >= 1:
            return
        changes = []
        for name, devices in taken.items():
            size, free = self._stock[name]
            if size and self._is_packed(name):
                left = free - sum([amount for amount, _ in devices])
                was = max(free / size - before, 0.0)
                change = max(left / size - after, 0.0) - was
                # That is never a reason to break into a whole host.
                if change > 0 or free < size:
                    changes.append((change, name))
        change, name = max(changes, default=(0.0, ''))
        if change:
            text = '{} left without CPU or memory'
            score = max(min(-STARVING * change, 2 * STEP), -2 * STEP)
            yield score, ('more ' if change > 0 else 'fewer ') + text, name

    def _blocked_nodes(self, candidate: model.Candidate) -> Iterator[_Finding]:
        """A guest with no device uses up the CPUs that sit next to some."""
        host = candidate.host
        nodes = numa_fit.landing(self.request, candidate).nodes
        with_devices = {pool.node for pool in host.pci_pools if pool.free} | {
            places.place_of(host, provider.uuid).node
            for provider in host.tree.values()
            for name, inventory in provider.inventories.items()
            if inventory.free and name in self._stock
        }
        for node in nodes:
            if node in with_devices:
                yield -STEP / len(nodes), 'free devices on node {}', str(node)


def _outline(candidate: model.Candidate) -> Hashable:
    """Each amount, and whether it comes from an inventory in use."""
    tree = candidate.host.tree
    outline = []
    for uuid, resources in candidate.allocations.items():
        provider = tree.get(uuid)
        for name, amount in resources.items():
            in_use = provider and provider.inventories[name].used > 0
            outline.append((name, amount, in_use))
    return tuple(outline)


def _fed_shares(candidate: model.Candidate) -> tuple[float, float]:
    """The share of its devices that the host can serve, before and after."""
    totals = candidate.host.totals()
    before = after = 1.0
    for amounts in candidate.allocations.values():
        for name, amount in amounts.items():
            if name in _FEEDING and name in totals:
                capacity, used = totals[name]
                before = min(before, 1 - used / (capacity or 1))
                after = min(after, 1 - (used + amount) / (capacity or 1))
    return STARVED_ABOVE * max(before, 0.0), STARVED_ABOVE * max(after, 0.0)
