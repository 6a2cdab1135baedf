"""The one state of a simulated cloud: which server holds what, and where.

All else is a view of it, which ``Fleet.versions`` keeps up to date.
"""

from collections.abc import Collection, Iterable
import functools
import math
from typing import NamedTuple

from rp_weigher.cloud.data import Cloud, Server
from rp_weigher.nova_plugin.hosts.host_states import HostStates
from rp_weigher.sandbox import demand
from rp_weigher.sandbox import internals
from rp_weigher.sandbox.compute import computes
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.node import Pool
from rp_weigher.sandbox.node import Registry
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.placement import memory_placement
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring import allocation_requests
from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates.ledger import Ledger
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.scheduling_cycle import NO_ROOM_FOR_ALL
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.defragment import need_guesses
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.domains import topology_constraints
from rp_weigher.scoring.policy import PRESSURE_SPELLINGS, Policy
from rp_weigher.scoring.results import listeners


class Placed(NamedTuple):
    node: Node
    prepared: PreparedRequest
    claim: AllocationRequest
    # On the host as it was before the claim.
    candidate: model.Candidate
    server: computes.RunningServer


class Seated(NamedTuple):
    """Where a server is, and what it holds there."""

    node: Node
    claim: AllocationRequest
    server: computes.RunningServer


class _Ledger(Ledger):
    """Counts a claim in the cloud's own inventories, and keeps no copy."""

    def __init__(
        self,
        states: HostStates,
        cloud: Cloud,
        nodes: Iterable[Node],
        pools: dict[str, Pool],
    ) -> None:
        super().__init__(states)
        self._providers, self._pools = cloud.providers, pools
        self._owners = {p.uuid: node for node in nodes for p in node.tree}

    def reach(self, host: str, providers: Iterable[str]) -> None:
        """A node knows its pools."""

    def summaries(self, host: str) -> Summaries:
        return self._owners[host].summaries()

    def host(self, uuid: str, with_numa: bool) -> model.Host:
        return self._owners[uuid].host(with_numa)

    def fits(self, claim: AllocationRequest) -> bool:
        return all(
            memory_placement.can_hold(self._providers[uuid], name, amount)
            for uuid, allocation in claim['allocations'].items()
            for name, amount in allocation['resources'].items()
        )

    def _count(self, claim: AllocationRequest, sign: int) -> set[str]:
        changed = set()
        for uuid, allocation in claim['allocations'].items():
            inventories = self._providers[uuid].inventories
            for name, amount in allocation['resources'].items():
                inventories[name].used += sign * amount
            if owner := self._owners.get(uuid):
                owner.touch([uuid])
                changed.add(owner.uuid)
            if pool := self._pools.get(uuid):
                changed.update(node.uuid for node in pool.touch())
        return changed


