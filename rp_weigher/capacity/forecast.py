"""When each flavor's growth stops fitting, as all of them grow at once."""

import collections
from collections.abc import Callable, Mapping
import datetime
import heapq

from rp_weigher import exceptions
from rp_weigher.capacity import growth
from rp_weigher.capacity.booting import Booting
from rp_weigher.capacity.flavor_count import FlavorCount
from rp_weigher.capacity.result import Forecast
from rp_weigher.cloud.data import Cloud, Flavor, Server
from rp_weigher.sandbox.workbench import Workbench

MAX_DAYS = 3650

# By flavor: after how many days one is refused, and for lack of what.
_Ends = dict[str, tuple[float, str]]


def notes(cloud: Cloud) -> list[str]:
    return [
        "Nova's API omits the deleted servers that it has archived, so growth "
        'may be overstated: --from-database has them.'
    ] * (not cloud.is_from_database)


class Growth:
    """Make it before any host is lost. Raises Error."""

    def __init__(
        self, bench: Workbench, count: Callable[[Flavor], FlavorCount | str]
    ) -> None:
        cloud, self._bench = bench.cloud, bench
        if not cloud.history:
            raise exceptions.Error(
                '--forecast needs a history: use a live cloud, or take the '
                'snapshot with --history'
            )
        # A server that is on no host was refused, and took nothing.
        self._servers = [
            (node.index, server)
            for server in (*cloud.servers.values(), *cloud.deleted)
            if (node := bench.fleet.by_uuid.get(server.host or ''))
            and server.created_at is not None
        ]
        start, self._end = cloud.history
        # The cloud may be younger than the history that was asked for.
        created = [server.created_at or 0 for _, server in self._servers]
        self._start = max(start, min(created, default=self._end))
        flavors = {
            server.flavor.name: server.flavor
            for _, server in self._servers
            if (server.created_at or 0) > self._start
        }
        self._counts = {
            name: count(cloud.flavors.get(name, flavor))
            for name, flavor in sorted(flavors.items())
        }

    def forecasts(
        self, hosts: frozenset[int], lost: frozenset[int]
    ) -> Callable[[str], Forecast]:
        """For the growth on these hosts, by flavor's name."""
        days = (self._end - self._start) / growth.DAY
        if days < growth.MIN_DAYS:
            why = (
                f'cannot tell: the history is too short, with '
                f'{max(int(days), 0)} days of the {growth.MIN_DAYS} needed'
            )
            return lambda _: Forecast(why=why)
        by_flavor = collections.defaultdict[str, list[Server]](list)
        for host, server in self._servers:
            if host in hosts:
                by_flavor[server.flavor.name].append(server)
        rates = {
            name: growth.of(servers, self._start, self._end)
            for name, servers in by_flavor.items()
        }
        growing = {name: rate for name, rate in rates.items() if rate.mean > 0}
        ends = [
            self._ends({n: r[bound] for n, r in growing.items()}, hosts - lost)
            for bound in range(3)
        ]
        return lambda name: self._forecast(name, rates.get(name), ends)

    def _forecast(
        self, name: str, rate: growth.Rate | None, ends: list[_Ends]
    ) -> Forecast:
        """``ends`` are at the mean, the low and the high rates."""
        made = Forecast(round(rate.mean, 2) if rate else 0.0)
        if not rate or rate.mean <= 0:
            made.why = 'it is not growing'
        elif isinstance(why := self._counts[name], str):
            made.why = f'cannot tell: {why}'
        elif rate.events < growth.MIN_EVENTS:
            made.why = 'cannot tell: the history has too few of it'
        elif rate.low <= 0:
            made.why = 'cannot tell: its growth is too uneven'
        else:
            mean, *others = (self._date(each.get(name)) for each in ends)
            dates = [mean, *others]
            made.runs_out = mean
            made.earliest = min(filter(None, dates), default=None)
            made.latest = max(filter(None, dates)) if all(dates) else None
            made.why = ends[0][name][1] if mean else 'not within ten years'
        return made

    def _ends(
        self, rates: Mapping[str, float], hosts: frozenset[int]
    ) -> _Ends:
        counts = {
            name: count
            for name, rate in rates.items()
            if rate > 0
            and isinstance(count := self._counts[name], FlavorCount)
        }
        due, ends = sorted((1 / rates[name], name) for name in counts), {}
        with Booting(self._bench, hosts) as booting:
            while due and due[0][0] <= MAX_DAYS:
                day, name = heapq.heappop(due)
                if booting.boot(counts[name]):
                    heapq.heappush(due, (day + 1 / rates[name], name))
                else:
                    ends[name] = day, booting.limits(counts[name])
        return ends

    def _date(self, end: tuple[float, str] | None) -> datetime.date | None:
        if end is None:
            return None
        moment = self._end + end[0] * growth.DAY
        return datetime.datetime.fromtimestamp(
            moment, datetime.timezone.utc
        ).date()
