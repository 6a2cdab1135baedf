"""One run: a workload on a cloud, under one configuration and one seed."""

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
import copy
import dataclasses
import functools
import heapq
import itertools
import math
import statistics
from typing import Any
import uuid

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox.demand import unlearned
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import seating
from rp_weigher.sandbox.nova import setup
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring.results import listeners
from rp_weigher.simulator import configurations
from rp_weigher.simulator import groups
from rp_weigher.simulator import load_replay
from rp_weigher.simulator import measures
from rp_weigher.simulator import rewind
from rp_weigher.simulator import stranding
from rp_weigher.simulator import workload
from rp_weigher.simulator.engine import bursts
from rp_weigher.simulator.engine import fast_engine
from rp_weigher.simulator.engine import real_engine
from rp_weigher.simulator.outcome import Outcome
from rp_weigher.simulator.outcome import Sample
from rp_weigher.simulator.prepared_requests import PreparedRequests
from rp_weigher.simulator.workload import Burst

TIMELINE_POINTS = 100
TIMED_REQUESTS = 3
# With more, Placement can take minutes to list the permutations.
MAX_TIMED_GROUPS = 3

Engine = fast_engine.FastEngine | real_engine.RealEngine


class _Faults(listeners.Listener):
    """A note on the first failure of each part."""

    def __init__(self) -> None:
        self.notes: dict[str, str] = {}

    def hosts_wanted(self) -> int:
        return 0

    def faulted(self, fault: listeners.Fault) -> None:
        note = f'rp-weigher skipped {fault.what}.'
        if fault.where is listeners.Where.HARD_SPEC:
            note = f'rp-weigher refused a request: {fault.what}.'
        elif fault.where is listeners.Where.PLUGIN:
            note = f'rp-weigher failed on a request: {fault.what}.'
        self.notes.setdefault(
            note.partition(':')[0] if fault.error else note, note
        )


