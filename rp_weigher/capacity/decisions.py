"""What a review must decide on, the most pressing first."""

from collections.abc import Iterator, Sequence
import shlex
from typing import NamedTuple

from rp_weigher.capacity import result
from rp_weigher.capacity import usage
from rp_weigher.sandbox import scopes
from rp_weigher.sandbox import workbench
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring import model

# From these shares, a part of the cloud is nearly full and a host is busy.
NEARLY_FULL, BUSY = 0.85, 0.8
MAX_NAMED = 5


class Decision(NamedTuple):
    text: str
    # What may mend it, or tells more.
    command: str = ''


class IdleDevices(NamedTuple):
    """Of one class, those that one flavor cannot use where they are."""

    flavor: str
    fits: int
    resource_class: str
    # None for an alias's devices outside Placement, where some servers fit.
    free: int | None
    unusable: int
    # Empty if no host could take the flavor even when empty.
    command: str


def idle_devices(
    bench: Workbench,
    question: result.Question,
    rows: Sequence[result.Row],
    hosts: Sequence[usage.HostUse],
) -> Iterator[IdleDevices]:
    """``rows`` are those of the whole cloud."""
    total = usage.total(hosts)
    fields = workbench.request_fields(
        question.project_id, question.boots_from_volume
    )
    for row in rows:
        names = sorted(row.unusable.keys() - model.HOST_CLASSES)
        if not names or row.flavor not in bench.cloud.flavors:
            continue
        counter = bench.counter(bench.cloud.flavors[row.flavor], **fields)
        goal = 'consolidate --flavor' if row.fits else 'room-for'
        command = f'rp-weigher plan {goal} {shlex.quote(row.flavor)}'
        for name in names:
            unusable = row.unusable[name]
            free = None if row.fits else unusable
            if use := total.get(name):
                free = use.capacity - use.used
            yield IdleDevices(
                row.flavor,
                row.fits or 0,
                name,
                free,
                unusable,
                command * bool(counter.sizes.sizings),
            )


def of_flavors(
    rows: Sequence[result.Row], idle: Sequence[IdleDevices]
) -> Iterator[Decision]:
    whole = [row for row in rows if row.by == result.CLOUD]
    blocked = {each.flavor: each for each in idle if not each.fits}
    for each in blocked.values():
        yield Decision(
            f'No {each.flavor} fits, though {each.free:,} '
            f'{each.resource_class} are free.',
            each.command,
        )
    full = [row.flavor for row in whole if row.fits == 0]
    if rest := [name for name in full if name not in blocked]:
        yield Decision(f'There is no room for {_named(rest)}.')
    by_part: dict[str, list[str]] = {}
    for row in rows:
        # With nothing left over, the zone may never have had the hardware.
        is_full = row.fits == 0 and row.unusable
        if row.by == scopes.ZONE and is_full and row.flavor not in full:
            by_part.setdefault(f'{row.by} {row.scope}', []).append(row.flavor)
    for part, names in list(by_part.items())[:MAX_NAMED]:
        yield Decision(f'There is no room for {_named(names)} in {part}.')
    dated = sorted(
        (row.forecast.runs_out, row.forecast.earliest, row.flavor)
        for row in whole
        if row.forecast and row.forecast.runs_out and row.flavor not in full
    )
    for likely, earliest, name in dated[:1]:
        soon = f', and perhaps by {earliest}' * (earliest != likely)
        yield Decision(
            f'The first flavor to run out is {name}, around {likely}{soon}.'
        )


def of_losses(losses: Sequence[result.Loss], level: str) -> Iterator[Decision]:
    if failing := [loss for loss in losses if loss.not_placed]:
        others = f' {len(failing):,} such losses leave some stuck.'
        yield Decision(
            f'The loss of {level} {failing[0].name} would leave '
            f'{failing[0].not_placed:,} of its servers with nowhere to go.'
            f'{others * (len(failing) > 1)}',
            f'rp-weigher capacity --without-each {shlex.quote(level)}',
        )


def of_hosts(
    hosts: Sequence[usage.HostUse], groups: Sequence[usage.Group]
) -> Iterator[Decision]:
    full = sorted(
        (-use.share, group.name, name)
        for group in groups
        for name, use in group.classes.items()
        if use.share >= NEARLY_FULL
    )
    for share, where, name in full[:MAX_NAMED]:
        yield Decision(f'{name} is {-share:.0%} allocated on {where}.')
    for words, command, names in (
        (
            f'Under pressure, or over {BUSY:.0%} busy',
            'rp-weigher plan relieve',
            [h.name for h in hosts if h.is_pressured or (h.load or 0) > BUSY],
        ),
        (
            'Above their capacity',
            'rp-weigher check',
            [h.name for h in hosts if h.fullest[0] > 1],
        ),
        (
            'Disabled or down, and not counted',
            '',
            [h.name for h in hosts if not h.is_in_service],
        ),
    ):
        if names:
            yield Decision(f'{words}: {_named(names)}.', command)


def _named(names: Sequence[str]) -> str:
    more = len(names) - MAX_NAMED
    return ', '.join(names[:MAX_NAMED]) + f' and {more:,} more' * (more > 0)
