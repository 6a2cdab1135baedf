"""Net growth in a history, how far it may stray, and whether it has held."""

import collections
from collections.abc import Sequence
import math
import statistics
from typing import NamedTuple

from rp_weigher.cloud.data import Cloud, Server

DAY = 24 * 3600
MIN_DAYS, MIN_EVENTS = 14, 8
# The history is cut into so many periods.
PERIODS = 16
# It is tested backwards from the end of each of these.
_TESTED_FROM = 8, 14
# Student's t for 19 times in 20, from eight periods.
_STUDENT = 2.365
# The range also holds the trend, less or plus so many standard errors. More
# are added, since a date that is too late does the harm.
_BELOW_TREND, _ABOVE_TREND = 1.0, _STUDENT


class Range(NamedTuple):
    low: float
    high: float


def start_of(cloud: Cloud) -> float | None:
    """From when the history has every deletion. None if it has none.

    Once deleted servers are purged, the survivors alone look like growth.
    """
    cells = {host.uuid: host.cell for host in cloud.hosts}
    by_cell = collections.defaultdict[str | None, list[float]](list)
    for server in cloud.deleted:
        if server.host and server.deleted_at is not None:
            by_cell[cells[server.host]].append(server.deleted_at)
    # Each cell is purged by itself. A few deletions say little of when.
    busy = [each for each in by_cell.values() if len(each) >= MIN_EVENTS]
    if busy:
        return max(map(min, busy))
    return min(map(min, by_cell.values()), default=None)


class Series:
    """What came, less what left, in each period. Rates are for a day."""

    def __init__(self, start: float, end: float) -> None:
        """The times are in seconds since the epoch."""
        self._start, self._end = start, end
        self._days = (end - start) / DAY / PERIODS
        self._net = [0] * PERIODS
        # How many boots and deletions it has.
        self.events = 0
        self._largest = 0

    def add(self, server: Server, amount: int = 1) -> None:
        for moment, sign in ((server.created_at, 1), (server.deleted_at, -1)):
            if moment is not None and self._start < moment <= self._end:
                period = int((moment - self._start) / DAY / self._days)
                self._net[min(period, PERIODS - 1)] += sign * amount
                self._largest = max(self._largest, amount)
                self.events += 1

    def include(self, other: 'Series') -> None:
        self._net = [a + b for a, b in zip(self._net, other._net, strict=True)]
        self._largest = max(self._largest, other._largest)

    @property
    def rate(self) -> float:
        return statistics.fmean(self._net) / self._days

    @property
    def may_be_flat(self) -> bool:
        return _steady(self._net, math.inf).low <= 0

    def range(self, days: float) -> Range:
        """Of the mean rate over the next so many days."""
        ahead = max(days / self._days, 1)
        ends = *_steady(self._net, ahead), *_with_trend(self._net, ahead)
        return Range(min(ends) / self._days, max(ends) / self._days)

    def change(self) -> tuple[float, float] | None:
        """The rates before and after a day from which it was foretold wrongly.

        None if it has held from each of those days.
        """
        for first in _TESTED_FROM:
            before, after = self._net[:first], self._net[first:]
            low, high = _steady(before, len(after))
            # Servers are whole, so even steady growth can be out by one.
            slack = self._largest / len(after)
            if not low - slack <= statistics.fmean(after) <= high + slack:
                was, now = map(statistics.fmean, (before, after))
                return was / self._days, now / self._days
        return None


def _steady(net: Sequence[int], ahead: float) -> Range:
    """The prediction interval for the mean of the next so many periods."""
    error = statistics.stdev(net) * math.sqrt(1 / len(net) + 1 / ahead)
    mean = statistics.fmean(net)
    return Range(mean - _STUDENT * error, mean + _STUDENT * error)


def _with_trend(net: Sequence[int], ahead: float) -> Range:
    """Likewise, by the line that fits best."""
    count = len(net)
    places = [period - (count - 1) / 2 for period in range(count)]
    slope, mean = statistics.linear_regression(places, net)
    misses = [n - mean - slope * x for x, n in zip(places, net, strict=True)]
    middle = (count + ahead) / 2
    error = math.sqrt(
        sum(miss**2 for miss in misses)
        / (count - 2)
        * (1 / count + 1 / ahead + middle**2 / sum(x**2 for x in places))
    )
    likely = mean + slope * middle
    return Range(likely - _BELOW_TREND * error, likely + _ABOVE_TREND * error)
