"""Why a host takes no server of a request, in the words of every tool."""

from collections.abc import Mapping
import enum
from typing import NamedTuple

import os_traits

from rp_weigher.cloud.data import Aggregate
from rp_weigher.sandbox.placement.shortfalls import Shortfall
from rp_weigher.sandbox.placement.shortfalls import ShortfallKind


class Kind(enum.Enum):
    """What is said of one host, and of several."""

    DISABLED = 'disabled', 'are disabled'
    DOWN = 'down', 'are down'
    ZONE = 'outside zone {}', 'are outside zone {}'
    POOL = 'has its shared pool outside {}', 'have a shared pool outside {}'
    MAX_UNIT = 'has too little {} for one', 'have too little {} for one'
    # By a filter or a rule, where nothing else needs saying.
    NAMED = '{}', '{}'
    HARD_RULE = 'hard rule {}', 'break the hard rule {}'
    REMOVED = 'removed by {}', 'removed by {}'
    RULED_OUT = 'ruled out ({})', 'are ruled out ({})'


class Reason(NamedTuple):
    """The same for all hosts with the same fault."""

    kind: Kind | ShortfallKind
    name: str = ''

    @property
    def one(self) -> str:
        return str(self.kind.value[0]).format(self.name)

    @property
    def many(self) -> str:
        return str(self.kind.value[1]).format(self.name)


def removed_by(what: str) -> Reason:
    return Reason(Kind.REMOVED, what)


def of_shortfall(
    fault: Shortfall, aggregates: Mapping[str, Aggregate], zone: str | None
) -> tuple[Reason, str]:
    """With the names that Nova's operator knows, and a sentence on the host.

    ``aggregates`` are by UUID, and ``zone`` is the request's.
    """
    kind, name, detail = fault.kind, fault.name, fault.detail
    if name == os_traits.COMPUTE_STATUS_DISABLED:
        return Reason(Kind.DISABLED), 'its compute service is disabled'
    if kind is ShortfallKind.UNIT and all(
        each.inventories[name].max_unit < fault.wanted
        for each in fault.providers
    ):
        return Reason(Kind.MAX_UNIT, f'{name} (max_unit)'), detail
    if kind not in (
        ShortfallKind.AGGREGATE,
        ShortfallKind.FORBIDDEN_AGGREGATE,
    ):
        return Reason(kind, name), detail
    known = [aggregates[u] for u in name.split(',') if u in aggregates]
    name = ' or '.join(sorted(a.name for a in known if a.hosts)) or name
    zones = {each.metadata.get('availability_zone') for each in known}
    is_zone = zone and zones == {zone}
    if kind is ShortfallKind.AGGREGATE and all(
        os_traits.MISC_SHARES_VIA_AGGREGATE in each.traits
        for each in fault.providers
    ):
        where = f'zone {zone}' if is_zone else f'aggregate {name}'
        return Reason(Kind.POOL, where), (
            f'its shared pool {fault.providers[0].name} is outside {where}: '
            f'add the pool to the aggregate {name} in Placement'
        )
    if kind is ShortfallKind.AGGREGATE and zone and is_zone:
        detail = f'its aggregates do not meet the request for zone {zone}'
        return Reason(Kind.ZONE, zone), detail
    return Reason(kind, name), detail.replace(fault.name, name)
