"""What the scheduler's weighers, ours included, make of a move's targets."""

from collections.abc import Hashable

import numpy as np

from rp_weigher.sandbox import weighing
from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.workbench import Workbench


class HostWeights:
    """Reads the fleet, so it knows nothing of sketched moves."""

    def __init__(self, bench: Workbench) -> None:
        self._fleet = fleet = bench.fleet
        weighers = bench.scheduler.manager.host_manager.weighers
        self._weighing = weighing.Weighing(weighers, fleet.nodes)
        self._policies = {
            fleet.ledger.computes.policy(node.uuid) for node in fleet.nodes
        }
        # By host: as it was when Nova's weighers last saw it.
        self._seen: dict[int, Hashable] = {}
        self._by_kind: dict[Filtering, dict[int, float]] = {}

    def of(self, filtering: Filtering, hosts: Ints) -> weighing.Floats:
        """Minus infinity for one that fails the filters."""
        spec, nodes = filtering.prepared.spec, self._fleet.nodes
        group = spec.instance_group and spec.instance_uuid
        now = {
            host: (nodes[host].kind, len(nodes[host].state.instances), group)
            for host in hosts.tolist()
        }
        stale = [h for h in now if group or now[h] != self._seen.get(h)]
        self._weighing.refresh(stale, spec)
        self._seen |= now
        ours = self._our_scores(filtering, hosts)
        weights, passes = np.full(len(hosts), -np.inf), ~np.isnan(ours)
        if passes.any():
            weights[passes] = self._weighing.weights(
                hosts[passes], ours[passes], spec
            )
        return weights

    def _our_scores(
        self, filtering: Filtering, hosts: Ints
    ) -> weighing.Floats:
        nodes = [self._fleet.nodes[host] for host in hosts.tolist()]
        cycle = self._fleet.start_cycle(filtering.prepared, 1)
        if not filtering.by_kind or (
            cycle
            and (cycle.surveys(self._policies) or cycle.domains.is_active)
        ):
            return np.array(filtering.scores(nodes, cycle))
        known = self._by_kind.setdefault(filtering, {})
        new = {node.kind: node for node in nodes if node.kind not in known}
        scores = filtering.scores([*new.values()], cycle)
        known.update(zip(new, scores, strict=True))
        return np.array([known[node.kind] for node in nodes])