class Replay:
    """Changes the scheduler's Cloud, so give that a copy."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        seed: int,
        real_placement: bool = False,
    ) -> None:
        self.scheduler = scheduler
        self._mode_notes = setup.leave_shadow_mode(scheduler)
        self._blind = blind_spots.BlindSpots(scheduler)
        self._has_pci_filter = (
            'PciPassthroughFilter'
            in local_scheduler.CONF.filter_scheduler.enabled_filters
        )
        self._faults = _Faults()
        if scheduler.weigher:
            scheduler.weigher.listeners.append(self._faults)
        self.fleet = Fleet(scheduler)
        kind = (
            real_engine.RealEngine
            if real_placement
            else fast_engine.FastEngine
        )
        self.engine: Engine = kind(scheduler, self.fleet, seed)
        self.totals = measures.Totals.of(self.fleet)
        self.outcome = Outcome()
        self.load: load_replay.LoadReplay | None = None
        self._prepared_requests = PreparedRequests(
            scheduler, self._blind, self._forget
        )
        self._notes: list[str] = []
        self._nodes = {node.root.name: node for node in self.fleet.nodes}
        self._nodes |= {n.compute.host.name: n for n in self.fleet.nodes}
        self.groups = groups.Groups(scheduler)
        self._tally = bursts.BurstTally()
        self._numbers = itertools.count(1)
        self._endings: list[tuple[float, int, Callable[[], None]]] = []
        # How many reasons each host has for each pressure trait.
        self._pressure = collections.Counter(
            (node.index, trait)
            for node in self.fleet.nodes
            for trait in node.root.traits
        )

    def prepared(self, flavor: str) -> PreparedRequest:
        return self._prepared_requests.of_flavor(flavor)

    def filterings(self, flavor: str) -> list[Filtering]:
        return [
            Filtering(self.scheduler, self.fleet, prepared)
            for prepared in self._prepared_requests.as_asked(flavor)
        ]

    def notes(self) -> set[str]:
        faults = self._faults.notes.values()
        return {*self._mode_notes, *faults, *self._notes}

    def gaps(self) -> Iterable[gaps.Gap]:
        return self._prepared_requests.gaps

    def rewind(self, history: workload.History) -> list[workload.Boot]:
        """Goes back to the history's start. Returns its requests."""
        back = rewind.Rewind(history, self.fleet, self._prepared_requests)
        for seated in back.take_off_later_servers():
            self.totals.add(seated, -1)
        if isinstance(self.engine, real_engine.RealEngine):
            self.scheduler.placement.load(self.scheduler.cloud)
        for server, placed in back.put_back_deleted_servers():
            if isinstance(self.engine, real_engine.RealEngine):
                self.engine.adopt(placed)
            self.totals.add(placed, 1)
            stay = workload.Boot(0, '', lifetime=server.deleted_at)
            self._at_end(stay, functools.partial(self._delete, stay, placed))
        self._notes += back.notes()
        return back.boots

    def replay_load(self, series: workload.LoadSeries, seed: int) -> None:
        self.load = load_replay.LoadReplay(
            series, self.fleet, seed, self.engine.set_trait
        )
        self.outcome.overloaded = self.load.overloaded

    def measure_load(self) -> None:
        assert self.load
        self.load.measure()

    def finish(self, time: float = math.inf) -> None:
        """Ends what is due by then."""
        while self._endings and self._endings[0][0] <= time:
            heapq.heappop(self._endings)[2]()

    def play(
        self, events: Sequence[workload.Event], burst: Burst | None = None
    ) -> Iterator[tuple[workload.Boot, bool]]:
        """Yields each request, and whether it was placed.

        A burst arrives at the time of its last request.
        """
        waiting: list[workload.Boot] = []
        for event in events:
            for due in self.load.times_until(event.time) if self.load else ():
                self.finish(due)
                self.measure_load()
            self.finish(event.time)
            if not isinstance(event, workload.Boot):
                self._press(event, 1)
                self._at_end(event, functools.partial(self._press, event, -1))
            elif burst is None:
                yield event, self._count(event, self._boot(event))
            else:
                waiting.append(event)
                if len(waiting) == burst.size:
                    yield from self._boot_together(waiting, burst.workers)
                    waiting = []
        if burst and waiting:
            yield from self._boot_together(waiting, burst.workers)

    def sample(self) -> None:
        outcome = self.outcome
        refused = outcome.refused.total()
        outcome.timeline.append(
            Sample(
                outcome.placed.total() + refused,
                refused,
                self.totals.shares(self.totals.used),
            )
        )

    def time_real_scheduler(self) -> list[float]:
        """Times a few requests on the cloud as it is now, and keeps none."""
        asked = (self.outcome.placed + self.outcome.refused).most_common()
        prepared_requests = [self.prepared(flavor) for flavor, _ in asked]
        narrow = [
            d
            for d in prepared_requests
            if len(d.request.groups) <= MAX_TIMED_GROUPS
        ]
        if not narrow:
            return []
        self.scheduler.placement.load(self.scheduler.cloud)
        engine = real_engine.RealEngine(self.scheduler, self.fleet, 0)
        with unlearned(self.scheduler):
            for _ in range(TIMED_REQUESTS):
                engine.select(narrow[0], [str(uuid.uuid4())])
        return engine.seconds

    def _boot(self, event: workload.Boot) -> list[Placed]:
        prepared, uuids, fields = self._request(event)
        return self.engine.boot(prepared, uuids, **fields)

    def _forget(self, prepared: PreparedRequest) -> None:
        if isinstance(self.engine, fast_engine.FastEngine):
            self.engine.forget(prepared)

    def _request(
        self, event: workload.Boot
    ) -> tuple[PreparedRequest, list[str], dict[str, Any]]:
        if server := event.server:
            return self._prepared_requests.of_server(server), [server.uuid], {}
        if event.sriov_ports and not self._has_pci_filter:
            raise exceptions.Error(
                'sriov_ports needs PciPassthroughFilter: give a --config-file '
                'that has it in [filter_scheduler] enabled_filters'
            )
        numbers = itertools.islice(self._numbers, event.servers)
        uuids = [str(uuid.UUID(int=number)) for number in numbers]
        return (
            self._prepared_requests.of_boot(
                event.flavor, event.zone, event.sriov_ports
            ),
            uuids,
            self.groups.fields(event, uuids),
        )

    def _boot_together(
        self, events: Sequence[workload.Boot], workers: int
    ) -> Iterator[tuple[workload.Boot, bool]]:
        if not isinstance(self.engine, real_engine.RealEngine):
            raise TypeError('a burst needs the real Placement')
        wanted = [self._request(event) for event in events]
        built = self.engine.boot_together(wanted, workers, self._tally)
        self.outcome.bursts = dataclasses.asdict(self._tally)
        for event, servers in zip(events, built, strict=True):
            yield event, self._count(event, servers)

    def _count(self, event: workload.Boot, servers: Sequence[Placed]) -> bool:
        outcome = self.outcome
        self.groups.join(event, servers)
        if self.load:
            self.load.add(event.servers, servers)
        for placed in servers:
            self.totals.add(placed, 1)
            measures.count_server(outcome, placed)
            self._at_end(event, functools.partial(self._delete, event, placed))
        if not servers and not outcome.refused:
            outcome.before_first_refusal = outcome.placed.total()
            outcome.first_refused = event.flavor
        (outcome.placed if servers else outcome.refused)[event.flavor] += 1
        return bool(servers)

    def _delete(self, event: workload.Boot, placed: Placed) -> None:
        self.groups.leave(event, placed.server.uuid)
        if self.load:
            self.load.running.pop(placed.server.uuid, None)
        self.engine.delete(placed)
        self.totals.add(placed, -1)

    def _press(self, event: workload.Pressure, change: int) -> None:
        node = self._nodes[event.host]
        self._pressure[node.index, event.trait] += change
        is_on = self._pressure[node.index, event.trait] > 0
        self.engine.set_trait(node, event.trait, is_on)

    def _at_end(self, event: workload.Event, end: Callable[[], None]) -> None:
        if event.lifetime is not None:
            when = event.time + event.lifetime
            heapq.heappush(self._endings, (when, next(self._numbers), end))


