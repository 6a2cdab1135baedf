"""One line for each wave of a plan, with an estimate of its time."""

import collections
from collections.abc import Iterator, Sequence
import itertools
import math

from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import STOP
from rp_weigher.planner.plan import Step
from rp_weigher.planner.plan import listed

# Assumptions, not measurements. The first is the default of apply --parallel,
# and the third is about what a link of 10 Gbit/s carries.
PARALLEL, SECONDS_A_MOVE, GIB_A_SECOND, MINUTES_A_SERVICE = 4, 30, 1, 15


def lines(steps: Sequence[Step], parallel: int = PARALLEL) -> Iterator[str]:
    total = 0
    for number, each in itertools.groupby(steps, lambda step: step.wave):
        wave = list(each)
        minutes = _minutes(wave, parallel)
        total += minutes
        yield f'Wave {number}, about {_spoken(minutes)}: {_contents(wave)}'
    if steps:
        yield (
            f'In all about {_spoken(total)}. This assumes {parallel} moves at '
            f'once and one from each host, {SECONDS_A_MOVE} s for each move '
            f'plus its memory and local disks at {GIB_A_SECOND} GiB/s, and '
            f"{MINUTES_A_SERVICE} min to service a wave's hosts."
        )


def _contents(wave: Sequence[Step]) -> str:
    moves = [step for step in wave if step.kind in MOVES]
    gib = sum(step.memory_mb for step in moves) / 1024
    stopped = [
        step
        for step in wave
        if step.kind in (COLD, STOP) and step.state != 'stopped'
    ]
    hosts = [step.source for step in wave if step.kind == SERVICE]
    parts = [f'{len(moves)} move{"s" * (len(moves) != 1)}, {gib:.10g} GiB']
    if stopped:
        parts[0] += f', {len(stopped)} stopped'
    parts.append(f'Hosts: {", ".join(hosts) or "none"}')
    # A project that has downtime is always named.
    if down := _projects(stopped):
        parts.append(f'Warn of downtime: {", ".join(down)}')
    if moved := [each for each in _projects(moves) if each not in down]:
        parts.append(f'Warn of moves: {listed(moved)}')
    return '. '.join(parts) + '.'


def _projects(steps: Sequence[Step]) -> list[str]:
    return sorted({step.project_id for step in steps if step.project_id})


def _minutes(wave: Sequence[Step], parallel: int) -> int:
    seconds = collections.defaultdict[str, float](float)
    for step in wave:
        if step.kind in MOVES:
            gib = step.memory_mb / 1024 + step.disk_gb
            seconds[step.source] += SECONDS_A_MOVE + gib / GIB_A_SECOND
    moving = max([sum(seconds.values()) / parallel, *seconds.values()])
    is_serviced = any(step.kind == SERVICE for step in wave)
    return math.ceil(moving / 60) + MINUTES_A_SERVICE * is_serviced


def _spoken(minutes: int) -> str:
    hours, minutes = divmod(minutes, 60)
    return f'{hours} h {minutes} min' if hours else f'{minutes} min'
