"""How much more of a host a candidate would leave stranded."""

from collections.abc import Hashable, Iterable, Sequence
import functools
from typing import NamedTuple

from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.defragment import stranded_capacity
from rp_weigher.scoring.defragment import stranded_devices
from rp_weigher.scoring.defragment.stranded_devices import Device
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.fit import numa_fit
from rp_weigher.scoring.policy import Policy

# Each class, and how much of it.
Amounts = Sequence[tuple[str, int]]

# What an empty host costs over a full one, so that near-ties are packed.
EMPTINESS_COST = 0.03

_NO_TRAITS = frozenset[str]()


class Demand(NamedTuple):
    """For one class."""

    requests: float
    # Whether any of them takes it from several providers.
    is_wide: bool


class Expected:
    """A mix and a policy. Shared by the requests that have the same."""

    def __init__(self, mix: mixes.Mix, policy: Policy) -> None:
        self.mix = mix
        self._policy = policy
        # What is scarce on a host that says nothing else.
        self._likely = frozenset(
            name for name in mix.classes if scarce.may_be_scarce(name, policy)
        )
        self._depends = {c for c in mix.classes if policy.by_name[c] is None}
        self._measures: dict[frozenset[str], _Measures] = {}
        self.has_devices = bool(self._likely or self._depends)
        self.demand = functools.cache(self._demand)

    def _demand(self, name: str) -> Demand:
        requests, is_wide = 0.0, False
        for shape, weight in self.mix.weights:
            times = sum(p.times for p in shape.pieces if p[0] == name)
            requests += weight * bool(times)
            is_wide |= times > 1
        return Demand(requests, is_wide)

    def measures(self, host: model.Host) -> '_Measures':
        devices = self._likely
        if self._depends:
            pools = [pool.resource_class for pool in host.pci_pools]
            here = self._depends.intersection([*host.totals(), *pools])
            stock = scarce.stock(host, self._policy)
            devices = (devices - here) | here.intersection(stock)
            devices |= {
                pool.resource_class
                for pool in host.pci_pools
                if pool.resource_class in here
                and scarce.pool_verdict(pool, self._policy).is_scarce
            }
        if devices not in self._measures:
            measures = _Measures(self.mix, self._policy, devices)
            self._measures[devices] = measures
        return self._measures[devices]


class _Measures:
    def __init__(
        self, mix: mixes.Mix, policy: Policy, devices: frozenset[str]
    ) -> None:
        def is_valued(name: str) -> bool:
            weight = policy.settings[name].weight
            return weight > 0 and policy.packs_device(name)

        def is_device(name: str) -> bool:
            return name in devices and is_valued(name)

        self.devices = stranded_devices.DeviceMeasure(mix, is_device)
        self.capacity = stranded_capacity.CapacityMeasure(
            mix, is_device, is_valued
        )
        self.traits = frozenset(
            trait
            for shape, _ in mix.weights
            for trait in shape.required + shape.forbidden
        )


def learnt_mix(request: model.Request, policy: Policy) -> mixes.Mix | None:
    """The mix to place it by, if the scheduler has seen enough to go by."""
    mix = request.mix
    if mix and (policy.defragments or mix.requests >= mixes.ENOUGH_REQUESTS):
        return mix
    return None


@functools.lru_cache(maxsize=16)
def _with_shape(mix: mixes.Mix | None, shape: mixes.Shape) -> mixes.Mix:
    if mix is None:
        return mixes.Mix.of({shape: 1})
    return mixes.Mix.of({**dict(mix.weights), shape: 1}, mix.bystanders)


def expected(request: model.Request, policy: Policy) -> Expected:
    """Where the mix knows nothing like it, more like it are expected."""
    mix, shape = learnt_mix(request, policy), mix_learner.shape_of(request)
    if mix is None or not mix.classes >= shape.totals().keys():
        mix = _with_shape(mix, shape)
    key = (
        policy.resources,
        policy.finds_devices,
        policy.device_classes,
        policy.added_device_classes,
        policy.removed_device_classes,
        *policy.alias_models.items(),
    )
    if key not in mix.memo:
        mix.memo[key] = Expected(mix, policy)
    found: Expected = mix.memo[key]
    return found


class Change(NamedTuple):
    stranded: float  # more than before; less, if negative
    emptiness: float  # of the host afterwards, from 0 to 1
    unit: str  # of what is stranded

    @property
    def cost(self) -> float:
        return self.stranded + EMPTINESS_COST * self.emptiness

    def in_words(self, mix: mixes.Mix | None) -> str:
        verb = 'frees' if self.stranded < 0 else 'strands'
        whom = f'mix {mix.id}' if mix else 'more like it'
        return f'{verb} {abs(self.stranded):.2f} {self.unit} for {whom}'


