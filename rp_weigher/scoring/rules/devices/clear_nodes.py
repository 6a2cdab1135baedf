"""Keeps a NUMA guest with no device off nodes with idle scarce devices.

It would use up the CPUs that sit next to them.
"""

from rp_weigher.scoring import model
from rp_weigher.scoring import rule
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.fit import numa_fit
from rp_weigher.scoring.fit import places
from rp_weigher.scoring.rules.devices import scale


class ClearNodes(rule.Rule):
    """-idle_cost * the share of the guest's nodes that have free devices."""

    matters = rule.Matters.ASSUMED
    reads = rule.Reads.HOST

    def applies(self) -> bool:
        request = self.request
        return request.cloud_has_devices and bool(
            request.guest and not request.pci_requests
        )

    def score(self, candidate: model.Candidate) -> float:
        request, blocked = self.request, self._blocked(candidate)
        if not (blocked and request.guest):
            return 0.0
        cost = max(
            scale.idle_cost(name, request, self.policy)
            for name in scarce.stock(candidate.host, self.policy)
        )
        return -cost * len(blocked) / len(request.guest.cells)

    def reason(self, candidate: model.Candidate) -> str:
        blocked = self._blocked(candidate)
        return ', '.join(f'free devices on node {node}' for node in blocked)

    def _blocked(self, candidate: model.Candidate) -> list[int]:
        host = candidate.host
        stock = scarce.stock(host, self.policy)
        if not stock or scarce.taken(self.request, candidate, self.policy):
            return []
        with_devices = {
            pool.node
            for pool in host.pci_pools
            if pool.free
            and pool.provider not in host.tree
            and scarce.pool_verdict(pool, self.policy).is_scarce
        } | {
            places.place_of(host, provider.uuid).node
            for provider in host.tree.values()
            for name, inventory in provider.inventories.items()
            if inventory.free and name in stock
        }
        nodes = numa_fit.landing(self.request, candidate).nodes
        return [node for node in nodes if node in with_devices]
