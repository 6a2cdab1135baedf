"""How ``plan`` and ``apply`` show steps, and what is not achieved."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rp_weigher.cli import output
from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan import Step
from rp_weigher.planner.plan import Stuck
from rp_weigher.planner.plan import listed

# A list that is longer than this would scroll its summary off a terminal.
MAX_LINES = 50
_MAX_CAUSES = 10

_COLUMNS = ['Step', 'Server', 'From', 'To', 'Kind', 'Why', 'ID', 'Project']


def table(
    steps: Sequence[Step], formatter: str, more: Mapping[str, Sequence[Any]]
) -> output.Table:
    """``more`` are further columns."""
    if any(step.wave for step in steps):
        more = {**more, 'Wave': [step.wave for step in steps]}
    rows = [
        [n + 1, s.server, s.source, s.target, s.kind, s.why, s.uuid]
        + [s.project_id or '']
        + [column[n] for column in more.values()]
        for n, s in enumerate(steps)
    ]
    return output.as_text(formatter, [*_COLUMNS, *more], rows)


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
