"""Which needs can be met only by hosts that are smaller than the others.

Nova's weighers go by the amounts that are free, so small hosts fill last, and
what only they can serve seldom finds them full. Our prices go by shares of a
host, and would take that room away. Nova's PCI weigher also fills hosts with
SR-IOV last, so those count as smaller than they are.
"""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
import dataclasses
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
# In GB, for a host whose servers' disks are shared storage or volumes.
AMPLE_DISK = 2**31

# What requests have taken in all: by each thing that they asked for, and ALL.
Demand = Mapping[str, mixes.Size]
ALL = ''


def size_of_host(host: model.Host) -> mixes.Size:
    capacities = {name: n for name, (n, _) in host.totals().items()}
    return _size_of({'DISK_GB': AMPLE_DISK} | capacities)


def total(sizes: Iterable[mixes.Size]) -> mixes.Size:
    return mixes.Size(*map(math.fsum, zip(mixes.Size(), *sizes, strict=True)))


def priority(hosts: mixes.Subset) -> float:
    name, own, others = hosts
    if not (own.cpus and own.memory and others.cpus and others.memory):
        return 0.0
    # The others' mean size over theirs, by CPUs and by memory.
    many = others.hosts / own.hosts
    factors = others.cpus / own.cpus / many, others.memory / own.memory / many
    found = math.log(math.prod(factors), FAR_SMALLER) / 2
    return _rounded(found + WITH_SRIOV * (name == device_kinds.SRIOV_VF))


def shares(hosts: mixes.Subset) -> tuple[float, float]:
    """Of the cloud's CPUs, and of its memory."""
    cloud = total([hosts.own, hosts.others])
    return hosts.own.cpus / cloud.cpus, hosts.own.memory / cloud.memory


def demand(requests: Mapping[mixes.Need, float]) -> Demand:
    """From how many requests had each need."""
    sizes: dict[str, list[mixes.Size]] = {ALL: []}
    for need, count in requests.items():
        size = _size_of(dict(need.amounts), count)
        for name in ALL, *need.asks_for:
            sizes.setdefault(name, []).append(size)
    return {name: total(its) for name, its in sizes.items()}


def guessed(survey: mixes.Survey, requests: Demand) -> mixes.Survey:
    """With its guesses' priorities, for servers like those of the requests."""
    asked = requests[ALL]
    sizes = {each.name: each for each in survey.sizes}

    def weighed(guesses: Iterable[mixes.Need]) -> Iterator[mixes.Need]:
        for guess in guesses:
            name, own, others = sizes[guess.asks_for[0]]
            own, others = _usable(own, asked), _usable(others, asked)
            hosts = mixes.Subset(name, own, others)
            yield guess._replace(priority=priority(hosts))

    return dataclasses.replace(
        survey,
        subsets=tuple(tuple(weighed(each)) for each in survey.subsets),
        devices=tuple(weighed(survey.devices)),
    )


def learnt(
    needs: Iterable[mixes.Need],
    subsets: Sequence[mixes.Subset],
    requests: Demand,
) -> tuple[mixes.Need, ...]:
    """With their priorities."""
    asked = requests[ALL]
    by_name = collections.defaultdict[str, float](float)
    for name, own, others in (s for s in subsets if s.name in requests):
        theirs = requests[name]
        own, others = _usable(own, theirs), _usable(others, asked)
        if most := priority(hosts := mixes.Subset(name, own, others)):
            cpus, memory = shares(hosts)
            pace = max(
                theirs.cpus / (asked.cpus or 1) / cpus,
                theirs.memory / (asked.memory or 1) / memory,
            )
            by_name[name] = _rounded(most * min(pace / MUCH_ASKED, 1) ** 2)
    weighed = []
    for need in needs:
        most = max((by_name[name] for name in need.asks_for), default=0.0)
        weighed.append(need._replace(priority=most))
    return tuple(weighed)


def _size_of(amounts: Mapping[str, float], times: float = 1) -> mixes.Size:
    cpus = sum(amounts.get(name, 0) for name in model.CPU_CLASSES)
    memory, disk = (amounts.get(name, 0) for name in ('MEMORY_MB', 'DISK_GB'))
    return mixes.Size(times, times * cpus, times * memory, times * disk)


def _usable(hosts: mixes.Size, asked: mixes.Size) -> mixes.Size:
    """Hosts that run out of disk first are smaller by that much."""
    if not all([*hosts, *asked]):
        return hosts
    fit = min(hosts.cpus / asked.cpus, hosts.memory / asked.memory)
    share = min(hosts.disk / asked.disk / fit, 1)
    return hosts._replace(cpus=share * hosts.cpus, memory=share * hosts.memory)


def _rounded(priority: float) -> float:
    """To eighths, so that noise makes no new mix."""
    return min(max(round(8 * priority) / 8, 0.0), 1.0)
