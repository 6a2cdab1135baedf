"""Draws a cloud's life at random, and makes variants of one."""

from collections.abc import Iterable, Sequence
import random
from typing import TypeVar

from benchmarks.life_clouds import GPUS
from benchmarks.life_clouds import PCI_GPU
from benchmarks.life_clouds import TRAIT
from benchmarks.life_clouds import Hosts
from benchmarks.life_clouds import Kind
from benchmarks.life_clouds import Life

NIC = 'CUSTOM_NIC'
BANDWIDTH = 'NET_BW_EGR_KILOBIT_PER_SEC'

_Either = TypeVar('_Either', Hosts, Kind)


def drawn(seed: int, has_one_ratio: bool = True, boots: int = 150) -> Life:
    """Of 5 to 25 hosts, with enough of each sort for what is asked of it.

    Without one ratio, the plain hosts overcommit their CPUs more than most.
    """
    chance = random.Random(seed)
    ratio = chance.choice([1, 1, 2, 4])

    def hosts(name: str, least: int, most: int) -> Hosts:
        cpus = chance.choice([32, 64, 64, 128])
        gib = cpus * chance.choice([4, 8] if ratio < 4 else [8, 16])
        return Hosts(chance.randint(least, most), name, cpus, gib, ratio)

    def kind(name: str, least: float, most: float) -> Kind:
        vcpus = chance.choice([4, 8, 8, 16])
        weight = chance.uniform(least, most)
        return Kind(weight, name, vcpus, vcpus * chance.choice([2, 4, 4]))

    plain, gpus = hosts('plain', 2, 6), hosts('gpu', 3, 8)
    small = kind('plain', 3, 10)
    gpu = kind('gpu', 0.5, 5)
    if chance.random() < 0.5:
        gpus = gpus._replace(devices=[('VGPU', 8)] * chance.choice([1, 2]))
        gpu = gpu._replace(devices=[('VGPU', 1)])
        wide = [('VGPU', chance.choice([2, 4, 8]))]
    else:
        gpus = gpus._replace(devices=[('PGPU', 1)] * chance.choice([4, 8]))
        gpu = gpu._replace(devices=[('PGPU', 1)])
        wide = [('PGPU', 1)] * chance.choice([2, 4, len(gpus.devices)])
    more_hosts, kinds = [], [small]
    if chance.random() < 0.9:
        kinds.append(gpu)
        if chance.random() < 0.6:
            vcpus = min(gpu.vcpus * chance.choice([2, 4]), gpus.cpus)
            share = gpu.weight * chance.uniform(0.1, 0.4)
            kinds.append(Kind(share, 'wide gpu', vcpus, vcpus * 4, wide))
        if chance.random() < 0.2:
            share = gpu.weight / 4
            kinds.append(gpu._replace(weight=share, name='pair', servers=2))
    features = ['zone', 'sriov', 'trait', 'apart', 'resize', 'classes']
    for feature in chance.sample(features, chance.randint(1, 3)):
        own, asks = hosts(feature, 2, 4), kind(feature, 0.5, 1.5)
        if feature == 'zone' and gpu in kinds and chance.random() < 0.4:
            more_hosts.append(gpus._replace(many=2, name='b', zone='b'))
            asks = chance.choice([asks, gpu._replace(weight=gpu.weight / 4)])
            kinds.append(asks._replace(name=feature, zone='b'))
        elif feature == 'zone':
            more_hosts.append(own._replace(zone='b'))
            kinds.append(asks._replace(zone='b'))
        elif feature == 'sriov':
            more_hosts.append(own._replace(vfs=32))
            kinds.append(asks._replace(takes_vf=True))
        elif feature == 'trait':
            plain = plain._replace(traits=[TRAIT])
            kinds.append(asks._replace(traits=[TRAIT]))
        elif feature == 'apart':
            kinds.append(asks._replace(servers=chance.choice([2, 3, 4])))
        elif feature == 'resize':
            vcpus = max(plain.cpus * 5 // 8, small.vcpus)
            kinds.append(
                Kind(0.5, feature, vcpus, plain.gib // 4, resizes='plain')
            )
        else:
            cards = [('CUSTOM_NVME', 1), ('CUSTOM_QAT', 1)]
            plain = plain._replace(devices=cards)
            if chance.random() < 0.5:
                kinds.append(asks._replace(weight=0.3, devices=cards[1:]))
    every = [plain, gpus, *more_hosts]
    if not has_one_ratio:
        ratios = [4, *chance.choices([1, 1, 2, 4], k=len(every) - 1)]
        every = [
            its._replace(cpu_ratio=own)
            for its, own in zip(every, ratios, strict=True)
        ]
    most, most_of_own = chance.uniform(0.3, 0.9), chance.uniform(0.4, 0.8)
    if not has_one_ratio:
        most *= _usable_share(every, _living(every, kinds, 1))
    # A kind that would ask for too much of what it can use becomes rarer.
    while True:
        living = _living(every, kinds, most)
        over = [k for k in kinds if _demand(k, every, living) > most_of_own]
        if not over:
            break
        kinds = [
            k._replace(weight=k.weight * 0.9 ** (k in over)) for k in kinds
        ]
    memory = sum(count * its.gib for its, count in living)
    fill = memory / sum(its.many * its.gib for its in every)
    # Deletes begin once the cloud has filled.
    filling = round(sum(count / its.servers for its, count in living))
    return Life(every, kinds, fill, filling + boots, seed)


# Each kind, and how many of its servers there are.
_Living = Sequence[tuple[Kind, float]]


def _living(
    every: Sequence[Hosts], kinds: Sequence[Kind], share: float
) -> _Living:
    """Once that share of the vCPUs, or of the memory, has been asked for."""
    one_each = [(kind, kind.weight * kind.servers) for kind in kinds]
    times = share / _most_asked(every, one_each, ['VCPU', 'MEMORY_MB'])
    return [(kind, times * count) for kind, count in one_each]


def _usable_share(every: Sequence[Hosts], living: _Living) -> float:
    """Some hosts run out of CPUs first, and others of memory."""
    return sum(
        1 / _most_asked([hosts], living, ['VCPU', 'MEMORY_MB'])
        for hosts in every
    )


def _demand(kind: Kind, every: Sequence[Hosts], living: _Living) -> float:
    """On the hosts that it can use, by the kinds that can use no others."""
    usable = [hosts for hosts in every if kind.can_use(hosts)]
    if len(usable) == len(every):
        return 0.0
    others = [hosts for hosts in every if hosts not in usable]
    rivals = [(k, n) for k, n in living if not any(map(k.can_use, others))]
    return _most_asked(usable, rivals, kind.amounts)


def _most_asked(
    every: Sequence[Hosts], living: _Living, classes: Iterable[str]
) -> float:
    return max(
        sum(count * kind.amounts[name] for kind, count in living)
        / sum(hosts.many * hosts.amounts[name] for hosts in every)
        for name in classes
    )


def without_devices(life: Life) -> Life:
    """Its SR-IOV hosts stay, since their ports are not in Placement."""
    return life._replace(
        hosts=[each._replace(devices=()) for each in life.hosts],
        kinds=[each for each in life.kinds if not each.devices],
    )


def with_late_demand(life: Life, gpus_too: bool = False) -> Life:
    """The cloud has long run only other servers when the special ones come."""
    early = ['plain'] if gpus_too else ['plain', 'gpu', 'wide gpu']
    # Some 150 more pass after the usual life, and as many have every kind.
    first = life.boots + 151
    kinds = [
        kind._replace(comes_after=first * (kind.name not in early))
        for kind in life.kinds
    ]
    return life._replace(kinds=kinds, boots=first + 149)


def with_server_limit(life: Life) -> Life:
    """Its servers come to two thirds of ``max_instances_per_host`` on average.

    So the larger hosts reach that limit before they run out of anything else.
    """
    memory = life.fill * sum(its.many * its.gib for its in life.hosts)
    weights = [kind.weight * kind.servers for kind in life.kinds]
    size = sum(w * k.gib for w, k in zip(weights, life.kinds, strict=True))
    each = memory * sum(weights) / size / len(life.each_host())
    return life._replace(max_servers=max(round(1.5 * each), 3))


def with_unmarked_hosts(life: Life, is_pinned: bool = False) -> Life:
    """Huge pages, or CPUs for pinning, take the place of the trait."""

    def fitted(hosts: Hosts) -> Hosts:
        own = bool(hosts.traits)
        pinned, huge = (own / 2, 0.0) if is_pinned else (0.0, own * 0.75)
        return hosts._replace(traits=(), cells=2, pinned=pinned, huge=huge)

    kinds = [
        kind._replace(
            traits=(), is_pinned=is_pinned, takes_huge_pages=not is_pinned
        )
        if kind.traits
        else kind
        for kind in life.kinds
    ]
    return life._replace(hosts=[*map(fitted, life.hosts)], kinds=kinds)


def with_passthrough(life: Life) -> Life:
    """Its GPUs become PCI devices, which Nova's own PCI weigher packs."""

    def passed(devices: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
        gpus = sum(amount for name, amount in devices if name in GPUS)
        others = [each for each in devices if each[0] not in GPUS]
        return others + [(PCI_GPU, gpus)] * bool(gpus)

    return life._replace(
        hosts=[
            its._replace(devices=passed(its.devices)) for its in life.hosts
        ],
        kinds=[
            its._replace(devices=passed(its.devices)) for its in life.kinds
        ],
    )


def with_nics(life: Life) -> Life:
    """GPU servers take a NIC too, which only some hosts have near the GPUs.

    Those are the GPU hosts of a zone, if it has any, and else a third of them.
    """

    def fitted(hosts: Hosts, is_near: bool) -> Hosts:
        nodes = [0] * len(hosts.devices) + [int(not is_near)]
        devices = [*hosts.devices, (NIC, 64)]
        return hosts._replace(devices=devices, nodes=nodes)

    every = [its for its in life.hosts if its.amounts.keys().isdisjoint(GPUS)]
    if len(every) == len(life.hosts):
        return life
    gpus, *near = (its for its in life.hosts if its not in every)
    if not near:
        near = [gpus._replace(many=gpus.many // 3, name='near')]
        gpus = gpus._replace(many=gpus.many - near[0].many)
    every += [fitted(gpus, False), *(fitted(its, True) for its in near)]
    kinds = [
        kind._replace(devices=[*kind.devices, *[(NIC, 1)] * kind.takes_gpus])
        for kind in life.kinds
    ]
    return life._replace(hosts=every, kinds=kinds)


def with_numa_guests(life: Life) -> Life:
    """Plain servers become NUMA guests with a port, which every host has.

    Only on the last sort of host is a port always near, as it has one node.
    """
    hosts = [
        its._replace(vfs=128, cells=2 - (its is life.hosts[-1]))
        for its in life.hosts
    ]
    guests = life.kinds[0]._replace(takes_vf=True, is_numa_guest=True)
    return life._replace(hosts=hosts, kinds=[guests, *life.kinds[1:]])


def in_soft_groups(life: Life, policy: str = 'soft-anti-affinity') -> Life:
    """Every two requests of a kind are for one group with that policy."""
    kinds = [
        kind._replace(joins=(2, policy))
        if kind.servers == 1 and not kind.resizes
        else kind
        for kind in life.kinds
    ]
    return life._replace(kinds=kinds)


def with_local_disks(life: Life) -> Life:
    """Some sorts of host run out of disk before anything else.

    The cloud fills less, by as much as that takes from its room.
    """
    chance = random.Random(life.seed)
    hosts = [
        its._replace(disk_gb=its.gib * chance.choice([3, 5, 8, 40]))
        for its in life.hosts
    ]
    kinds = [
        kind._replace(disk_gb=kind.gib * chance.choice([5, 10, 10]))
        for kind in life.kinds
    ]
    one_each = [(kind, kind.weight * kind.servers) for kind in kinds]
    disk = sum(count * kind.disk_gb for kind, count in one_each)
    left = sum(
        min(_usable_share([its], one_each), its.many * its.disk_gb / disk)
        for its in hosts
    )
    fill = life.fill * left / _usable_share(hosts, one_each)
    return life._replace(hosts=hosts, kinds=kinds, fill=fill)


def with_two_cells(life: Life) -> Life:
    """Some plain servers double in size, which they must do in their cell."""
    plain = life.kinds[0]
    resize = Kind(
        plain.weight / 6,
        'resize',
        min(2 * plain.vcpus, 32),
        2 * plain.gib,
        resizes=plain.name,
    )
    kinds = [kind for kind in life.kinds if not kind.resizes]
    return life._replace(kinds=[*kinds, resize], has_cells=True)


def with_bandwidth(life: Life) -> Life:
    """A class that is not scarce takes the place of SR-IOV and the trait."""

    def fitted(its: _Either, amount: int) -> _Either:
        if not (its.traits or its.amounts['VF']):
            return its
        devices = [*its.devices, (BANDWIDTH, amount)]
        return its._replace(traits=(), devices=devices)

    hosts = [fitted(its, 25_000_000)._replace(vfs=0) for its in life.hosts]
    kinds = [fitted(k, 1_000_000)._replace(takes_vf=False) for k in life.kinds]
    return life._replace(hosts=hosts, kinds=kinds)


def in_affinity_groups(life: Life, names: Sequence[str], size: int) -> Life:
    """So many requests in a row, of each of these kinds, must share a host."""
    kinds = [
        kind._replace(joins=(size, 'affinity')) if kind.name in names else kind
        for kind in life.kinds
    ]
    return life._replace(kinds=kinds)
