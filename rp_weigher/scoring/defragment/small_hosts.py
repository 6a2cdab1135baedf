"""Which needs can be met only by hosts that are smaller than the others.

Nova's weighers go by the amounts that are free, so small hosts fill last, and
what only they can serve seldom finds them full. Our prices go by shares of a
host, and would take that room away. Nova's PCI weigher also fills hosts with
SR-IOV last, so those count as smaller than they are.
"""

import collections
from collections.abc import Iterable, Mapping, Sequence
import math

from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model

# Hosts that are smaller than the others by this factor have the top priority.
FAR_SMALLER = 4
# What SR-IOV adds to a priority. With less, more of its boots are refused than
# on stock Nova; with more, the other hosts are crowded.
WITH_SRIOV = 0.875
# A need has its hosts' whole priority if its own servers fill them at least
# this fast, where 1 is the pace at which the cloud fills.
MUCH_ASKED = 0.5

# How many there are, and their CPUs and memory in all.
Size = tuple[float, float, float]


def size_of(amounts: Mapping[str, float]) -> Size:
    cpus = sum(amounts.get(name, 0) for name in model.CPU_CLASSES)
    return 1, cpus, amounts.get('MEMORY_MB', 0)


def total(sizes: Iterable[Size]) -> Size:
    count, cpus, memory = map(math.fsum, zip((0, 0, 0), *sizes, strict=True))
    return count, cpus, memory


def found(name: str, hosts: Size, cloud: Size) -> mixes.SmallHosts | None:
    """``hosts`` are those of the cloud that have what is named."""
    if not all(0 < own < all_ for own, all_ in zip(hosts, cloud, strict=True)):
        return None
    share, cpus, memory = (a / b for a, b in zip(hosts, cloud, strict=True))
    # The others' mean size over theirs, by CPUs and by memory.
    factors = [(1 / own - 1) / (1 / share - 1) for own in (cpus, memory)]
    priority = math.log(math.prod(factors), FAR_SMALLER) / 2
    if name == device_kinds.SRIOV_VF:
        priority += WITH_SRIOV
    if _rounded(priority) <= 0:
        return None
    return mixes.SmallHosts(name, _rounded(priority), cpus, memory)


def learnt(
    needs: Iterable[mixes.Need],
    small: Sequence[mixes.SmallHosts],
    requests: Mapping[mixes.Need, float],
) -> tuple[mixes.Need, ...]:
    """With their priorities, given how many requests had each need."""
    sizes = collections.defaultdict[str, list[Size]](list)
    for need, count in requests.items():
        size = size_of({name: n * count for name, n in need.amounts})
        for name in '', *need.asks_for:
            sizes[name].append(size)
    _, all_cpus, all_memory = total(sizes[''])
    by_name = collections.defaultdict[str, float](float)
    for each in small:
        _, cpus, memory = total(sizes[each.name])
        pace = max(
            cpus / (all_cpus or 1) / each.cpus,
            memory / (all_memory or 1) / each.memory,
        )
        priority = each.priority * min(pace / MUCH_ASKED, 1) ** 2
        by_name[each.name] = _rounded(priority)
    weighed = []
    for need in needs:
        priority = max((by_name[n] for n in need.asks_for), default=0.0)
        weighed.append(need._replace(priority=priority))
    return tuple(weighed)


def _rounded(priority: float) -> float:
    """To eighths, so that noise makes no new mix."""
    return min(round(8 * priority) / 8, 1.0)
