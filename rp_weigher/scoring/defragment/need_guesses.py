"""Guesses at needs from the hosts, until the requests show them.

Each scheduler worker learns by itself. By the time that one gets a request for
a small zone, servers that were kept off GPU hosts could have filled it.
"""

import collections
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
import dataclasses
import itertools
import operator
import re
from typing import NamedTuple

from rp_weigher.scoring import capabilities
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring.defragment import need_learner
from rp_weigher.scoring.defragment import small_hosts
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.fit import places
from rp_weigher.scoring.policy import MEASURED_TRAITS, Policy

# A guess is weakened once its hosts' share of the requests has come to this.
GUESS_FOR = 32
# A guessed server is so many times the size of the one at hand.
GUESSED_SIZE = 2
MAX_GUESSES = 6
# A larger share of the hosts, and of the cloud's room, does not stand out.
MOST_HOSTS = 0.5
# Metadata with more values than this names places, such as racks.
MOST_VALUES = 2
# So do custom traits, if more than this many start with the same word.
MOST_ALIKE = 3
_FIRST_WORD = re.compile('CUSTOM_[A-Z]*')
# Nova's default quota for the members of a server group.
LARGEST_GROUP = 10
# A new worker expects frequent groups among so many hosts. Of two, the calm
# one would too often be passed over for nothing.
FEW_HOSTS = range(3, 9)


class _Features(NamedTuple):
    """What a request could ask of a host, but for room."""

    zone: str
    traits: frozenset[str]
    metadata: frozenset[str]
    scarce_classes: frozenset[str]
    # Such as SR-IOV ports, bandwidth or encrypted memory.
    extra_classes: frozenset[str]


def survey(
    hosts: Iterable[tuple[model.Host, Policy]], count: float
) -> mixes.Survey:
    alike = collections.defaultdict[_Features, list[mixes.Size]](list)
    for host, policy in hosts:
        alike[_features(host, policy)].append(small_hosts.size_of_host(host))
    sizes = {kind: small_hosts.total(its) for kind, its in alike.items()}
    cloud = small_hosts.total(sizes.values())
    ignored = _seldom_asked_for(sizes)
    met_by = collections.defaultdict[mixes.Need, set[_Features]](set)
    for kind in sizes:
        for need in _needs(kind):
            met_by[need].add(kind)
    subsets: dict[frozenset[_Features], list[mixes.Need]] = {}
    devices, sized = [], []
    extras = {name for kind in sizes for name in kind.extra_classes}
    for need, its in sorted(met_by.items()):
        own = small_hosts.total(sizes[kind] for kind in its)
        others = mixes.Size(*map(operator.sub, cloud, own))
        if not others.hosts:
            continue
        sized.append(subset := mixes.Subset(need.asks_for[0], own, others))
        if subset.name in ignored:
            continue
        share = own.hosts / cloud.hosts
        guess = need._replace(
            hosts=need_learner.rounded(share),
            is_guess=True,
            priority=small_hosts.priority(subset),
        )
        if need.amounts and subset.name not in extras:
            devices += [guess] * (guess.hosts < 1)
        elif share <= MOST_HOSTS or (
            guess.priority and max(small_hosts.shares(subset)) <= MOST_HOSTS
        ):
            subsets.setdefault(frozenset(its), []).append(guess)
    return mixes.Survey(
        count,
        _likeliest(subsets.values()),
        tuple(devices),
        _common(sizes),
        tuple(sized),
    )


def _likeliest(
    subsets: Iterable[Sequence[mixes.Need]],
) -> tuple[tuple[mixes.Need, ...], ...]:
    """Classes and zones are there to be asked for, so their hosts lead."""

    def rank(needs: Sequence[mixes.Need]) -> tuple[bool, bool, float]:
        has_class = any(need.amounts for need in needs)
        return not has_class, not any(n.zone for n in needs), needs[0].hosts

    return tuple(
        tuple(sorted(needs, key=lambda need: -need.priority))
        for needs in sorted(subsets, key=rank)[: mixes.MAX_NEEDS]
    )


def _seldom_asked_for(hosts: Collection[_Features]) -> set[str]:
    """Mostly the traits and metadata that seem to name racks and the like."""
    keys = {p: p.partition('=')[0] for host in hosts for p in host.metadata}
    values = collections.Counter(keys.values())
    # Many models of CPU are not places.
    del values[capabilities.CPU_MODEL]
    traits = {trait for host in hosts for trait in host.traits}
    words = {t: found[0] for t in traits if (found := _FIRST_WORD.match(t))}
    alike = collections.Counter(words.values())
    return {
        *(pair for pair, key in keys.items() if values[key] > MOST_VALUES),
        # Nova prefers the newest, which a guess would keep servers off.
        *(pair for pair, key in keys.items() if key == capabilities.VERSION),
        *(t for t, word in words.items() if alike[word] > MOST_ALIKE),
        # Flavors do not ask where in a host a device is.
        *filter(places.is_place_trait, traits),
    }


