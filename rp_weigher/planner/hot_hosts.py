"""Takes off each hot host as much as it must lose, in the fewest moves."""

import collections
from collections.abc import Callable, Iterator
import dataclasses
import heapq
import time

import numpy as np

from rp_weigher.cloud.data import Server
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.planner.soft_constraints import SoftConstraints
from rp_weigher.sandbox.migration.destinations import DestinationPolicy
from rp_weigher.sandbox.migration.movables import MovableServer

# What a host under pressure loses, where its load does not say how much.
BLIND_SHARE = 0.2
# For so many seconds after a server has left, the traits may not show it.
SETTLING = 900

_CPU, _MEMORY = 'CUSTOM_PRESSURE_CPU', 'CUSTOM_PRESSURE_MEMORY'
_NOTHING = 1e-6


@dataclasses.dataclass
class Dose:
    """What must leave one host, as a share of some measure of it."""

    host: int
    why: str
    share: float
    # Those whose going would help, each with its own share.
    sizes: dict[MovableServer, float]

    @property
    def left(self) -> float:
        gone = (n for p, n in self.sizes.items() if p.host != self.host)
        return self.share - sum(gone)

    def in_order(self) -> list[MovableServer]:
        """The busiest first. Of guesses, the smallest that is enough."""
        left = self.left - _NOTHING

        def rank(movable: MovableServer) -> tuple[float, ...]:
            size = self.sizes[movable]
            counted = min(size, left) if movable.server.load is None else size
            return -counted, size, movable.memory_mb, movable.number

        return sorted((p for p in self.sizes if p.host == self.host), key=rank)


class HotHosts:
    def __init__(
        self, context: PlanContext, soft_rules: SoftConstraints
    ) -> None:
        self._context, self._cluster = context, context.cluster
        self._soft_rules = soft_rules
        self._loads = loads = self._cluster.loads
        self._just_left = collections.defaultdict[str, list[Server]](list)
        for server in context.bench.cloud.servers.values():
            if server.moved_from and (
                (server.moved_at or 0) > time.time() - SETTLING
            ):
                self._just_left[server.moved_from].append(server)
        margin = loads.cpus * context.goal.margin / 100
        is_above = loads.is_measured & (loads.excess() > margin)
        doses = [
            self._to_target(host) if is_above[host] else self._blind(host)
            for host in np.flatnonzero(is_above | loads.is_pressured).tolist()
        ]
        self._doses = [dose for dose in doses if dose.share > _NOTHING]
        self._policy = DestinationPolicy(
            is_above, as_scheduler=True, may_worsen=False
        )

    def remaining(self) -> list[Dose]:
        return [dose for dose in self._doses if dose.left > _NOTHING]

    def relieve(self) -> None:
        """Each move is for the host that has the most still to lose."""
        waiting = [(-d.left, d.host, d) for d in self.remaining()]
        heapq.heapify(waiting)
        checks, hopeless = self._context.checks, set[MovableServer]()
        while waiting and self._context.moves_left > 0:
            *_, dose = heapq.heappop(waiting)
            for movable in dose.in_order():
                if movable in hopeless or checks.why_fixed(movable):
                    continue
                if self._move(movable, dose.why):
                    if dose.left > _NOTHING:
                        heapq.heappush(waiting, (-dose.left, dose.host, dose))
                    break
                hopeless.add(movable)

    def held_back(self) -> Iterator[MovableServer]:
        """Those that may not move, though they would help and have a place."""
        context = self._context
        targets = context.mover.destinations.targets
        for dose in self.remaining():
            left = dose.left
            for movable in filter(context.checks.why_fixed, dose.in_order()):
                too_hot = self._loads.too_hot_for(movable.number)
                among = DestinationPolicy(self._policy.closed | too_hot)
                if left > _NOTHING and len(targets(movable, among, True)):
                    left -= dose.sizes[movable]
                    yield movable

    def _move(self, movable: MovableServer, why: str) -> bool:
        hosts = self._context.mover.destinations.targets(movable, self._policy)
        return self._soft_rules.move(movable, hosts.tolist(), why)

    def _to_target(self, host: int) -> Dose:
        loads, node = self._loads, self._context.bench.fleet.nodes[host]
        load, cpus = loads.shares()[host], loads.cpus[host]
        share = loads.excess()[host] / cpus
        if node.compute.host.load is None:
            gone = sum(s.shared_vcpus for s in self._just_left[node.uuid])
            vcpus = node.host(False).shared_cpus().vcpus
            share -= load * gone / max(vcpus + gone, 1)
        sizes = {
            movable: loads.use[movable.number] / cpus
            for movable in self._with_requests(host)
            if loads.use[movable.number]
        }
        why = f'leaves a host that is {load:.0%} busy'
        return Dose(host, why, share, sizes)

    def _blind(self, host: int) -> Dose:
        node = self._context.bench.fleet.nodes[host]
        kinds = self._loads.pressure[host]
        gone = self._just_left[node.uuid]
        servers = [p.server for p in self._cluster.on[host].values()] + gone
        size_of = _measure(kinds, servers)
        whole = sum(map(size_of, servers)) or 1
        sizes = {
            movable: size / whole
            for movable in self._with_requests(host)
            if (size := size_of(movable.server))
            and self._soft_rules.minds(movable, kinds)
        }
        share = BLIND_SHARE - sum(map(size_of, gone)) / whole
        why = 'leaves ' + ', '.join(f'avoided {t}' for t in sorted(kinds))
        return Dose(host, why, share * bool(sizes), sizes)

    def _with_requests(self, host: int) -> Iterator[MovableServer]:
        movables = self._cluster.on[host].values()
        return (movable for movable in movables if not movable.refusal)


def _measure(
    kinds: set[str], servers: list[Server]
) -> Callable[[Server], float]:
    """How much of that pressure a server may be the cause of."""
    running = [server for server in servers if server.is_running]
    by_use = kinds == {_CPU} and all(s.load is not None for s in running)

    def size_of(server: Server) -> float:
        if not server.is_running:
            return 0
        if _MEMORY in kinds:
            return server.flavor.ram_mb
        return server.flavor.vcpus * ((server.load or 0) if by_use else 1)

    return size_of
