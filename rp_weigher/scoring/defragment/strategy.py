"""The ``defragment`` strategy: strand the least for the requests to come."""

from collections.abc import Hashable
import functools
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.defragment import mixes
from rp_weigher.scoring.defragment import stranded_capacity
from rp_weigher.scoring.defragment import stranded_devices
from rp_weigher.scoring.numa import numa_fit
from rp_weigher.scoring.policy import PACK, Policy

# What an empty host costs over a full one, so that near-ties are packed.
EMPTINESS_COST = 0.03

_NO_TRAITS = frozenset[str]()


class _Gauges:
    """Shared by every request that has the same mix and settings."""

    def __init__(self, mix: mixes.Mix, policy: Policy) -> None:
        is_scarce = names.Globs(policy.device_classes)

        @functools.cache
        def is_valued(name: str) -> bool:
            _, weight, strategy = policy.setting_for(name)
            return weight > 0 and strategy in (None, PACK)

        def is_device(name: str) -> bool:
            return is_scarce[name] and is_valued(name)

        self.devices = stranded_devices.Gauge(mix, is_device)
        self.capacity = stranded_capacity.Gauge(mix, is_device, is_valued)
        self.traits = frozenset(
            trait
            for shape, _ in mix.weights
            for trait in shape.required + shape.forbidden
        )


class _Change(NamedTuple):
    stranded: float  # more than before; less, if negative
    emptiness: float  # of the host afterwards, from 0 to 1


class Defragmenter:
    """Serves one request. A host's candidates come in a row."""

    def __init__(self, request: model.Request, policy: Policy) -> None:
        self._request = request
        self._mix = mix = request.mix or mixes.Mix.of(
            {mix_learner.shape_of(request): 1}
        )
        key = policy.device_classes, policy.resources
        if key not in mix.memo:
            mix.memo[key] = _Gauges(mix, policy)
        self._gauges: _Gauges = mix.memo[key]
        self._host: model.Host | None = None

    def score(self, candidate: model.Candidate) -> float:
        """From 0 to 1, and 0.5 for a placement that changes nothing."""
        stranded, emptiness = self._change(candidate)
        cost = stranded + EMPTINESS_COST * emptiness
        return 0.5 - 0.5 * cost / (1 + abs(cost))

    def reason(self, candidate: model.Candidate) -> str:
        stranded, _ = self._change(candidate)
        unit = 'devices' if self._devices else "requests' worth"
        verb = 'frees' if stranded < 0 else 'strands'
        return f'{verb} {abs(stranded):.2f} {unit} for mix {self._mix.id}'

    def _change(self, candidate: model.Candidate) -> _Change:
        if candidate.host is not self._host:
            self._take_stock(candidate.host)
        devices, tree = self._devices, candidate.host.tree
        # The same for candidates that take the same from identical devices.
        taken: list[tuple[stranded_devices.Device, int]] = []
        others: list[tuple[str, int]] = []
        for uuid, resources in candidate.allocations.items():
            for item in resources.items():
                if device := devices.get((uuid, item[0])):
                    taken.append((device, item[1]))
                elif uuid in tree:
                    others.append(item)
        if not devices:
            return self._plain_change(candidate, others)
        if self._request.has_untracked_pci:
            taken += self._from_pools(candidate)
        key = (*taken, *others)
        change = self._known.get(key)
        if change is None:
            change = self._known[key] = self._device_change(taken, others)
        return change

    def _take_stock(self, host: model.Host) -> None:
        gauges = self._gauges
        units, named = gauges.devices.units, gauges.devices.device_traits
        free: dict[str, int] = {}
        devices: dict[Hashable, stranded_devices.Device] = {}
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
        self._host, self._free, self._devices = host, free, devices
        self._traits = gauges.traits and gauges.traits.intersection(
            host.traits
        )
        if devices:
            self._size = size or 1.0
            self._sorted = sorted(devices.values())
            self._known: dict[Hashable, _Change] = {}
            self._after: dict[Hashable, stranded_devices.Surroundings] = {}
            around = gauges.devices.surroundings(free, self._traits)
            self._before = gauges.devices.stranded(tuple(self._sorted), around)

    def _less(self, amounts: list[tuple[str, int]]) -> dict[str, int]:
        free = self._free.copy()
        for name, amount in amounts:
            free[name] = max(free.get(name, 0) - amount, 0)
        return free

    def _from_pools(
        self, candidate: model.Candidate
    ) -> list[tuple[stranded_devices.Device, int]]:
        taken: dict[stranded_devices.Device, int] = {}
        for pool, count in numa_fit.landing(self._request, candidate).devices:
            device = self._devices.get(pool.resource_class)
            if device and pool.provider is None:
                taken[device] = taken.get(device, 0) + count
        return list(taken.items())

    def _device_change(
        self,
        taken: list[tuple[stranded_devices.Device, int]],
        others: list[tuple[str, int]],
    ) -> _Change:
        gauge = self._gauges.devices
        around = self._after.get(key := tuple(others))
        if around is None:
            around = gauge.surroundings(self._less(others), self._traits)
            self._after[key] = around
        devices = self._sorted.copy()
        for device, amount in taken:
            devices.remove(device)
            devices.append((device[0] - amount, device[1], device[2]))
        devices.sort()
        left = 0.0
        for amount, name, _ in devices:
            left += amount / gauge.units[name]
        after = gauge.stranded(tuple(devices), around)
        return _Change(after - self._before, left / self._size)

    def _plain_change(
        self, candidate: model.Candidate, others: list[tuple[str, int]]
    ) -> _Change:
        gauge, host = self._gauges.capacity, candidate.host
        free = self._less(others)
        before, after = self._nodes(candidate)
        stranded = gauge.stranded(
            tuple(sorted(free.items())), after, self._traits
        ) - gauge.stranded(
            tuple(sorted(self._free.items())), before, self._traits
        )
        totals = host.totals()
        shares = [
            free[name] / (totals[name].capacity or 1)
            for name in sorted({name for name, _ in others})
            if name != 'DISK_GB'
        ]
        return _Change(stranded, sum(shares) / (len(shares) or 1))

    def _nodes(
        self, candidate: model.Candidate
    ) -> tuple[tuple[stranded_capacity.Node, ...], ...]:
        """What the NUMA nodes have free, before and after."""
        host, guest = candidate.host, self._request.guest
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
        landing = numa_fit.landing(self._request, candidate)
        for number, cell in zip(landing.nodes, guest.cells, strict=False):
            shared, dedicated, memory = before[number]
            after[number] = (
                shared - cell.shared_cpus,
                dedicated - cell.dedicated_cpus,
                memory - cell.memory_mb,
            )
        return tuple(sorted(before.values())), tuple(sorted(after.values()))
