"""When each flavor's growth stops fitting, as all of them grow at once."""

import collections
from collections.abc import Callable, Mapping
import datetime
import functools
import heapq

from rp_weigher import exceptions
from rp_weigher.capacity import growth
from rp_weigher.capacity.booting import Booting
from rp_weigher.capacity.flavor_count import FlavorCount
from rp_weigher.capacity.result import Forecast
from rp_weigher.cloud.data import Cloud, Flavor
from rp_weigher.sandbox.workbench import Workbench

# By flavor: after how many days one is refused, and for lack of what.
_Ends = dict[str, tuple[float, str]]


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
        self._problem = self._leave_out_what_is_purged(cloud)
        flavors = {
            server.flavor.name: server.flavor
            for _, server in self._servers
            if (server.created_at or 0) > self._start
        }
        self._counts = {
            name: count(cloud.flavors.get(name, flavor))
            for name, flavor in sorted(flavors.items())
        }

    @property
    def _days(self) -> float:
        return (self._end - self._start) / growth.DAY

    def _leave_out_what_is_purged(self, cloud: Cloud) -> str | None:
        """Says why what is left gives no forecast, if it does not."""
        was_enough = self._days >= growth.MIN_DAYS
        first = growth.start_of(cloud)
        if first is None and was_enough:
            return (
                'the history has no deleted server, and if they are purged '
                'the others only seem to grow'
            )
        self._start = max(self._start, first or 0)
        if self._days >= growth.MIN_DAYS:
            return None
        since = ' since its first deletion' * was_enough
        return (
            f'the history is too short, with {max(int(self._days), 0)} days'
            f'{since} of the {growth.MIN_DAYS} needed'
        )

    def forecasts(
        self, hosts: frozenset[int], lost: frozenset[int]
    ) -> Callable[[str], Forecast]:
        """For the growth on these hosts, by flavor's name."""
        if self._problem:
            return lambda _: Forecast(why=f'cannot tell: {self._problem}')
        new = functools.partial(growth.Series, self._start, self._end)
        series = collections.defaultdict[str, growth.Series](new)
        cpus = collections.defaultdict[int, growth.Series](new)
        homes = collections.defaultdict[str, set[int]](set)
        for host, server in self._servers:
            if host in hosts:
                series[server.flavor.name].add(server)
                cpus[host].add(server, server.flavor.vcpus)
                homes[server.flavor.name].add(host)
        growing = {n: each for n, each in series.items() if each.rate > 0}
        ends = functools.cache(lambda: self._all_ends(growing, hosts - lost))

        def forecast(name: str) -> Forecast:
            # Its date rests on the growth of all that shares its hosts.
            beside = new()
            for host in homes[name]:
                beside.include(cpus[host])
            made = Forecast(round(series[name].rate, 2))
            if name not in growing:
                made.why = 'it is not growing'
            elif why := self._doubt(name, series[name], beside):
                made.why = f'cannot tell: {why}'
            else:
                self._add_dates(made, name, ends())
            return made

        return forecast

    def _doubt(
        self, name: str, own: growth.Series, beside: growth.Series
    ) -> str | None:
        if isinstance(why := self._counts[name], str):
            return why
        if own.events < growth.MIN_EVENTS:
            return 'the history has too few of it'
        if own.may_be_flat:
            return 'its growth is too uneven'
        for series, whose, unit in (
            (own, 'its growth', 'servers'),
            (beside, 'the growth on its hosts', 'vCPUs'),
        ):
            if change := series.change():
                was, now = change
                way = 'speeding up' if now > was else 'slowing down'
                return (
                    f'{whose} is {way}, from {was:,.1f} to {now:,.1f} {unit} '
                    f'a day'
                )
        return None

    def _all_ends(
        self, growing: Mapping[str, growth.Series], hosts: frozenset[int]
    ) -> list[_Ends]:
        """At the mean, the high and the low rates.

        A history tests no forecast that looks further ahead than its length.
        """
        days = self._days
        rates = {name: each.rate for name, each in growing.items()}
        likely = self._ends(rates, hosts, days + 1)
        ranges = {
            name: each.range(likely[name][0] if name in likely else days)
            for name, each in growing.items()
        }
        high = {name: each.high for name, each in ranges.items()}
        low = {name: each.low for name, each in ranges.items() if likely}
        return [
            likely,
            self._ends(high, hosts, days + 1),
            self._ends(low, hosts, 3 * days),
        ]

    def _add_dates(self, made: Forecast, name: str, ends: list[_Ends]) -> None:
        mean, *others = (self._date(each.get(name)) for each in ends)
        dates = [mean, *others]
        if mean:
            made.runs_out, made.why = mean, ends[0][name][1]
            made.earliest = min(filter(None, dates))
            made.latest = max(filter(None, dates)) if all(dates) else None
        else:
            made.why = (
                f'{"probably not" if others[0] else "not"} within '
                f'{self._days:.0f} days, as far as its history reaches'
            )

    def _ends(
        self, rates: Mapping[str, float], hosts: frozenset[int], days: float
    ) -> _Ends:
        counts = {
            name: count
            for name, rate in rates.items()
            if rate > 0
            and isinstance(count := self._counts[name], FlavorCount)
        }
        due, ends = sorted((1 / rates[name], name) for name in counts), {}
        with Booting(self._bench, hosts) as booting:
            while due and due[0][0] <= days:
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
