"""The ways in which a server could ask for less."""

import collections
from collections.abc import Callable, Iterator
import dataclasses
import functools
import re
from typing import Any, NamedTuple

from rp_weigher.cloud.data import Flavor, Server
from rp_weigher.scoring import model
from rp_weigher.scoring.specs import affinity_grammar
from rp_weigher.scoring.specs import extra_specs
from rp_weigher.scoring.specs import hints

Edit = Callable[[Server], Server]

# How much a step gives up. Asking for less of something counts as the share.
_REARRANGE, _DROP_CONDITION, _DROP_DEVICE = 0.2, 0.9, 1.0

_ALIAS = 'pci_passthrough:alias'
_PROFILE = 'accel:device_profile'
_RAM_STEP_MB, _HUGE_RAM_STEP_MB = 256, 1024
_RESOURCES = re.compile(r'resources([\w-]*):\w+')
# These remove no host.
_HARMLESS = ('quota:', 'hw_rng:', 'os:', extra_specs.NAMESPACE)


class RelaxationStep(NamedTuple):
    text: str
    edit: Edit
    size: float


class Relaxation(NamedTuple):
    """Its steps are numbered from 1, and each gives up more than the last."""

    steps: int
    step: Callable[[int], RelaxationStep]
    # False if it may lose hosts as well as gain them.
    only_loosens: bool = True
    # True if the server then has none of some kind of device.
    is_last_resort: bool = False


def of(server: Server, numa_cells: int) -> list[Relaxation]:
    """``numa_cells`` is 0 for a guest with no NUMA topology."""
    found = [
        *_sizes(server, max(numa_cells, 1)),
        *_devices(server),
        *_conditions(server),
        *_beyond_the_flavor(server),
        *(_rearrangements(server, numa_cells) if numa_cells else ()),
    ]
    return [relaxation for relaxation in found if relaxation.steps > 0]


def _sizes(server: Server, cells: int) -> Iterator[Relaxation]:
    flavor, specs = server.flavor, server.flavor.extra_specs
    image = server.image_properties or {}

    def wish(name: str) -> str | None:
        return specs.get(f'hw:{name}', image.get(f'hw_{name}'))

    threads = 2 if wish('cpu_thread_policy') == 'require' else 1
    has_pages = wish('mem_page_size') not in (None, 'small')
    ram_step = _HUGE_RAM_STEP_MB if has_pages else _RAM_STEP_MB
    for field, unit, step in (
        ('vcpus', 'vCPUs', cells * threads),
        ('ram_mb', 'MiB of RAM', cells * ram_step),
        ('disk_gb', 'GiB of disk', 1),
        ('ephemeral_gb', 'GiB of ephemeral disk', 1),
    ):
        edit = functools.partial(_with_size, field)
        yield _less(unit, getattr(flavor, field), edit, step, step)
    if flavor.disk_gb and not server.boots_from_volume:
        edit_it = _replacing(boots_from_volume=True)
        yield _once('boot from a volume', edit_it, _DROP_CONDITION)


def _devices(server: Server) -> Iterator[Relaxation]:
    specs = server.flavor.extra_specs
    amounts = [
        (key, int(value), functools.partial(_with_amount, key))
        for key, value in specs.items()
        if _RESOURCES.fullmatch(key) and value.strip().isdecimal()
    ]
    # Where several groups ask for a class, it can spare one of them.
    classes = collections.Counter(k.partition(':')[2] for k, _, _ in amounts)
    amounts += [
        (f'the PCI alias {name}', count, functools.partial(_with_alias, name))
        for name, count in _aliases(server.flavor).items()
    ]
    for what, count, edit in amounts:
        is_one_of_several = classes[what.partition(':')[2]] > 1
        least = 0 if is_one_of_several else 1
        yield _less(f'of {what}', count, edit, 1, least)
        if least and count:
            yield _dropping(what, functools.partial(edit, 0))
    if server.device_groups or _PROFILE in specs:
        yield _dropping(
            'the device profile',
            lambda s: _with_spec(
                _PROFILE, None, _replacing(device_groups=[])(s)
            ),
        )
    for port in server.ports or ():
        if port.device_spec or port.groups:
            drop = functools.partial(_without_port, port.uuid)
            yield _dropping(f'the port {port.uuid}', drop)


def _conditions(server: Server) -> Iterator[Relaxation]:
    specs = server.flavor.extra_specs
    if _needs_policy(server):
        yield _setting('group_policy', 'none', 0.0)
    for key, value in specs.items():
        if key.startswith(hints.REQUIRE):
            for rule, _ in affinity_grammar.split(value):
                text = f'drop the rule {rule.strip()}'
                if _needs_policy(_without_rule(key, rule, server)):
                    text += ', setting group_policy=none'
                edit = functools.partial(_without_rule_or_gap, key, rule)
                yield _once(text, edit, _DROP_CONDITION)
        elif 'group_policy' in key:
            if value.strip().lower() == 'isolate':
                yield _setting(key, 'none', _DROP_CONDITION)
        elif not (
            key in (_ALIAS, _PROFILE)
            or key.startswith(_HARMLESS)
            or (value in extra_specs.SOFT_VALUES and key.startswith('trait'))
            or _RESOURCES.fullmatch(key)
        ):
            edit = functools.partial(_with_spec, key, None)
            yield _once(f'drop {key}={value}', edit, _DROP_CONDITION)


