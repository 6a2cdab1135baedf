"""The hosts of a simulated cloud, as servers come and go."""

import collections
from collections.abc import Hashable, Iterable, Iterator
import contextlib
import functools
import itertools
from typing import Any, NamedTuple

from nova import objects

from rp_weigher.cloud.data import Provider, Server
from rp_weigher.nova_plugin.hosts.host_states import HostStates
from rp_weigher.sandbox import demand
from rp_weigher.sandbox import internals
from rp_weigher.sandbox.compute import computes
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.placement import memory_placement
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring import allocation_requests
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates.ledger import Ledger
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.scheduling_cycle import NO_ROOM_FOR_ALL
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.domains import topology_constraints
from rp_weigher.scoring.policy import Policy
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


class Fleet:
    """Changes the scheduler's Cloud, so give that a copy."""

    def __init__(self, scheduler: local_scheduler.LocalScheduler) -> None:
        self.cloud = cloud = scheduler.cloud
        self.nodes: list[Node] = []
        # The indexes of the nodes that changed; whoever reads it clears it.
        self.changed: set[int] = set()
        self.child_classes = {
            name
            for provider in cloud.providers.values()
            if provider.parent
            for name in provider.inventories
        }
        # Within ``at_once``: the providers that have changed.
        self._unnoted: set[str] | None = None
        self._kinds: dict[Hashable, int] = {}
        self._own_kinds: dict[str, int] = {}
        self._users: dict[str, list[Node]] = collections.defaultdict(list)

        self._weigher = weigher = scheduler.weigher
        # So that the requests of one count do not sway the next.
        self.unlearned = functools.partial(demand.unlearned, scheduler)
        weighers = scheduler.manager.host_manager.weighers
        self._states = HostStates(
            weigher.policies.beside(weighers) if weigher else Policy(),
            self._notifier(),
            lambda root: {p.uuid: p.name for p in reach[root][0]},
        )
        for state in scheduler.manager.host_manager.get_host_states_by_uuids(
            scheduler.context(), None, None
        ):
            self._states[state.uuid] = state
        self.ledger = Ledger(self._states)
        self._summarize(cloud.providers.values())
        reach = memory_placement.within_reach(cloud)
        for index, host in enumerate(cloud.hosts):
            (root, *others), shared = reach[host.uuid]
            # Our rules settle a tie by UUID, so the first sibling must stay.
            tree = [root, *sorted(others, key=lambda p: p.uuid)]
            compute = scheduler.computes[host.uuid]
            node = Node(index, compute, self._states[host.uuid], tree, shared)
            self.ledger.reach(host.uuid, [each.uuid for each in shared])
            self.nodes.append(node)
            for provider in node.providers:
                self._users[provider.uuid].append(node)
        self.by_uuid = {node.uuid: node for node in self.nodes}
        self._evicted: dict[str, Seated] = {}
        self._note(cloud.providers)
        # A scheduler finds this out from its first requests.
        self._has_devices = any(
            scarce.stock(
                self.ledger.host(uuid, False), self._states.policy(uuid)
            )
            for uuid in self.by_uuid
        )
        if weigher:
            weigher.learner.has_seen_devices = self._has_devices

    def retry(
        self, cycle: SchedulingCycle, retry: Retry
    ) -> SchedulingCycle | None:
        """For the next attempt; None if that is just as stock Nova's."""
        notifier = self._notifier()
        if not retry.as_stock:
            return SchedulingCycle(
                cycle.request,
                cycle.rules,
                self.ledger,
                notifier,
                retry.retry_state,
            )
        notifier.faulted(listeners.Where.MULTI_CREATE, NO_ROOM_FOR_ALL)
        if cycle.has_constraints:
            return SchedulingCycle(
                cycle.request,
                {},
                self.ledger,
                notifier,
                topology_constraints.NO_PLAN,
            )
        return None

    def start_cycle(
        self, prepared: PreparedRequest, servers: int
    ) -> SchedulingCycle | None:
        """As the weigher would for a request; None for stock Nova."""
        if self._weigher is None:
            return None
        learner = self._weigher.learner
        learner.has_seen_devices = self._has_devices
        request = learner.prepare(prepared.request, servers)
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
        """None if the compute node cannot fit it after all."""
        host = self.ledger.host(node.uuid, prepared.request.guest is not None)
        for group in prepared.spec.requested_resources or ():
            group.provider_uuids = claim['mappings'][group.requester_id]
        server = node.compute.start(
            prepared.spec, uuid, _limits(node, prepared), as_scheduler, is_move
        )
        for group in prepared.spec.requested_resources or ():
            group.provider_uuids = []
        if server is None:
            return None
        if cycle:
            cycle.claim(node.uuid, claim)
        else:
            self.ledger.claim(claim)
        self._account(node, claim, 1)
        candidate = allocation_requests.candidate(host, claim)
        return Placed(node, prepared, claim, candidate, server)

    def learn_from(self, placed: Placed) -> None:
        """As the weigher does, with the first of a request's servers."""
        if self._weigher:
            policy = self._states.policy(placed.node.uuid)
            self._weigher.learner.learn_placement(
                placed.prepared.request, placed.candidate, policy
            )

    def stop(
        self, placed: Placed, cycle: SchedulingCycle | None = None
    ) -> None:
        placed.node.compute.stop(placed.server)
        (cycle or self.ledger).release(placed.claim)
        self._account(placed.node, placed.claim, -1)

    def seated(self, server: Server) -> Seated:
        """One of the cloud's own servers, as the cloud has it."""
        node = self.by_uuid[server.host or '']
        providers = self.cloud.providers
        # A snapshot is not of one instant, so an inventory may have gone.
        allocations = {
            uuid: {
                'resources': {
                    name: amount
                    for name, amount in amounts.items()
                    if name in providers[uuid].inventories
                }
            }
            for uuid, amounts in (server.allocations or {}).items()
            if uuid in providers
        }
        claim = {'allocations': allocations, 'mappings': {}}
        return Seated(node, claim, node.compute.holding(server))

    def evict(self, server: Server) -> None:
        """Takes one of the cloud's own servers off its host."""
        self._evicted[server.uuid] = self.seated(server)
        self.lift(self._evicted[server.uuid])

    def seat(self, server: Server) -> None:
        """Undoes ``evict``. What the server held must still be free."""
        self.put_back(self._evicted.pop(server.uuid))

    def lift(self, seated: Seated) -> None:
        seated.node.compute.stop(seated.server)
        self.ledger.release(seated.claim)
        self._account(seated.node, seated.claim, -1)

    def put_back(self, seated: Seated) -> None:
        seated.node.compute.resume(seated.server)
        self.ledger.claim(seated.claim)
        self._account(seated.node, seated.claim, 1)

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """Hosts are classified at its end.

        A move takes from a shared pool and gives as much back, so the other
        hosts that use the pool need not be looked at.
        """
        self._unnoted = changed = set[str]()
        try:
            yield
        finally:
            self._unnoted = None
            self._note(changed)

    def set_trait(self, node: Node, trait: str, is_on: bool) -> None:
        (node.root.traits.add if is_on else node.root.traits.discard)(trait)
        self._summarize([node.root])
        self._note([node.uuid])

    def _notifier(self) -> listeners.Notifier:
        weigher = self._weigher
        return listeners.Notifier(None, weigher.listeners if weigher else ())

    def _summarize(self, providers: Iterable[Provider]) -> None:
        self.ledger.load(
            {
                provider.uuid: {
                    'parent_provider_uuid': provider.parent,
                    'root_provider_uuid': self.cloud.root_of(provider.uuid),
                    'traits': list(provider.traits),
                    'resources': {
                        name: {'capacity': held.capacity, 'used': held.used}
                        for name, held in provider.inventories.items()
                    },
                }
                for provider in providers
            }
        )

    def _account(
        self, node: Node, claim: AllocationRequest, sign: int
    ) -> None:
        for uuid, allocation in claim['allocations'].items():
            inventories = self.cloud.providers[uuid].inventories
            for name, amount in allocation['resources'].items():
                inventories[name].used += sign * amount
        internals.update_state(node.state, node.compute.node)
        node.state.instances = node.compute.instances
        self._note({node.uuid, *claim['allocations']})

    def _note(self, uuids: Iterable[str]) -> None:
        """Call with the providers that changed."""
        if self._unnoted is not None:
            self._unnoted.update(uuids)
            return
        nodes = {}
        for uuid in uuids:
            provider, was = (
                self.cloud.providers[uuid],
                self._own_kinds.get(uuid),
            )
            inventories = provider.inventories.items()
            self._own_kinds[uuid] = self._number(
                *[(name, *vars(held).values()) for name, held in inventories],
                frozenset(provider.traits),
                frozenset(provider.aggregates),
            )
            if uuid in self.by_uuid or self._own_kinds[uuid] != was:
                nodes.update({node.index: node for node in self._users[uuid]})
        for node in nodes.values():
            node.shortlists = {}
            self._classify(node)
        self.changed.update(nodes)

    def _classify(self, node: Node) -> None:
        pools = collections.defaultdict(list)
        for pool in node.state.pci_stats.pools:
            facts = [
                (k, v)
                for k, v in pool.items()
                if k not in topology.IDENTITY_TAGS
            ]
            pools[pool.get('rp_uuid')].append(tuple(sorted(facts)))
        children = collections.defaultdict(list)
        for provider in node.tree:
            children[provider.parent].append(provider.uuid)
        kinds = node.provider_kinds = {}

        def kind_of(uuid: str) -> int:
            kind = self._own_kinds[uuid]
            if uuid in children or uuid in pools:
                below = sorted(map(kind_of, children.get(uuid, ())))
                kind = self._number(kind, *below, tuple(pools.get(uuid, ())))
            kinds[uuid] = kind
            return kind

        shared = itertools.islice(node.providers, len(node.tree), None)
        has_numa = node.state.numa_topology is not None
        node.kind = self._number(
            node.setting,
            node.state.failed_builds,
            node.state.total_usable_ram_mb,
            node.state.free_ram_mb,
            kind_of(node.root.uuid),
            tuple(kind_of(provider.uuid) for provider in shared),
            tuple(pools.get(None, ())),
            tuple(self.ledger.host(node.uuid, True).numa_nodes)
            if has_numa
            else (),
        )

    def _number(self, *facts: Hashable) -> int:
        return self._kinds.setdefault(facts, len(self._kinds))


def _limits(node: Node, prepared: PreparedRequest) -> dict[str, Any]:
    """As NUMATopologyFilter would have set them."""
    guest = prepared.request.guest
    if guest is None or not guest.has_limits:
        return {}
    limits = objects.NUMATopologyLimits(
        cpu_allocation_ratio=node.state.cpu_allocation_ratio,
        ram_allocation_ratio=node.state.ram_allocation_ratio,
    )
    return {'numa_topology': limits}
