"""A paragraph for the tenant who asked.

It is made of fixed sentences and of the names of flavors and zones, so that
nothing else of the cloud can get into it.
"""

from collections.abc import Iterable, Sequence

from rp_weigher.explain import operations
from rp_weigher.explain import removals
from rp_weigher.explain.alternatives import Alternatives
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