def run(
    cloud: Cloud,
    load: workload.Workload,
    configuration: configurations.Configuration,
    seed: int,
    real_placement: bool = False,
    on_request: Callable[[], object] = lambda: None,
    burst: Burst | None = None,
    series: workload.LoadSeries | None = None,
) -> Outcome:
    events: Sequence[workload.Event]
    events = load.events(seed, [host.name for host in cloud.hosts])
    cloud = seating.own_copy(cloud)
    cloud.hosts = list(map(copy.copy, cloud.hosts))
    if isinstance(load, workload.History):
        rewind.add_deleted(cloud)
        load_replay.forget_measurements(cloud)
    with configuration.open(cloud) as scheduler:
        replay = Replay(scheduler, seed, real_placement)
        engine, outcome = replay.engine, replay.outcome
        if isinstance(load, workload.History):
            events = boots = replay.rewind(load)
            load = dataclasses.replace(load, listed=boots)
        else:
            for flavor in load.flavors:
                replay.prepared(flavor)  # refuses a bad one before any work
        if series:
            replay.replay_load(series, seed)
        requests = load.requests
        step = max(requests // TIMELINE_POINTS, 1)
        is_real = isinstance(engine, real_engine.RealEngine)
        seconds = getattr(engine, 'seconds', [])
        replay.sample()
        for number, _ in enumerate(replay.play(events, burst), 1):
            if number % step == 0 and number < requests:
                replay.sample()
            if number == (requests + 1) // 2 and not is_real:
                seconds = replay.time_real_scheduler()
            on_request()
        if isinstance(load, workload.History):
            replay.finish()  # some left after the last one came
        replay.sample()
        if seconds:
            outcome.scheduling_ms = 1000 * statistics.median(seconds)
        flavors = {name: replay.filterings(name) for name in load.flavors}
        stranding.measure(outcome, replay.fleet, replay.totals, flavors)
        outcome.crowded_hosts = sum(
            map(measures.is_crowded, replay.fleet.nodes)
        )
        outcome.domains = replay.groups.measures()
        found = gaps.on_choice([*configuration.gaps(), *replay.gaps()])
        outcome.unknown = gaps.names(found)
        outcome.notes = replay.notes().union(gaps.notes(found))
    return outcome