def with_host(known: mixes.Survey, host: model.Host) -> mixes.Survey:
    """A host that came after the survey may lack what all the others have."""
    if known.common.admits(host.zone, host.traits, host.metadata):
        return known
    zone = host.zone or mixes.DEFAULT_ZONE
    own = mixes.Need((), (*host.traits,), zone, metadata=(*host.metadata,))
    lacking = known.common.beyond(own)
    return dataclasses.replace(known, common=known.common.beyond(lacking))


def _is_over(mix: mixes.Mix | None, share: float) -> bool:
    """Whether a need for such a share of the hosts would have shown by now."""
    return mix is not None and mix.requests * share >= GUESS_FOR


def unasked(request: model.Request) -> list[mixes.Need]:
    """For the hosts that stand out by something for which no need is known."""
    guesses = _standing_out(request)
    return [each for each in guesses if not _is_over(request.mix, each.hosts)]


def ever_unasked(request: model.Request) -> list[mixes.Need]:
    """Also those whose need would have shown by now.

    Its first request may still come, and must not find the hosts full. It
    would be a rare one, so they keep only their last places, however few they
    are.
    """
    return [
        each._replace(hosts=MOST_HOSTS)
        if _is_over(request.mix, each.hosts)
        else each
        for each in _standing_out(request)
    ]


def _standing_out(request: model.Request) -> list[mixes.Need]:
    asked = set[str]()
    for need in request.mix.needs if request.mix else ():
        asked.update(need.asks_for)
    return [
        needs[0]
        for needs in (request.survey.subsets if request.survey else ())
        if all(asked.isdisjoint(need.asks_for) for need in needs)
    ][:MAX_GUESSES]


def for_devices(request: model.Request, policy: Policy) -> list[mixes.Need]:
    """What a server with no device keeps off, until the demand is known."""
    # A few requests are no reason to outweigh an operator's own weigher.
    if not request.survey or policy.own_weigher_multiplier:
        return []
    mix, guesses = request.mix, request.survey.devices
    if not (mix and scarce.is_asked_for(mix, policy)):
        return [each for each in guesses if not _is_over(mix, each.hosts)]
    if mix.requests >= mixes.ENOUGH_REQUESTS:
        return []
    # Keeping off a device that nobody has asked for, such as an NVMe disk,
    # must not crowd the hosts of one that somebody has.
    return [each for each in guesses if mix.classes.issuperset(each.asks_for)]


def for_groups(hosts_left: int) -> list[mixes.Need]:
    """An anti-affinity group can come at any time, and need more hosts."""
    guess = mixes.Need((), is_guess=True, is_apart=True)
    return [guess] * (hosts_left < LARGEST_GROUP)


def expects_groups(request: model.Request, hosts: int) -> bool:
    """Whether they may come often, and each need nearly all these hosts."""
    return hosts in FEW_HOSTS and not _is_over(request.mix, MOST_HOSTS)


def sized(guess: mixes.Need, taken: Mapping[str, int]) -> mixes.Need:
    """For a server like the one at hand, which takes these amounts."""
    amounts = {
        name: amount * (GUESSED_SIZE if name in model.HOST_CLASSES else 1)
        for name, amount in taken.items()
    }
    return guess._replace(amounts=(*amounts.items(), *guess.amounts))


def in_words(need: mixes.Need) -> str:
    names = [name for name in need.asks_for if name not in model.HOST_CLASSES]
    what = ' with '.join(names) or 'large servers'
    return f'{"perhaps " * need.is_guess}needed for {what}'


def _common(hosts: Collection[_Features]) -> mixes.Need:
    def of_all(each: Iterable[Iterable[str]]) -> tuple[str, ...]:
        counts = collections.Counter(itertools.chain.from_iterable(each))
        return tuple(sorted(k for k in counts if counts[k] == len(hosts)))

    return mixes.Need(
        (),
        of_all(host.traits for host in hosts),
        ''.join(of_all([host.zone] for host in hosts)),
        metadata=of_all(host.metadata for host in hosts),
    )


def _features(host: model.Host, policy: Policy) -> _Features:
    stock, totals = scarce.stock(host, policy).keys(), host.totals()
    extras = {
        pool.resource_class
        for pool in host.pci_pools
        if not scarce.pool_verdict(pool, policy).is_scarce
    }
    # No other server can take the room of a bare-metal node.
    if 'MEMORY_MB' in totals:
        extras |= totals.keys() - model.HOST_CLASSES - stock
    return _Features(
        host.zone or mixes.DEFAULT_ZONE,
        frozenset(host.traits) - MEASURED_TRAITS,
        host.metadata,
        frozenset(stock),
        frozenset(extras),
    )


def _needs(host: _Features) -> Iterator[mixes.Need]:
    """Each asks for one thing that it has."""
    yield mixes.Need((), zone=host.zone)
    classes = host.scarce_classes | host.extra_classes
    yield from (mixes.Need(((name, 1),)) for name in classes)
    yield from (mixes.Need((), (trait,)) for trait in host.traits)
    yield from (mixes.Need((), metadata=(p,)) for p in host.metadata)
