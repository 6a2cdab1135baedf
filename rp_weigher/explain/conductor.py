"""What Nova's conductor adds to the request of a move or a multi-create."""

from collections.abc import Sequence
import json
from typing import Any

from rp_weigher.cloud.data import Server
from rp_weigher.explain import operations
from rp_weigher.sandbox import fleet
from rp_weigher.sandbox import reasons
from rp_weigher.sandbox.migration import limits
from rp_weigher.sandbox.nova import local_scheduler


def barred_hosts(
    scheduler: local_scheduler.LocalScheduler,
    server: Server,
    operation: operations.Operation,
    spec: Any,
) -> dict[str, reasons.Reason]:
    """By UUID: those that this move cannot go to, whatever room they have."""
    hosts = fleet.Fleet(scheduler)
    source, kind = hosts.by_uuid[server.host or ''], operation.kind
    never = None
    if kind == operations.LIVE and server.state in ('active', 'paused'):
        aliases = [r for r in spec.pci_requests.requests if r.alias_name]
        never = limits.why_not_live(server, spec, aliases)
    elif kind == operations.EVACUATION:
        never = limits.why_not_evacuated(server, spec)
    may_stay = kind == operations.RESIZE and (
        local_scheduler.CONF.allow_resize_to_same_host
    )
    has_mdevs = any(
        'VGPU' in held for held in (server.allocations or {}).values()
    )
    found = {}
    for node in hosts.nodes:
        host, why = node.compute.host, None
        if host.name == source.compute.host.name:
            why = None if may_stay else "the server's own host"
        elif operation.target not in (None, host.name):
            why = f'the move was to {operation.target}'
        elif host.cell != source.compute.host.cell:
            why = 'in another cell'
        elif kind == operations.LIVE:
            why = limits.why_not_live_between(source, node, has_mdevs)
        if why := why or never:
            found[node.uuid] = reasons.Reason(reasons.Kind.RULED_OUT, why)
    return found


def place_all_that_fit(
    scheduler: local_scheduler.LocalScheduler, spec: Any, uuids: Sequence[str]
) -> int:
    """How many of a multi-create one request can have.

    If that is not all of them, they stay on their hosts.
    """
    fit, too_many, size = 0, len(uuids) + 1, len(uuids)
    selected: list[list[Any]] = []
    while too_many - fit > 1:
        if found := scheduler.select(spec.obj_clone(), uuids[:size]):
            fit, selected = size, found
            scheduler.placement.load(scheduler.cloud)
        else:
            too_many = size
        size = (fit + too_many) // 2
    if fit < len(uuids):
        for uuid, (selection, *_) in zip(uuids, selected, strict=False):
            scheduler.start(spec.obj_clone(), uuid, selection)
            claim = json.loads(selection.allocation_request)['allocations']
            for provider, held in claim.items():
                inventories = scheduler.cloud.providers[provider].inventories
                for name, amount in held['resources'].items():
                    inventories[name].used += amount
        scheduler.placement.load(scheduler.cloud)
    return fit