class Fleet:
    """Changes the scheduler's Cloud, so give that a copy."""

    def __init__(self, scheduler: local_scheduler.LocalScheduler) -> None:
        self.cloud = cloud = scheduler.cloud
        self.aggregates = {each.uuid: each for each in cloud.aggregates}
        self.child_classes = {
            name
            for provider in cloud.providers.values()
            if provider.parent
            for name in provider.inventories
        }
        self._weigher = weigher = scheduler.weigher
        # So that the requests of one count do not sway the next.
        self.unlearned = functools.partial(demand.unlearned, scheduler)
        hosts = scheduler.manager.host_manager
        reach = memory_placement.within_reach(cloud)
        self._states = HostStates(
            weigher.policies.beside(hosts) if weigher else Policy(),
            self._notifier(),
            lambda root: {p.uuid: p.name for p in reach[root][0]},
        )
        # Gives a host's Policy, by its UUID.
        self.policy = self._states.policy
        for state in internals.host_states(hosts, scheduler.context()):
            self._states[state.uuid] = state
        self._registry = registry = Registry(self._states, len(cloud.hosts))
        # By host. It grows whenever the host changes; a pool has none.
        self.versions = registry.versions
        self.pools = {
            uuid: Pool(cloud.providers[uuid], cloud.root_of(uuid))
            for uuid in sorted(
                {p.uuid for _, shared in reach.values() for p in shared}
            )
        }
        self.nodes: list[Node] = []
        for index, host in enumerate(cloud.hosts):
            (root, *others), shared = reach[host.uuid]
            # Our rules settle a tie by UUID, so the first sibling must stay.
            tree = [root, *sorted(others, key=lambda p: p.uuid)]
            pools = [self.pools[each.uuid] for each in shared]
            compute = scheduler.computes[host.uuid]
            self.nodes.append(Node(index, registry, compute, tree, pools))
            for pool in pools:
                pool.nodes.append(self.nodes[-1])
        self.by_uuid = {node.uuid: node for node in self.nodes}
        self.ledger = _Ledger(self._states, cloud, self.nodes, self.pools)
        # From the first mark on: each server, and whether it came or went.
        self._journal: list[tuple[Placed | Seated, bool]] | None = None
        # A scheduler finds this out from its first requests.
        self._has_devices = any(
            scarce.stock(node.host(False), self.policy(node.uuid))
            for node in self.nodes
        )
        self.has_had_pressure = any(
            provider.traits & PRESSURE_SPELLINGS
            for provider in cloud.providers.values()
        )
        self._cpu_ratio = model.highest_cpu_ratio(
            node.host(False) for node in self.nodes
        )
        seen = ((n.host(False), self.policy(n.uuid)) for n in self.nodes)
        self._survey = need_guesses.survey(seen, math.inf)
        self._look_at_load()
        self.tell_learner()

    def retry(
        self, cycle: SchedulingCycle, retry: Retry
    ) -> SchedulingCycle | None:
        """For the next attempt; None if that is just as stock Nova's."""
        notifier, rules, state = (
            self._notifier(),
            cycle.rules,
            retry.retry_state,
        )
        if retry.as_stock:
            notifier.faulted(listeners.Where.MULTI_CREATE, NO_ROOM_FOR_ALL)
            if not cycle.has_constraints:
                return None
            rules, state = {}, topology_constraints.NO_PLAN
        return SchedulingCycle(
            cycle.request, rules, self.ledger, notifier, state
        )

    def start_cycle(
        self, prepared: PreparedRequest, servers: int
    ) -> SchedulingCycle | None:
        """As the weigher would for a request; None for stock Nova."""
        if self._weigher is None:
            return None
        self.tell_learner()
        request = self._weigher.learner.prepare(prepared.request, servers)
        return SchedulingCycle(
            request, prepared.rules, self.ledger, self._notifier()
        )

    def start(
        self,
        node: Node,
        prepared: PreparedRequest,
        claim: AllocationRequest,
        uuid: str,
        cycle: SchedulingCycle | None = None,
        as_scheduler: bool = False,
        is_move: bool = False,
    ) -> Placed | None:
        """Places a new server. None if the compute node cannot fit it."""
        spec, guest = prepared.spec, prepared.request.guest
        host = node.host(guest is not None)
        limits = node.compute.limits() if guest and guest.has_limits else {}
        for group in spec.requested_resources or ():
            group.provider_uuids = claim['mappings'][group.requester_id]
        server = node.compute.start(
            spec, uuid, limits, as_scheduler, is_move, prepared.known_fits
        )
        for group in spec.requested_resources or ():
            group.provider_uuids = []
        if server is None:
            return None
        if cycle:
            cycle.claim(node.uuid, claim)
        else:
            self.ledger.claim(claim)
        candidate = allocation_requests.candidate(host, claim)
        placed = Placed(node, prepared, claim, candidate, server)
        self._record(placed, True)
        return placed

    def place(self, seat: Placed | Seated) -> None:
        """With exactly what it held before, which must still be free."""
        seat.node.compute.resume(seat.server)
        self.ledger.claim(seat.claim)
        self._record(seat, True)

    def remove(
        self, seat: Placed | Seated, cycle: SchedulingCycle | None = None
    ) -> None:
        seat.node.compute.stop(seat.server)
        (cycle or self.ledger).release(seat.claim)
        self._record(seat, False)

    def mark(self) -> int:
        """The present, for ``rollback``."""
        if self._journal is None:
            self._journal = []
        return len(self._journal)

    def rollback(self, mark: int) -> None:
        """Takes back each server that has come or gone since the mark."""
        journal, self._journal = self._journal or [], None
        while len(journal) > mark:
            seat, has_come = journal.pop()
            (self.remove if has_come else self.place)(seat)
        self._journal = journal

    def learn_from(
        self, request: model.Request, placed: Placed, ranked: Collection[int]
    ) -> None:
        """As the weigher does, with the first of a request's servers."""
        if self._weigher:
            policy = self.policy(placed.node.uuid)
            self._weigher.learner.learn_placement(
                request, placed.candidate, policy, len(ranked)
            )

    def seated(self, server: Server) -> Seated:
        """One of the cloud's own servers, as the cloud has it."""
        node = self.by_uuid[server.host or '']
        allocations = {}
        # A snapshot is not of one instant, so an inventory may have gone.
        for uuid, amounts in (server.allocations or {}).items():
            if provider := self.cloud.providers.get(uuid):
                known = provider.inventories
                held = {n: amounts[n] for n in amounts if n in known}
                allocations[uuid] = {'resources': held}
        claim = {'allocations': allocations, 'mappings': {}}
        return Seated(node, claim, node.compute.holding(server))

    def set_trait(self, node: Node, trait: str, is_on: bool) -> None:
        (node.root.traits.add if is_on else node.root.traits.discard)(trait)
        self.has_had_pressure |= trait in PRESSURE_SPELLINGS
        node.touch([node.uuid])

    def remeasure(self) -> None:
        """The load traits now count every server that there is."""
        self._look_at_load()
        for node in self.nodes:
            node.touch()

    def tell_learner(self) -> None:
        """What a running scheduler would have seen of the hosts."""
        if self._weigher:
            learner = self._weigher.learner
            learner.has_seen_devices = self._has_devices
            learner.highest_cpu_ratio = self._cpu_ratio
            learner.survey = self._survey
            learner.load = self._registry.load
            learner.update_needs()

    def _look_at_load(self) -> None:
        hosts = (node.host(False).shared_cpus() for node in self.nodes)
        self._registry.load = cpu_load.CloudLoad.of(hosts, math.inf)
        if self._weigher:
            self._weigher.learner.load = self._registry.load

    def _record(self, seat: Placed | Seated, has_come: bool) -> None:
        seat.node.touch()
        if self._journal is not None:
            self._journal.append((seat, has_come))

    def _notifier(self) -> listeners.Notifier:
        weigher = self._weigher
        return listeners.Notifier(None, weigher.listeners if weigher else ())
