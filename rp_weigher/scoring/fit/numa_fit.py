"""Predicts the host NUMA nodes that Nova will put a guest on.

Nova walks the permutations of the host's nodes and takes the first that
works. This finds the same one cell by cell: a matching says whether the
remaining cells can still be placed, a bound says whether the devices and
networks can still be reached, and nodes that are alike are tried once.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.fit import cell_fit
from rp_weigher.scoring.fit import pci_fit

# Reaching scattered devices is a covering problem, so the search is bounded.
# Past this many dead ends the guest's nodes count as unknown.
MAX_DEAD_ENDS = 400


class Landing(NamedTuple):
    """Where a server ends up. Both are empty when that is not known."""

    nodes: tuple[int, ...] = ()  # by guest cell
    devices: Sequence[tuple[topology.PciPool, int]] = ()


class _Demand(NamedTuple):
    """The guest's nodes must supply ``amount`` between them."""

    supply: Mapping[int, int]
    amount: int


_UNKNOWN = Landing()


def landing(request: model.Request, candidate: model.Candidate) -> Landing:
    if request.guest is None and not request.pci_requests:
        return _UNKNOWN
    memo = candidate.host.memo
    # Several rules ask about one candidate in a row.
    last = memo.get('last landing')
    if last and last[0] is request and last[1] is candidate.mappings:
        found: Landing = last[2]
        return found
    needs = pci_fit.needs(request, candidate) if request.pci_requests else ()
    key = (request, needs)
    if key not in memo:
        memo[key] = _predict(request, candidate.host, needs)
    predicted: Landing = memo[key]
    memo['last landing'] = (request, candidate.mappings, predicted)
    return predicted


def _predict(
    request: model.Request, host: model.Host, needs: Sequence[pci_fit.PciNeed]
) -> Landing:
    nodes: tuple[int, ...] | None = ()
    reported = host.pci_pools
    if request.target_picks_devices:
        host = host._replace(pci_pools=pci_fit.less_claimed(host))
    if request.guest is not None:
        key = (request, 'options')
        if key not in host.memo:
            host.memo[key] = cell_fit.options(request.guest, host, bool(needs))
        nodes = _Search(request.guest, host, needs, host.memo[key]).run()
    if nodes is None:
        return _UNKNOWN
    taken = pci_fit.take(host, needs, nodes) or {}
    return Landing(nodes, [(reported[i], n) for i, n in taken.items()])


class _Search:
    def __init__(
        self,
        guest: topology.Guest,
        host: model.Host,
        needs: Sequence[pci_fit.PciNeed],
        options: Sequence[Sequence[int]],
    ) -> None:
        self.host = host
        self.needs = needs
        self.options = options
        self.networks = [
            _Demand(dict.fromkeys(attached, 1), 1)
            for network in (guest.networks if guest.has_limits else ())
            if (
                attached := [
                    node.id
                    for node in host.numa_nodes
                    if network in node.networks
                ]
            )
        ]

    def run(self) -> tuple[int, ...] | None:
        if len(self.options) == 1:
            singles = ((node,) for node in self.options[0])
            return next(filter(self._works, singles), None)
        self.demands = [*self.networks, *self._device_demands()]
        self.kinds = self._kinds()
        self.dead_ends: set[tuple[int, ...]] = set()
        return self._extend(())

    def _works(self, nodes: tuple[int, ...]) -> bool:
        return (
            all(any(n in net.supply for n in nodes) for net in self.networks)
            and pci_fit.take(self.host, self.needs, nodes) is not None
        )

    def _extend(self, chosen: tuple[int, ...]) -> tuple[int, ...] | None:
        state = tuple(sorted(self.kinds[node] for node in chosen))
        if state in self.dead_ends or len(self.dead_ends) > MAX_DEAD_ENDS:
            return None
        if len(chosen) == len(self.options):
            if self._works(chosen):
                return chosen
        elif self._is_promising(chosen):
            for node in self.options[len(chosen)]:
                if node not in chosen and (
                    found := self._extend((*chosen, node))
                ):
                    return found
        self.dead_ends.add(state)
        return None

    def _is_promising(self, chosen: tuple[int, ...]) -> bool:
        remaining = [
            [node for node in nodes if node not in chosen]
            for nodes in self.options[len(chosen) :]
        ]
        open_nodes = set().union(*remaining)
        for supply, amount in self.demands:
            have = sum(supply.get(node, 0) for node in chosen)
            more = sorted(
                n for node, n in supply.items() if node in open_nodes
            )
            if have + sum(more[-len(remaining) :]) < amount:
                return False
        return _can_match(remaining)

    def _device_demands(self) -> Iterator[_Demand]:
        """Necessary, not sufficient: ``_works`` has the last word."""
        for need in self.needs:
            pools = [self.host.pci_pools[index] for index in need.usable]
            amount = need.amount
            if need.numa_policy == 'preferred':
                amount -= sum(pool.free for pool in pools)
            elif need.numa_policy == 'legacy':
                amount -= sum(p.free for p in pools if p.node is None)
            supply = {}
            for node in self.host.numa_nodes:
                reach = {node.id}
                if need.numa_policy == 'socket':
                    reach |= pci_fit.same_socket(self.host, reach)
                supply[node.id] = sum(p.free for p in pools if p.node in reach)
            if amount > 0:
                is_hopeless = need.numa_policy == 'preferred'
                yield _Demand({} if is_hopeless else supply, amount)

    def _kinds(self) -> dict[int, int]:
        """Nodes of one kind can be swapped without changing the outcome."""
        matching = [i for need in self.needs for i in need.matching]
        # When requests compete for pools, the order of the pools matters.
        compete = len(matching) > len(set(matching))
        by_socket = any(need.numa_policy == 'socket' for need in self.needs)
        kinds: dict[Hashable, int] = {}
        kind_of = {}
        for node in self.host.numa_nodes:
            pools = sorted(
                (
                    number,
                    index if compete else 0,
                    pool.free,
                    index in need.usable,
                    dict(need.chosen or ()).get(index, 0),
                )
                for number, need in enumerate(self.needs)
                for index in need.matching
                if (pool := self.host.pci_pools[index]).node == node.id
            )
            signature = (
                tuple(node.id in nodes for nodes in self.options),
                tuple(node.id in net.supply for net in self.networks),
                tuple(pools),
                node.socket if by_socket else None,
            )
            kind_of[node.id] = kinds.setdefault(signature, len(kinds))
        return kind_of


def _can_match(options: Sequence[Sequence[int]]) -> bool:
    """Whether every cell can have a node of its own (augmenting paths)."""
    if all(len(nodes) >= len(options) for nodes in options):
        return True
    holder: dict[int, int] = {}

    def seat(cell: int, visited: set[int]) -> bool:
        for node in options[cell]:
            if node not in visited:
                visited.add(node)
                if node not in holder or seat(holder[node], visited):
                    holder[node] = cell
                    return True
        return False

    return all(seat(cell, set()) for cell in range(len(options)))
