"""A paragraph for the tenant who asked.

It is made of fixed sentences and of the names of flavors and zones, so that
nothing else of the cloud can get into it.
"""

from collections.abc import Iterable, Iterator, Sequence
import dataclasses
import itertools
import math
from typing import NamedTuple

from rp_weigher.cloud.data import Cloud, Flavor, Server
from rp_weigher.explain import operations
from rp_weigher.explain import relaxations
from rp_weigher.explain import removals
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox import trials
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.placement.shortfalls import ShortfallKind

_FAILED = {
    operations.BOOT: 'Your server could not be created',
    operations.RESIZE: 'Your server could not be resized',
    operations.UNSHELVE: 'Your server could not be unshelved',
    operations.EVACUATION: 'Your server could not be restarted elsewhere',
}
_NO_ROOM = 'there is no room at the moment for'
_CLASSES = {
    'VCPU': 'its CPUs',
    'PCPU': 'its dedicated CPUs',
    'MEMORY_MB': 'its memory',
    'DISK_GB': 'its disk',
}
_DEVICES = 'the devices that it needs'
_GROUP = "its server group's policy cannot be kept with the room that is free"
_RULES = (
    'the placement rules of its flavor or hints cannot be met at the moment'
)
_FILTERS = {
    'ServerGroupAntiAffinityFilter': _GROUP,
    'ServerGroupAffinityFilter': _GROUP,
    'NUMATopologyFilter': f'{_NO_ROOM} its layout of CPUs and memory',
    'PciPassthroughFilter': f'{_NO_ROOM} {_DEVICES}',
    'SameHostFilter': _RULES,
    'DifferentHostFilter': _RULES,
}
_NO_FEATURE = 'the hardware or features that it asks for are not available'
NEVER = (
    'no host can run a server of its size and kind, so trying again will not '
    'help'
)
_ANY = f'{_NO_ROOM} a server of its kind'

# Of each kind, so many are tried, and so many are offered.
MAX_TRIED, MAX_OFFERED = 24, 3


class Alternatives(NamedTuple):
    flavors: list[str]
    zones: list[str]


def cause(misses: Iterable[removals.Miss]) -> str:
    """From the host that came nearest, of those that could serve it at all."""
    for miss in misses:
        kinds = {fault.kind for fault in miss.faults}
        if (
            miss.is_barred
            or miss.is_out_of_service
            or (
                kinds
                & {ShortfallKind.AGGREGATE, ShortfallKind.FORBIDDEN_AGGREGATE}
            )
        ):
            continue
        if miss.by_filter in _FILTERS:
            return _FILTERS[miss.by_filter]
        if miss.by_filter:
            continue
        if kinds == {ShortfallKind.RESOURCE}:
            names = (_CLASSES.get(f.name, _DEVICES) for f in miss.faults)
            return f'{_NO_ROOM} {_listed(list(dict.fromkeys(names)), "and")}'
        if ShortfallKind.LAYOUT in kinds:
            return f'{_NO_ROOM} {_DEVICES}'
        return _NO_FEATURE if kinds else _RULES
    return _ANY


def paragraph(
    operation: operations.Operation | None,
    why: str | None,
    zone: str | None,
    offered: Alternatives,
    is_sure: bool,
) -> str:
    """``why`` is None if the request would fit now."""
    if operation is None:
        return 'We found no request for this server that failed to find room.'
    failed = _FAILED.get(operation.kind, 'Your server could not be moved')
    if operation.servers > 1:
        failed = 'Your servers could not all be created, so none of them was'
    if why is None:
        room = 'There is room' if is_sure else 'There may be room'
        return f'{failed}. {room} for this request now, so please try again.'
    where = f'in zone {zone}, ' if zone else ''
    sentences = [
        failed,
        f'{"The" if is_sure else "The likely"} cause is that {where}{why}',
    ]
    verb = 'would' if is_sure else 'may'
    if offered.flavors:
        names = _listed(offered.flavors, 'or')
        sentences.append(f'The flavor {names} {verb} fit now')
    if offered.zones:
        names = _listed(offered.zones, 'or')
        sentences.append(f'The same request {verb} fit now in zone {names}')
    if why == NEVER:
        if not (offered.flavors or offered.zones):
            sentences.append('Please ask for another kind of server')
    elif operation.servers > 1:
        sentences.append('You could also ask for fewer servers at once')
    elif not (offered.flavors or offered.zones):
        sentences.append('Please try again later')
    return '. '.join(sentences) + '.'


def _listed(words: Sequence[str], joint: str) -> str:
    return f' {joint} '.join(filter(None, [', '.join(words[:-1]), words[-1]]))


def alternatives(
    scheduler: local_scheduler.LocalScheduler,
    blind: blind_spots.BlindSpots,
    server: Server,
    operation: operations.Operation,
    hosts: Iterable[str],
) -> Alternatives:
    """The other flavors and zones in which the request would fit now.

    ``server`` is as it asked. It leaves Placement changed.
    """
    cloud, kind = scheduler.cloud, operation.kind
    trial = trials.Trials(scheduler, blind, server, hosts)

    def fitting(options: Iterator[tuple[str, Server]]) -> list[str]:
        able = (
            name
            for name, changed in itertools.islice(options, MAX_TRIED)
            if trial.host_for(changed, operation.servers)
        )
        return list(itertools.islice(able, MAX_OFFERED))

    flavors, zones = _flavors(cloud, server, kind), _zones(cloud, server, kind)
    return Alternatives(
        fitting(
            (f.name, dataclasses.replace(server, flavor=f)) for f in flavors
        ),
        fitting((z, dataclasses.replace(server, zone=z)) for z in zones),
    )


def _flavors(cloud: Cloud, server: Server, kind: str) -> list[Flavor]:
    """Its project's, with the same kinds of device. The most alike first."""
    if kind not in (operations.BOOT, operations.RESIZE):
        return []
    wanted, has = server.flavor, cloud.servers.get(server.uuid, server).flavor
    devices = relaxations.device_kinds(wanted)
    found = [
        flavor
        for flavor in cloud.flavors_open_to(server.project_id)
        if flavor.name != wanted.name
        and relaxations.device_kinds(flavor) == devices
        # Its device profile is not known here.
        and 'accel:device_profile' not in flavor.extra_specs
    ]
    if kind == operations.RESIZE:
        # A resize cannot shrink a disk.
        found = [
            f for f in found if f.name != has.name and f.disk_gb >= has.disk_gb
        ]

    def distance(flavor: Flavor) -> tuple[int, float, str]:
        keys = flavor.extra_specs.keys() ^ wanted.extra_specs.keys()
        sizes = abs(math.log((flavor.vcpus + 1) / (wanted.vcpus + 1)))
        sizes += abs(math.log((flavor.ram_mb + 1) / (wanted.ram_mb + 1)))
        return len(keys), sizes, flavor.name

    return sorted(found, key=distance)


def _zones(cloud: Cloud, server: Server, kind: str) -> list[str]:
    if not server.zone or kind not in (operations.BOOT, operations.UNSHELVE):
        return []
    return sorted(cloud.zones() - {server.zone})
