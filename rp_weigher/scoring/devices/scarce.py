"""The scarce devices that a host has, and those that a candidate takes.

Every rule gets its answer from here.
"""

from typing import NamedTuple

from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring import topology
from rp_weigher.scoring.fit import numa_fit
from rp_weigher.scoring.policy import Policy


class Stock(NamedTuple):
    """One class on one host."""

    # None outside Placement, where Nova knows only how many are free.
    capacity: int | None
    free: int


# Each amount, and the inventory that it comes from, if any.
Parts = list[tuple[int, model.Inventory | None]]
# By class.
Taken = dict[str, Parts]


def verdict(
    name: str, provider: model.Provider, host: model.Host, policy: Policy
) -> device_kinds.Verdict:
    """On a class that this provider has."""
    return policy.by_name[name] or nature(name, provider, host, policy)


def nature(
    name: str, provider: model.Provider, host: model.Host, policy: Policy
) -> device_kinds.Verdict:
    """The verdict if the operator had listed no class."""
    if found := device_kinds.of_standard_class(name):
        return found
    for pool in host.pci_pools:
        if pool.provider == provider.uuid:
            return device_kinds.of_pool(pool.tags)
    by_name = _by_name_alone(name, policy)
    if provider.parent is None:
        return by_name or device_kinds.OF_THE_HOST
    found = device_kinds.of_child(name, provider.inventories, provider.traits)
    # A provider's traits can show a NIC that its PCI IDs do not.
    if found is device_kinds.NETWORK and by_name is device_kinds.PCI_DEVICE:
        return found
    return by_name or found


def pool_verdict(
    pool: topology.PciPool, policy: Policy
) -> device_kinds.Verdict:
    """On devices that are not in Placement."""
    by_name = policy.by_name[pool.resource_class]
    return by_name or device_kinds.of_pool(pool.tags)


def may_be_scarce(name: str, policy: Policy) -> bool:
    """For a class that no host at hand has."""
    found = policy.by_name[name] or _by_name_alone(name, policy)
    return found is None or found.is_scarce


def is_asked_for(mix: mixes.Mix, policy: Policy) -> bool:
    """Whether any of the recent requests was for a scarce device."""
    return any(may_be_scarce(name, policy) for name in mix.classes)


def may_take(request: model.Request, policy: Policy) -> bool:
    """A port is known to be a NIC, which is scarce only if it is listed."""
    classes = [*request.classes]
    for pci in request.pci_requests:
        if pci.port is not None:
            classes.append(device_kinds.SRIOV_VF)
        elif not pci.groups:
            return True
    return any(
        (policy.by_name[name] or device_kinds.LISTED).is_scarce
        for name in classes
    )


def stock(host: model.Host, policy: Policy) -> dict[str, Stock]:
    return host.derived(_take_stock, policy)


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
    if not request.has_untracked_pci:
        return found
    for pool, amount in numa_fit.landing(request, candidate).devices:
        if pool.provider is None or pool.provider not in tree:
            if pool.resource_class in held:
                found.setdefault(pool.resource_class, []).append(
                    (amount, None)
                )
        # The compute node reports it to Placement, and will allocate it later.
        elif pool.provider not in candidate.allocations:
            for name, inventory in tree[pool.provider].inventories.items():
                if name in held:
                    found.setdefault(name, []).append((amount, inventory))
    return found


def _by_name_alone(name: str, policy: Policy) -> device_kinds.Verdict | None:
    found = device_kinds.of_name(name, policy.alias_models)
    # A PCIe group may hold a NIC, but is there for its accelerator.
    if name.startswith(device_kinds.PCIE_GROUP_PREFIX) or (
        found is None and names.matches(name, policy.device_classes)
    ):
        return device_kinds.WELL_KNOWN
    return found


def _take_stock(host: model.Host, policy: Policy) -> dict[str, Stock]:
    by_name = policy.by_name
    # Most hosts have no device, and every request asks about each of them.
    if len(host.tree) == 1 and not host.pci_pools:
        for name in host.tree[host.uuid].inventories:
            if (judged := by_name[name]) is None or judged.is_scarce:
                break
        else:
            return {}
    sums: dict[str, list[int] | None] = {}
    for provider in host.tree.values():
        for name, (capacity, used) in provider.inventories.items():
            if name not in sums:
                judged = by_name[name] or nature(name, provider, host, policy)
                sums[name] = [0, 0] if judged[0] else None
            if total := sums[name]:
                # A one-time-use device has no capacity once it is taken.
                total[0] += capacity or used or 1
                total[1] += capacity - used if capacity > used else 0
    found = {name: Stock(*total) for name, total in sums.items() if total}
    for pool in host.pci_pools:
        name = pool.resource_class
        if pool.provider not in host.tree and pool_verdict(pool, policy)[0]:
            free = found[name].free if name in found else 0
            found[name] = Stock(None, free + pool.free)
    return found


def describe_stock(host: model.Host, policy: Policy) -> str:
    return ', '.join(
        f'{free}{f" of {capacity}" if capacity else ""} {name} free'
        for name, (capacity, free) in sorted(stock(host, policy).items())
    )
