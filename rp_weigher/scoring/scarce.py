"""The scarce devices that a host has, and those that a candidate takes."""

from typing import NamedTuple

from rp_weigher.scoring import model
from rp_weigher.scoring.numa import numa_fit
from rp_weigher.scoring.policy import Policy


class Stock(NamedTuple):
    """One class on one host."""

    # None outside Placement, where Nova knows only how many are free.
    capacity: int | None
    free: int


# By class: each amount, and the inventory that it comes from, if any.
Taken = dict[str, list[tuple[int, model.Inventory | None]]]


def stock(host: model.Host, policy: Policy) -> dict[str, Stock]:
    return host.derived(_take_stock, policy)


def may_take(request: model.Request, policy: Policy) -> bool:
    return request.has_untracked_pci or any(
        policy.is_device[name] for name in request.classes
    )


def taken(
    request: model.Request, candidate: model.Candidate, policy: Policy
) -> Taken:
    found: Taken = {}
    held, tree = stock(candidate.host, policy), candidate.host.tree
    for uuid, resources in candidate.allocations.items():
        for name, amount in resources.items():
            if name in held and uuid in tree:
                inventory = tree[uuid].inventories[name]
                found.setdefault(name, []).append((amount, inventory))
    if request.has_untracked_pci:
        for pool, amount in numa_fit.landing(request, candidate).devices:
            if pool.provider is None and pool.resource_class in held:
                found.setdefault(pool.resource_class, []).append(
                    (amount, None)
                )
    return found


def _take_stock(host: model.Host, policy: Policy) -> dict[str, Stock]:
    is_device = policy.is_device
    found = {}
    for name, inventory in host.totals().items():
        if is_device[name]:
            found[name] = Stock(inventory.capacity, inventory.free)
    for pool in host.pci_pools:
        name = pool.resource_class
        if pool.provider is None and is_device[name]:
            free = found[name].free if name in found else 0
            found[name] = Stock(None, free + pool.free)
    return found
