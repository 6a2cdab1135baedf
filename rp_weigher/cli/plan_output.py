"""How ``plan`` and ``apply`` show steps, and what is not achieved."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rp_weigher.cli import output
from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import Plan
from rp_weigher.planner.plan import Step
from rp_weigher.planner.plan import Stuck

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
        yield f'Moves: {len(moves)} ({cold} cold), with {gib:g} GiB of memory.'
    elif plan.shortfall:
        yield 'No move is possible.'
    else:
        yield 'There is nothing to move.'
    if waves := max(
        [0, *(s.wave for s in plan.steps), *(s.wave for s in plan.stuck)]
    ):
        yield f'Waves: {waves}, for {len(plan.hosts)} hosts.'
    for name, before, after in plan.measures:
        yield f'{name}: {before} before, {after} after.'


def problems(shortfall: str | None, stuck: Sequence[Stuck]) -> Iterator[str]:
    if shortfall:
        yield f'It cannot be done: {shortfall}.'
    for each in stuck:
        line = (
            f'{each.server} ({each.uuid}) is stuck on {each.host}: {each.why}.'
        )
        if each.wave:
            line = f'Wave {each.wave}: {line}'
        if each.ways_out:
            line += f' Project: {each.project_id or "not known"}.'
            line += f' Ways out: {"; or ".join(each.ways_out)}.'
        yield line
