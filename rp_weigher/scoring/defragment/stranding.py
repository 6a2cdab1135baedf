"""How much more of a host a candidate would leave stranded."""

from collections.abc import Hashable
from typing import NamedTuple

from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.defragment import stranded_capacity
from rp_weigher.scoring.defragment import stranded_devices
from rp_weigher.scoring.defragment.stranded_devices import Device
from rp_weigher.scoring.numa import numa_fit
from rp_weigher.scoring.policy import Policy

_NO_TRAITS = frozenset[str]()


class Measures:
    """Shared by every request that has the same mix and settings."""

    def __init__(self, mix: mixes.Mix, policy: Policy) -> None:
        def is_valued(name: str) -> bool:
            weight = policy.settings[name].weight
            return weight > 0 and policy.packs_device(name)

        def is_device(name: str) -> bool:
            return policy.is_device[name] and is_valued(name)

        self.mix = mix
        self.devices = stranded_devices.Measure(mix, is_device)
        self.capacity = stranded_capacity.Measure(mix, is_device, is_valued)
        self.traits = frozenset(
            trait
            for shape, _ in mix.weights
            for trait in shape.required + shape.forbidden
        )


def measures(request: model.Request, policy: Policy) -> Measures:
    mix = request.mix or mixes.Mix.of({mix_learner.shape_of(request): 1})
    key = policy.device_classes, policy.resources
    if key not in mix.memo:
        mix.memo[key] = Measures(mix, policy)
    found: Measures = mix.memo[key]
    return found


class Change(NamedTuple):
    stranded: float  # more than before; less, if negative
    emptiness: float  # of the host afterwards, from 0 to 1
    unit: str  # of what is stranded


class FreeCapacity:
    """One host, as the requests of a mix could use it."""

    def __init__(self, host: model.Host, measures: Measures) -> None:
        units, named = measures.devices.units, measures.devices.device_traits
        free: dict[str, int] = {}
        devices: dict[Hashable, Device] = {}
        size = 0.0
        for uuid, _, inventories, traits in host.tree.values():
            for name, (capacity, used) in inventories.items():
                left = capacity - used if capacity > used else 0
                if name in units:
                    own = named.intersection(traits) if named else _NO_TRAITS
                    devices[uuid, name] = left, name, own
                    size += capacity / units[name]
                else:
                    free[name] = free.get(name, 0) + left
        # Outside Placement, Nova knows only how many devices are free.
        for pool in host.pci_pools:
            name = pool.resource_class
            if pool.provider is None and name in units:
                left = pool.free + devices.get(name, (0,))[0]
                devices[name] = left, name, _NO_TRAITS
                size += pool.free / units[name]
        self._measures, self._free, self._devices = measures, free, devices
        self._traits = measures.traits and measures.traits.intersection(
            host.traits
        )
        self._size = size or 1.0
        self._sorted = sorted(devices.values())
        self._before = self._stranded_devices(self._sorted, free)

    def change(
        self, request: model.Request, candidate: model.Candidate
    ) -> Change:
        devices, tree = self._devices, candidate.host.tree
        taken: list[tuple[Device, int]] = []
        free = self._free.copy()
        classes = set()
        for uuid, resources in candidate.allocations.items():
            for name, amount in resources.items():
                if device := devices.get((uuid, name)):
                    taken.append((device, amount))
                elif uuid in tree:
                    free[name] = max(free.get(name, 0) - amount, 0)
                    classes.add(name)
        if not devices:
            return self._plain_change(request, candidate, free, classes)
        if request.has_untracked_pci:
            taken += self._from_pools(request, candidate)
        return self._device_change(taken, free)

    def _stranded_devices(
        self, devices: list[Device], free: dict[str, int]
    ) -> float:
        if not devices:
            return 0.0
        measure = self._measures.devices
        around = measure.surroundings(free, self._traits)
        return measure.stranded(tuple(devices), around)

    def _from_pools(
        self, request: model.Request, candidate: model.Candidate
    ) -> list[tuple[Device, int]]:
        taken: dict[Device, int] = {}
        for pool, count in numa_fit.landing(request, candidate).devices:
            device = self._devices.get(pool.resource_class)
            if device and pool.provider is None:
                taken[device] = taken.get(device, 0) + count
        return list(taken.items())

    def _device_change(
        self, taken: list[tuple[Device, int]], free: dict[str, int]
    ) -> Change:
        devices = self._sorted.copy()
        for device, amount in taken:
            devices.remove(device)
            devices.append((device[0] - amount, device[1], device[2]))
        devices.sort()
        units, left = self._measures.devices.units, 0.0
        for amount, name, _ in devices:
            left += amount / units[name]
        after = self._stranded_devices(devices, free)
        return Change(after - self._before, left / self._size, 'devices')

    def _plain_change(
        self,
        request: model.Request,
        candidate: model.Candidate,
        free: dict[str, int],
        classes: set[str],
    ) -> Change:
        measure = self._measures.capacity
        before, after = _nodes(request, candidate)
        stranded = measure.stranded(
            tuple(sorted(free.items())), after, self._traits
        ) - measure.stranded(
            tuple(sorted(self._free.items())), before, self._traits
        )
        totals = candidate.host.totals()
        shares = [
            free[name] / (totals[name].capacity or 1)
            for name in sorted(classes - {'DISK_GB'})
        ]
        emptiness = sum(shares) / (len(shares) or 1)
        return Change(stranded, emptiness, "requests' worth")


def _nodes(
    request: model.Request, candidate: model.Candidate
) -> tuple[tuple[stranded_capacity.Node, ...], ...]:
    """What the NUMA nodes have free, before and after."""
    host, guest = candidate.host, request.guest
    if guest is None or not host.numa_nodes:
        return (), ()
    before = {
        node.id: (
            node.shared_cpus * host.cpu_ratio - node.shared_cpus_used,
            float(node.dedicated_cpus_free),
            node.memory_mb * host.ram_ratio - node.memory_mb_used,
        )
        for node in host.numa_nodes
    }
    after = before.copy()
    landing = numa_fit.landing(request, candidate)
    for number, cell in zip(landing.nodes, guest.cells, strict=False):
        shared, dedicated, memory = before[number]
        after[number] = (
            shared - cell.shared_cpus,
            dedicated - cell.dedicated_cpus,
            memory - cell.memory_mb,
        )
    return tuple(sorted(before.values())), tuple(sorted(after.values()))