class FreeCapacity:
    """One host, as the requests of a mix could use it."""

    def __init__(self, host: model.Host, coming: Expected) -> None:
        measures = coming.measures(host)
        units, named = measures.devices.units, measures.devices.device_traits
        free: dict[str, int] = {}
        devices: dict[Hashable, Device] = {}
        size, is_size_known = 0.0, True
        for uuid, _, inventories, traits in host.tree.values():
            for name, (capacity, used) in inventories.items():
                left = capacity - used if capacity > used else 0
                if name in units:
                    own = named.intersection(traits) if named else _NO_TRAITS
                    devices[uuid, name] = left, name, own
                    size += (capacity or used) / units[name]
                else:
                    free[name] = free.get(name, 0) + left
        # Outside Placement, Nova knows only how many devices are free.
        for pool in host.pci_pools:
            name, owner = (
                pool.resource_class,
                host.tree.get(pool.provider or ''),
            )
            if owner and name in owner.inventories:
                continue
            if name in units:
                left = pool.free + devices.get(name, (0,))[0]
                devices[name] = left, name, _NO_TRAITS
                size += pool.free / units[name]
                is_size_known = False
            elif name in coming.mix.classes:
                free[name] = free.get(name, 0) + pool.free
        self._measures, self._free, self._devices = measures, free, devices
        self._traits = measures.traits and measures.traits.intersection(
            host.traits
        )
        self.has_devices = bool(devices)
        self._size = size if is_size_known else None
        self._sorted = sorted(devices.values())
        self._around: dict[Hashable, stranded_devices.Surroundings] = {}
        self._before = self._stranded_devices(self._sorted, ())

    def change(
        self, request: model.Request, candidate: model.Candidate
    ) -> Change:
        devices, tree = self._devices, candidate.host.tree
        taken: list[tuple[Device, int]] = []
        others: list[tuple[str, int]] = []
        for uuid, resources in candidate.allocations.items():
            for item in resources.items():
                if device := devices.get((uuid, item[0])):
                    taken.append((device, item[1]))
                elif uuid in tree:
                    others.append(item)
        if request.has_untracked_pci:
            for key, (name, count) in self._from_pools(request, candidate):
                if key in devices:
                    taken.append((devices[key], count))
                elif name in self._free:
                    others.append((name, count))
        if devices:
            return self._device_change(taken, tuple(others))
        return self._plain_change(request, candidate, others)

    def _less(self, amounts: Amounts) -> dict[str, int]:
        free = self._free.copy()
        for name, amount in amounts:
            free[name] = max(free.get(name, 0) - amount, 0)
        return free

    def _stranded_devices(
        self, devices: list[Device], others: Amounts
    ) -> float:
        if not devices:
            return 0.0
        measure = self._measures.devices
        around = self._around.get(others)
        if around is None:
            free = self._less(others) if others else self._free
            around = measure.surroundings(free, self._traits)
            self._around[others] = around
        return measure.stranded(tuple(devices), around)

    def _from_pools(
        self, request: model.Request, candidate: model.Candidate
    ) -> Iterable[tuple[Hashable, tuple[str, int]]]:
        """Each class and count, by its key among the devices."""
        taken: dict[Hashable, tuple[str, int]] = {}
        for pool, count in numa_fit.landing(request, candidate).devices:
            name = pool.resource_class
            key: Hashable = (pool.provider, name)
            if pool.provider not in candidate.allocations:
                key = key if key in self._devices else name
                taken[key] = name, taken.get(key, (name, 0))[1] + count
        return taken.items()

    def _device_change(
        self, taken: list[tuple[Device, int]], others: Amounts
    ) -> Change:
        devices = self._sorted.copy()
        for device, amount in taken:
            devices.remove(device)
            devices.append((device[0] - amount, device[1], device[2]))
        devices.sort()
        units, left = self._measures.devices.units, 0.0
        for amount, name, _ in devices:
            left += amount / units[name]
        after = self._stranded_devices(devices, others)
        # With no size to go by, the fewer are left, the fuller the host is.
        emptiness = left / (self._size or left + 2)
        return Change(after - self._before, emptiness, 'devices')

    def _plain_change(
        self,
        request: model.Request,
        candidate: model.Candidate,
        others: Amounts,
    ) -> Change:
        measure, free = self._measures.capacity, self._less(others)
        before, after = _nodes(request, candidate)
        stranded = measure.stranded(
            tuple(sorted(free.items())), after, self._traits
        ) - measure.stranded(
            tuple(sorted(self._free.items())), before, self._traits
        )
        totals = candidate.host.totals()
        shares = [
            free[name] / (totals[name].capacity or 1)
            for name in sorted({name for name, _ in others} & totals.keys())
            if name != 'DISK_GB'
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