def _beyond_the_flavor(server: Server) -> Iterator[Relaxation]:
    if server.zone:
        text = f'ask for no zone, not {server.zone}'
        yield _once(text, _replacing(zone=None), _DROP_CONDITION)
    if server.group:
        text = 'boot outside the server group'
        yield _once(text, _replacing(group=None), _DROP_DEVICE)
    for key, values in (server.hints or {}).items():
        if key != 'group' and not key.startswith((hints.PREFER, hints.TRAIT)):
            edit = functools.partial(_without_entry, 'hints', key)
            text = f'drop the hint {key}={",".join(values)}'
            yield _once(text, edit, _DROP_CONDITION)
    for key, value in (server.image_properties or {}).items():
        if key.startswith(('hw_', 'img_', 'trait:', 'architecture')):
            edit = functools.partial(_without_entry, 'image_properties', key)
            text = f'use an image without {key}={value}'
            yield _once(text, edit, _DROP_CONDITION)


def _rearrangements(server: Server, cells: int) -> Iterator[Relaxation]:
    for nodes in (2, 4):
        if nodes > cells:
            size = _REARRANGE * nodes / 2
            wider = _setting('hw:numa_nodes', str(nodes), size)
            yield wider._replace(only_loosens=False)
    if _aliases(server.flavor) or any(
        p.device_spec for p in server.ports or ()
    ):
        yield _setting('hw:pci_numa_affinity_policy', 'preferred', _REARRANGE)


def _once(text: str, edit: Edit, size: float) -> Relaxation:
    return Relaxation(1, lambda _: RelaxationStep(text, edit, size))


def _dropping(what: str, edit: Edit) -> Relaxation:
    made = _once(f'drop {what}', edit, _DROP_DEVICE)
    return made._replace(is_last_resort=True)


def _setting(key: str, value: str, size: float) -> Relaxation:
    edit = functools.partial(_with_spec, key, value)
    return _once(f'set {key}={value}', edit, size)


def _less(
    unit: str,
    now: int,
    edit: Callable[[int, Server], Server],
    step: int,
    least: int,
) -> Relaxation:
    amounts = range(least, now, step)

    def nth(number: int) -> RelaxationStep:
        amount = amounts[-number]
        text = f'ask for {amount} {unit}, not {now}'
        return RelaxationStep(
            text, functools.partial(edit, amount), 1 - amount / now
        )

    return Relaxation(len(amounts), nth)


def _replacing(**fields: Any) -> Edit:
    return lambda server: dataclasses.replace(server, **fields)


def _with_size(field: str, amount: Any, server: Server) -> Server:
    flavor = dataclasses.replace(server.flavor, **{field: amount})
    return dataclasses.replace(server, flavor=flavor)


def _with_spec(key: str, value: str | None, server: Server) -> Server:
    specs = {k: v for k, v in server.flavor.extra_specs.items() if k != key}
    if value:
        specs[key] = value
    return _with_size('extra_specs', specs, server)


def _with_amount(key: str, amount: int, server: Server) -> Server:
    """Placement refuses a suffixed group that is left with only traits."""
    server = _with_spec(key, str(amount) if amount else None, server)
    group = key.partition(':')[0].removeprefix('resources')
    keys = server.flavor.extra_specs
    if group and not any(k.startswith(f'resources{group}:') for k in keys):
        for trait in [k for k in keys if k.startswith(f'trait{group}:')]:
            server = _with_spec(trait, None, server)
    return server


def device_kinds(flavor: Flavor) -> set[str]:
    """The classes, other than a host's own, and the aliases that it needs."""
    classes = {
        key.partition(':')[2]
        for key, value in flavor.extra_specs.items()
        if _RESOURCES.fullmatch(key) and value.strip() != '0'
    }
    profile = {_PROFILE} & flavor.extra_specs.keys()
    return (classes - model.HOST_CLASSES) | _aliases(flavor).keys() | profile


def _aliases(flavor: Flavor) -> dict[str, int]:
    listed = flavor.extra_specs.get(_ALIAS, '').split(',')
    pairs = [[part.strip() for part in item.partition(':')] for item in listed]
    return {name: int(n) for name, _, n in pairs if n.isdecimal()}


def _with_alias(name: str, count: int, server: Server) -> Server:
    counts = _aliases(server.flavor) | {name: count}
    value = ','.join(f'{alias}:{n}' for alias, n in counts.items() if n)
    return _with_spec(_ALIAS, value, server)


def _without_rule(key: str, rule: str, server: Server) -> Server:
    rules = affinity_grammar.split(server.flavor.extra_specs.get(key, ''))
    kept = [text for text, _ in rules if text != rule]
    return _with_spec(key, ';'.join(kept), server)


def _without_rule_or_gap(key: str, rule: str, server: Server) -> Server:
    server = _without_rule(key, rule, server)
    if _needs_policy(server):
        return _with_spec('group_policy', 'none', server)
    return server


def _needs_policy(server: Server) -> bool:
    """Placement wants one for several groups; a hard rule stands in for it."""
    specs = server.flavor.extra_specs
    groups = {m[1] for key in specs if (m := _RESOURCES.fullmatch(key))}
    has_policy = 'group_policy' in specs or extra_specs.hard_specs(specs)
    return len(groups - {''}) > 1 and not has_policy


def _without_port(uuid: str, server: Server) -> Server:
    ports = [port for port in server.ports or () if port.uuid != uuid]
    return dataclasses.replace(server, ports=ports)


def _without_entry(field: str, key: str, server: Server) -> Server:
    kept = {k: v for k, v in getattr(server, field).items() if k != key}
    return _replacing(**{field: kept})(server)
