"""A flavor's net growth in a history, and how sure that is."""

from collections.abc import Iterable
import math
import statistics
from typing import NamedTuple

from rp_weigher.cloud.data import Server

DAY = 24 * 3600
MIN_DAYS, MIN_EVENTS = 14, 8
# The history is cut into so many periods. Student's t for them gives a range
# that holds the mean 19 times in 20.
PERIODS, _STUDENT = 8, 2.365


class Rate(NamedTuple):
    """In servers a day."""

    mean: float
    low: float
    high: float
    # How many boots and deletions it is from.
    events: int


def of(servers: Iterable[Server], start: float, end: float) -> Rate:
    """The times are in seconds since the epoch."""
    length = (end - start) / PERIODS
    net, events = [0] * PERIODS, 0
    for server in servers:
        for moment, change in (
            (server.created_at, 1),
            (server.deleted_at, -1),
        ):
            if moment is not None and start < moment <= end:
                net[min(int((moment - start) / length), PERIODS - 1)] += change
                events += 1
    rates = [each * DAY / length for each in net]
    mean = statistics.fmean(rates)
    margin = _STUDENT * statistics.stdev(rates) / math.sqrt(PERIODS)
    return Rate(mean, mean - margin, mean + margin, events)
