"""What recent requests have needed of a host, besides scarce devices."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy


class Needs(NamedTuple):
    traits: frozenset[str]
    # By class: the most that one server has asked for.
    amounts: Mapping[str, int]
    zones: frozenset[str]


def beside(request: model.Request, policy: Policy) -> Needs | None:
    """Of the requests that compete with this one for the same kind of CPU."""
    mix, cpus = request.mix, request.classes & model.CPU_CLASSES
    if not (mix and cpus and request.cloud_has_devices):
        return None
    devices = frozenset(
        name for name in mix.classes if scarce.may_be_scarce(name, policy)
    )
    key = Needs, cpus, devices, bool(request.zone)
    if key not in mix.memo:
        zones = frozenset() if request.zone else mix.zones
        mix.memo[key] = Needs(*_of_shapes(mix, cpus, devices), zones)
    needs: Needs = mix.memo[key]
    return needs


def unmet(host: model.Host, needs: Needs | None) -> Sequence[str]:
    """In words: those that the host could not meet even if it were empty."""
    return host.derived(_find_unmet, needs) if needs else ()


def _of_shapes(
    mix: mixes.Mix, cpus: frozenset[str], devices: Collection[str]
) -> tuple[frozenset[str], dict[str, int]]:
    traits, amounts = set[str](), dict[str, int]()
    for shape, _ in mix.weights:
        totals = shape.totals()
        if totals.keys().isdisjoint(devices) and not cpus.isdisjoint(totals):
            traits.update(shape.required)
            for name, amount in totals.items():
                amounts[name] = max(amount, amounts.get(name, 0))
    # A host with no disk of its own has a shared one.
    amounts.pop('DISK_GB', None)
    return frozenset(traits), amounts


def _find_unmet(host: model.Host, needs: Needs) -> Sequence[str]:
    found = (
        sorted(needs.traits.difference(host.traits)) if needs.traits else []
    )
    totals, is_small = host.totals(), False
    for name, amount in needs.amounts.items():
        if name in totals:
            # No server gets more vCPUs than its host has CPUs.
            ratio = host.cpu_ratio if name == 'VCPU' else 1
            is_small |= totals[name].capacity < amount * ratio - 1
        elif all(pool.resource_class != name for pool in host.pci_pools):
            found.append(name)
    if is_small:
        found.append('a larger host')
    if len(needs.zones) > (host.zone in needs.zones):
        found.append('another zone')
    return found
