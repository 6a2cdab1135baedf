"""Schedules through Nova's real manager and the real Placement."""

from collections.abc import Mapping, Sequence
import dataclasses
import json
import random
import time
from typing import Any

from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.simulator.engine import bursts

_HEADERS = {'OpenStack-API-Version': 'placement 1.28'}


class RealEngine:
    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        fleet: Fleet,
        seed: int,
    ) -> None:
        self._scheduler = scheduler
        self._fleet = fleet
        self._nodes = fleet.by_uuid
        # How long each select_destinations took.
        self.seconds: list[float] = []
        random.seed(seed)  # Nova uses the shared generator

    def select(
        self, prepared: PreparedRequest, uuids: Sequence[str], **fields: Any
    ) -> list[Any]:
        """Claims in Placement, and leaves the fleet as it is.

        ``fields`` are those of the RequestSpec, such as its group.
        """
        spec = self._spec(prepared, fields)
        began = time.perf_counter()
        selections = self._scheduler.select(spec, uuids)
        self.seconds.append(time.perf_counter() - began)
        return [
            (
                self._nodes[first.compute_node_uuid],
                self.renamed(
                    json.loads(first.allocation_request), spec, prepared
                ),
            )
            for first, *_ in selections
        ]

    @staticmethod
    def renamed(claim: Any, spec: Any, prepared: PreparedRequest) -> Any:
        """The ids of PCI requests, which name their groups, are random."""
        names = {
            theirs.requester_id: ours.requester_id
            for theirs, ours in zip(
                spec.requested_resources or (),
                prepared.spec.requested_resources or (),
                strict=True,
            )
        }
        mappings = claim['mappings'].items()
        return {**claim, 'mappings': {names.get(k, k): v for k, v in mappings}}

    def boot(
        self, prepared: PreparedRequest, uuids: Sequence[str], **fields: Any
    ) -> list[Placed]:
        """All of the servers, or none."""
        selected = self.select(prepared, uuids, **fields)
        started = [
            self._fleet.start(node, prepared, claim, uuid)
            for uuid, (node, claim) in zip(uuids, selected, strict=False)
        ]
        return self._all_or_none(uuids, started)

    def boot_together(
        self,
        wanted: Sequence[
            tuple[PreparedRequest, Sequence[str], Mapping[str, Any]]
        ],
        workers: int,
        tally: bursts.BurstTally,
    ) -> list[list[Placed]]:
        """Schedules them all, and only then builds them."""

        def request(
            prepared: PreparedRequest,
            uuids: Sequence[str],
            fields: Mapping[str, Any],
        ) -> bursts.BurstRequest[Placed]:
            spec = self._spec(prepared, fields)

            def build(uuid: str, selection: Any) -> Placed | None:
                claim = json.loads(selection.allocation_request)
                node = self._nodes[selection.compute_node_uuid]
                claim = self.renamed(claim, spec, prepared)
                return self._fleet.start(node, prepared, claim, uuid)

            return bursts.BurstRequest(spec, uuids, build)

        requests = [request(*each) for each in wanted]
        built = bursts.send(self._scheduler, requests, workers, tally)
        return [
            self._all_or_none(uuids, started)
            for (_, uuids, _), started in zip(wanted, built, strict=True)
        ]

    def _spec(
        self, prepared: PreparedRequest, fields: Mapping[str, Any]
    ) -> Any:
        if weigher := self._scheduler.weigher:
            weigher.rules = dict(prepared.rules)
        if prepared.server:
            server = dataclasses.replace(
                prepared.server, flavor=prepared.flavor
            )
            return self._scheduler.spec_of(server, **fields)
        return self._scheduler.spec(prepared.flavor, **fields)

    def _all_or_none(
        self, uuids: Sequence[str], started: Sequence[Placed | None]
    ) -> list[Placed]:
        placed = [one for one in started if one]
        if len(placed) == len(started):
            return placed
        for one in placed:
            self.delete(one)
        for uuid, each in zip(uuids, started, strict=True):
            if each is None:
                self._delete_allocations(uuid)
        return []

    def _delete_allocations(self, uuid: str) -> None:
        client = self._scheduler.manager.placement_client
        client.delete_allocation_for_instance(
            self._scheduler.context(), uuid, force=True
        )

    def adopt(self, placed: Placed) -> None:
        """Tells Placement of a server that was put straight on the fleet."""
        body = {
            'allocations': placed.claim['allocations'],
            'consumer_generation': None,
            'project_id': 'project',
            'user_id': 'user',
        }
        self._call('PUT', f'/allocations/{placed.server.uuid}', json=body)

    def delete(self, placed: Placed) -> None:
        self._fleet.remove(placed)
        self._delete_allocations(placed.server.uuid)

    def set_trait(self, node: Node, trait: str, is_on: bool) -> None:
        self._fleet.set_trait(node, trait, is_on)
        path = f'/resource_providers/{node.root.uuid}/traits'
        if trait.startswith('CUSTOM_'):
            self._call('PUT', f'/traits/{trait}')
        body = self._call('GET', path).json()
        body['traits'] = sorted(node.root.traits)
        self._call('PUT', path, json=body)

    def _call(self, method: str, path: str, **details: Any) -> Any:
        return self._scheduler.placement.client.request(
            path, method, headers=dict(_HEADERS), raise_exc=True, **details
        )
