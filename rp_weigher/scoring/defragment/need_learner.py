"""Learns which kinds of request have few hosts to choose from."""

import collections
from collections.abc import Hashable
import copy
import math

from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model

# As shares of the most hosts that any request can choose from. Above the
# first, no room is kept for a request. Below the second, all count alike.
MOST_HOSTS, FEWEST_HOSTS = 0.75, 1 / 16
# For a profile's shape with a trait or an SR-IOV port, until one is placed.
GUESSED_HOSTS = 0.25
# A kind that has not come again is forgotten after so many other requests.
FORGET_AFTER = 8192
MAX_REMEMBERED = 1024
# In requests: how long a need that has grown tighter may wait to show.
LONGEST_PAUSE = 256
# An anti-affinity group whose last member had no more hosts than this to
# choose from is a few full hosts away from a refusal.
FEW_FOR_A_GROUP = 3
# The share of its need. With devices it is larger, since plain servers are
# kept off its hosts anyway, and would otherwise crowd the rest.
GROUP_SHARE, DEVICE_GROUP_SHARE = 0.125, 0.5


class NeedLearner:
    """Here each need has a share of 1, but for those in ``needs``."""

    def __init__(self, profile: mixes.Mix | None = None) -> None:
        self._from_profile = _of_profile(profile) if profile else {}
        # How many hosts each could choose from, and when it last came.
        self._seen: dict[mixes.Need, tuple[float, int]] = {}
        self._requests = 0
        self.review()

    def learn(self, need: mixes.Need, hosts: int) -> None:
        """Each change of ``needs`` empties the scores' caches. So only a new
        sort of need shows at once, and one that has eased waits for a review.
        """
        self._requests += 1
        before, _ = self._seen.get(need, (hosts, 0))
        # One request may have been narrowed by what we cannot see.
        count = max(hosts, math.sqrt(hosts * before))
        self._seen[need] = count, self._requests
        share = rounded(count / max(count, self._most_hosts))
        self._is_due |= count > self._most_hosts
        self._is_due |= share < self._shares.get(need, 1)
        pause = min(self._requests // 16, LONGEST_PAUSE)
        if self._is_due and (
            self._requests > self._reviewed_at + pause
            or (share < 1 and _sort(need) not in self._sorts)
        ):
            self.review()

    def learn_of_group(self, need: mixes.Need, hosts: int) -> None:
        """One host with plenty of room is of no use to such a request."""
        need = need._replace(is_apart=True)
        was_short = self._seen.pop(need, None) is not None
        if is_short := hosts <= FEW_FOR_A_GROUP:
            self._seen[need] = hosts, self._requests
        self._is_due |= is_short != was_short

    def review(self) -> None:
        self._is_due, self._reviewed_at = False, self._requests
        oldest = self._requests - FORGET_AFTER
        latest = sorted(self._seen.items(), key=lambda item: -item[1][1])
        self._seen = {
            need: seen
            for need, seen in latest[:MAX_REMEMBERED]
            if seen[1] > oldest
        }
        self._most_hosts = max((n for n, _ in self._seen.values()), default=0)
        self._shares = {
            need: _group_share(need)
            if need.is_apart
            else rounded(count / self._most_hosts)
            for need, (count, _) in self._seen.items()
        }
        if oldest < 0:
            for need, share in self._from_profile.items():
                # The first few requests may all have been narrow ones.
                if (
                    need not in self._shares
                    or self._requests < mixes.ENOUGH_REQUESTS
                ):
                    self._shares[need] = share
        self._sorts = {_sort(n) for n, s in self._shares.items() if s < 1}
        self.needs = _tightest(self._shares)

    def copy(self) -> 'NeedLearner':
        other = copy.copy(self)
        other._seen = self._seen.copy()
        return other


def need_of(shape: mixes.Shape) -> mixes.Need:
    amounts = tuple(shape.totals().items())
    return mixes.Need(amounts, shape.required, forbidden=shape.forbidden)


def _of_profile(profile: mixes.Mix) -> dict[mixes.Need, float]:
    if profile.needs:
        return {
            need._replace(hosts=1.0, priority=0.0): need.hosts
            for need in profile.needs
        }
    return {
        need_of(shape): GUESSED_HOSTS
        for shape, _ in profile.weights
        if shape.required or device_kinds.SRIOV_VF in shape.totals()
    }


def rounded(share: float) -> float:
    """To a power of two, so that noise makes no new mix."""
    if share > MOST_HOSTS:
        return 1.0
    return max(2.0 ** min(round(math.log2(share)), -1), FEWEST_HOSTS)


def _group_share(need: mixes.Need) -> float:
    is_plain = model.HOST_CLASSES.issuperset(dict(need.amounts))
    return GROUP_SHARE if is_plain else DEVICE_GROUP_SHARE


def _sort(need: mixes.Need) -> Hashable:
    """All but its size."""
    classes = (name for name, _ in need.amounts if name != 'DISK_GB')
    return tuple(need.marks), *classes


def _tightest(shares: dict[mixes.Need, float]) -> tuple[mixes.Need, ...]:
    """Many sizes of one sort of request do not push out another sort."""
    sizes = collections.Counter[Hashable]()
    ranked = []
    for share, need in sorted((s, n) for n, s in shares.items() if s < 1):
        sizes[_sort(need)] += 1
        ranked.append((sizes[_sort(need)], share, need))
    kept = sorted(ranked)[: mixes.MAX_NEEDS]
    return tuple(need._replace(hosts=share) for _, share, need in kept)
