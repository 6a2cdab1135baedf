"""How ``plan`` and ``apply`` show steps, and what is not achieved."""

import collections
from collections.abc import Iterator, Mapping, Sequence
import itertools
import math
from typing import Any

from rp_weigher.cli import command
from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import STOP
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan import Step
from rp_weigher.planner.plan import Stuck
from rp_weigher.planner.plan import listed

# A list that is longer than this would scroll its summary off a terminal.
MAX_LINES = 50
_MAX_CAUSES = 10

_COLUMNS = ['Step', 'Server', 'From', 'To', 'Kind', 'Why', 'ID', 'Project']

# Assumptions, not measurements. The first is the default of apply --parallel,
# and the third is about what a link of 10 Gbit/s carries.
PARALLEL, SECONDS_A_MOVE, GIB_A_SECOND, MINUTES_A_SERVICE = 4, 30, 1, 15


def table(
    steps: Sequence[Step], more: Mapping[str, Sequence[Any]]
) -> command.Table:
    """``more`` are further columns."""
    if any(step.wave for step in steps):
        more = {**more, 'Wave': [step.wave for step in steps]}
    rows = [
        [n + 1, s.server, s.source, s.target, s.kind, s.why, s.uuid]
        + [s.project_id or '']
        + [column[n] for column in more.values()]
        for n, s in enumerate(steps)
    ]
    return [*_COLUMNS, *more], rows


def summary(plan: Plan) -> Iterator[str]:
    moves = [step for step in plan.steps if step.kind in MOVES]
    cold = sum(step.kind == COLD for step in moves)
    gib = sum(step.memory_mb for step in moves) / 1024
    if moves:
        yield (
            f'Moves: {len(moves)} ({cold} cold), with {gib:.10g} GiB of '
            f'memory.'
        )
    elif plan.shortfall:
        yield 'No move is possible.'
    else:
        yield 'There is nothing to move.'
    if services := [step for step in plan.steps if step.kind == SERVICE]:
        yield (
            f'Waves: {services[-1].wave}, for {len(services)} of '
            f'{len(plan.hosts)} hosts.'
        )
    for name, before, after in plan.measures:
        yield f'{name}: {before} before, {after} after.'


def problems(
    shortfall: str | None, stuck: Sequence[Stuck], is_brief: bool = False
) -> Iterator[str]:
    """If ``is_brief``, many stuck servers share a line for each cause."""
    if shortfall:
        yield f'It cannot be done: {shortfall}.'
    if is_brief and len(stuck) > MAX_LINES:
        yield from _by_cause(stuck)
        return
    for each in stuck:
        line = (
            f'{each.server} ({each.uuid}) is stuck on {each.host}: {each.why}.'
        )
        if each.ways_out:
            line += f' Project: {each.project_id or "not known"}.'
            line += f' Ways out: {"; or ".join(each.ways_out)}.'
        yield line


def _by_cause(stuck: Sequence[Stuck]) -> Iterator[str]:
    groups: dict[str, list[Stuck]] = {}
    for each in stuck:
        groups.setdefault(each.why, []).append(each)
    for group in sorted(groups.values(), key=len, reverse=True)[:_MAX_CAUSES]:
        names = listed([each.server for each in group])
        yield (
            f'Stuck: {names}. For each, {group[0].why}. '
            f'Ways out: {"; or ".join(group[0].ways_out)}.'
        )
    yield f'Add --steps to list the {len(stuck)} stuck servers.'


def waves(steps: Sequence[Step], parallel: int = PARALLEL) -> Iterator[str]:
    """A line for each, with an estimate of its time."""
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
