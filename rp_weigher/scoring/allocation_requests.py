"""Placement's allocation requests, in the JSON form that Nova claims."""

from collections.abc import Mapping
from typing import Any

from rp_weigher.scoring import model

# {'allocations': {provider: {'resources': {class: amount}}}, 'mappings': ...}
AllocationRequest = Mapping[str, Any]

# Several times faster than a named tuple's own constructor.
_new = tuple.__new__


def candidate(host: model.Host, listed: AllocationRequest) -> model.Candidate:
    allocations = {}
    for uuid, allocation in listed['allocations'].items():
        allocations[uuid] = allocation['resources']
    return _new(model.Candidate, (host, allocations, listed['mappings']))
