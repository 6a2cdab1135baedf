"""Has Nova load the best hosts first, and others only if it needs them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
import functools
import heapq
import itertools
import random
import time
from typing import Any, NamedTuple

import nova.conf

from rp_weigher.nova_plugin import convert
from rp_weigher.nova_plugin.known_hosts import Known
from rp_weigher.nova_plugin.known_hosts import KnownHosts
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle import shortlist
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle

# Seconds. Each request also loads a few hosts not seen for this long.
REFRESH_AFTER = 300
REFRESH_SHARE = 4
# Nova reads every service of a cell for each batch, so they grow quickly.
GROWTH = 4


class ShortlistSizes(NamedTuple):
    first: int
    # It widens until this many pass the filters.
    wanted: int


def sizes(option: int, servers: int) -> ShortlistSizes:
    """Each server may use up a host, and the last still needs a choice."""
    conf = nova.conf.CONF
    choice = max(
        conf.scheduler.max_attempts, conf.filter_scheduler.host_subset_size
    )
    return ShortlistSizes(
        max(option, choice) + servers - 1, choice + servers - 1
    )


def suits(spec: Any) -> bool:
    """Not if the request names its host or its cell."""
    destination = convert.field(spec, 'requested_destination')
    return not (
        convert.field(spec, 'force_hosts')
        or convert.field(spec, 'force_nodes')
        or (
            destination
            and any(
                convert.field(destination, name)
                for name in ('host', 'node', 'cell')
            )
        )
    )


class Shortlist:
    """For one attempt."""

    def __init__(
        self,
        size: int,
        known: KnownHosts,
        start_cycle: Callable[[Mapping[str, Known]], SchedulingCycle],
    ) -> None:
        self._size = size
        self._known = known
        self._start_cycle = start_cycle
        self._waiting: list[str] = []
        self._wanted = 0
        self._group_hosts: set[str] = set()

    @property
    def has_more(self) -> bool:
        return bool(self._waiting)

    def first(
        self,
        offered: Mapping[str, Sequence[AllocationRequest]],
        summaries: Mapping[str, Any],
        spec: Any,
        servers: int,
    ) -> list[str]:
        """The UUIDs to load. A host that is new to us is always one."""
        group = convert.field(spec, 'instance_group')
        self._group_hosts = set(
            (group and convert.field(group, 'hosts')) or ()
        )
        known, always = {}, []
        for uuid, summary in summaries.items():
            if summary['root_provider_uuid'] == uuid and offered.get(uuid):
                host = self._known.get(uuid)
                if host is None or host.service in self._group_hosts:
                    always.append(uuid)
                else:
                    known[uuid] = host

        self._size, self._wanted = sizes(self._size, servers)
        if len(known) <= self._size:
            return [*always, *known]
        run = self._start_cycle(known)
        run.ledger.load(summaries)
        scores = shortlist.scores(
            run, {uuid: offered[uuid] for uuid in known}, {}
        )
        ranked, count = shortlist.arrange(
            run,
            scores,
            [uuid for uuid, host in known.items() if host.failed_builds],
            self._size,
            functools.partial(shortlist.fits, run),
            random.Random(random.random()),
        )
        due = time.monotonic() - REFRESH_AFTER
        old = heapq.nsmallest(
            self._size // REFRESH_SHARE + 1,
            (uuid for uuid in ranked[count:] if known[uuid].seen_at < due),
            key=lambda uuid: known[uuid].seen_at,
        )
        self._waiting = [uuid for uuid in ranked[count:] if uuid not in old]
        return [*always, *ranked[:count], *old]

    def more(self, passed: Iterable[Any]) -> list[str]:
        """The next to load; none if enough HostStates passed the filters.

        Nova would avoid one with failed builds, and may avoid a group's.
        """
        good = sum(
            not state.failed_builds and state.host not in self._group_hosts
            for state in passed
        )
        if good >= self._wanted:
            return []
        self._size *= GROWTH
        batch = self._waiting[: self._size]
        del self._waiting[: self._size]
        return batch

    def more_in(self, cell: str | None) -> list[str]:
        """The next to load for alternates, which must be in that cell."""
        inside = (
            uuid
            for uuid in self._waiting
            if (host := self._known.get(uuid)) and host.cell == cell
        )
        batch = list(itertools.islice(inside, self._size))
        self._waiting = [uuid for uuid in self._waiting if uuid not in batch]
        return batch

    def learn(self, state: Any) -> None:
        self._known.learn(state)
