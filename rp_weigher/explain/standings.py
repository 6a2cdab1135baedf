"""The hosts that were weighed, and what the server takes on the first."""

import collections
from collections.abc import Mapping
from typing import Any

from rp_weigher.cloud.data import Cloud
from rp_weigher.explain import result
from rp_weigher.records import decision_records
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox.filters import filter_facts
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova.watch import Watch


def ranked(
    cloud: Cloud, names: Mapping[str, str], watch: Watch
) -> dict[str, result.HostRow]:
    """By the UUIDs of the hosts, best first."""
    scores = {
        standing.score.candidate.host.uuid: standing.score
        for made in watch.heard.decisions
        for standing in made.standings
    }
    # A record tells the best two apart where their reasons read the same.
    contrasted = {
        host['host']: host['reasons']
        for made in watch.heard.decisions
        for host in decision_records.of_decision(made)['hosts']
    }
    rows = {}
    for weighed in watch.weighed:
        uuid, candidates = weighed.obj.uuid, weighed.obj.allocation_candidates
        if not candidates or names[uuid] in watch.removed:
            continue
        score = scores.get(uuid)
        reasons = score.reasons() if score else {}
        reasons |= contrasted.get(names[uuid], {})
        rows[uuid] = result.HostRow(
            names[uuid],
            weighed.weight if len(watch.weighed) > 1 else None,
            (score.by_rule() if score else {}) | watch.terms(uuid),
            {name: text for name, text in reasons.items() if text},
            dict(
                sorted(
                    (cloud.providers[provider].name, claim['resources'])
                    for provider, claim in candidates[0]['allocations'].items()
                    if provider != uuid
                )
            ),
        )
    result.rank(list(rows.values()))
    return rows


def add_what_it_takes(
    row: result.HostRow,
    scheduler: local_scheduler.LocalScheduler,
    blind: blind_spots.BlindSpots,
    spec: Any,
    selection: Any,
) -> bool:
    """Runs the compute node's own claim. False if that refuses the server."""
    wants_devices = bool(spec.pci_requests.requests)
    # Each of the two bears on the choice of the other.
    if (spec.numa_topology and blind.lacks_numa) or (
        wants_devices and blind.lacks_pools
    ):
        return True
    started = scheduler.start(spec, spec.instance_uuid, selection).server
    if started and spec.numa_topology:
        row.numa_nodes = started.numa_nodes
    if started and wants_devices:
        taken = collections.Counter[str]()
        for pool in started.devices:
            address = f' at {pool["address"]}' if 'address' in pool else ''
            taken[filter_facts.describe_pool(pool) + address] += pool['count']
        row.pci_devices = dict(sorted(taken.items()))
    return started is not None
