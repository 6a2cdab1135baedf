"""What ``apply`` says before it starts, and of what is left."""

import collections
from collections.abc import Iterable, Iterator, Sequence
import shlex

from rp_weigher.apply import approval
from rp_weigher.apply import window
from rp_weigher.apply.outcomes import Outcome
from rp_weigher.apply.progress import Entry
from rp_weigher.apply.progress import Progress
from rp_weigher.apply.run import Run
from rp_weigher.cli import command
from rp_weigher.cli import plan_output
from rp_weigher.planner import plan
from rp_weigher.planner.plan import Step

_IN_DOUBT = Outcome.STARTED, Outcome.UNANSWERED


def table(entries: Sequence[Entry]) -> command.Table:
    return plan_output.table(
        [entry.step for entry in entries],
        {
            'Result': [entry.result.value for entry in entries],
            'Detail': [entry.detail for entry in entries],
        },
    )


def tally(entries: Sequence[Entry]) -> str:
    counts = collections.Counter(entry.result.value for entry in entries)
    listed = ', '.join(f'{n} {result}' for result, n in counts.items())
    return f'Steps: {listed or "none"}.'


def intentions(run: Run) -> Iterator[str]:
    approved = run.progress.approved
    left = [e.step for e in run.progress.entries() if not e.is_met]
    if len(left) > plan_output.MAX_LINES and left[0].wave:
        yield from plan_output.waves(left, run.parallel)
        yield f'For each host: {_service(run, "HOST")}.'
    else:
        yield from (_step(run, step) for step in left)
    yield from _risks(left)
    if run.check:
        yield f'Once a host is back, run {shlex.join([*run.check, "HOST"])}.'
    if reserves := {*approved.enable.values()} - run.progress.state.enabled:
        yield f'Enable these when they are needed: {_all(reserves)}.'
    if approved.shortfall:
        yield f'This plan is partial: {approved.shortfall}.'
    if run.until is not None:
        yield f'Nothing new starts after {window.spoken(run.until)}.'
    width = approval.width(approved)
    yield (
        f'If the cloud changes, the rest is planned again, with no other '
        f'kinds of step than these: {", ".join(approval.kinds(approved))}.'
    ) + (f' The most hosts in a wave: {width}.' if width else '')


def loose_ends(progress: Progress) -> Iterator[str]:
    """From the journal alone, since the cloud may no longer answer."""
    for entry in progress.moves_under_way():
        step = entry.step
        line = f'The move of {step.server} ({step.uuid}) has not ended'
        if step.kind == plan.EVACUATE and entry.outcome in _IN_DOUBT:
            line += (
                '. Nova may still take its request, so do not evacuate it in '
                'any other way'
            )
        yield f'{line}.'
    if stopped := [entry.step.server for entry in progress.starts_owed()]:
        yield f'These servers stay stopped until it goes on: {_all(stopped)}.'
    if hosts := progress.state.disabled:
        yield f'These hosts stay disabled until it goes on: {_all(hosts)}.'
    if progress.approved.goal.name == 'maintain':
        hosts = approval.hosts(progress.approved) - progress.serviced()
        if hosts:
            yield f'Not yet serviced: {plan.listed(sorted(hosts))}.'


def status(progress: Progress) -> Iterator[str]:
    if progress.is_finished:
        yield 'It is finished.'
        return
    if progress.is_being_carried_out():
        yield 'It is running.'
    else:
        has_begun = progress.tried() or progress.state.disabled
        yield 'It is not running.' if has_begun else 'It has not begun.'
    yield from loose_ends(progress)
    yield from plan_output.problems(progress.plan.shortfall, [])


def _step(run: Run, step: Step) -> str:
    wave = f'Wave {step.wave}: ' if step.wave else ''
    if step.kind == plan.SERVICE:
        return wave + _service(run, step.source, bool(step.staying))
    if step.kind in plan.MOVES:
        return (
            f'{wave}{step.kind} move of {step.server} from {step.source} to '
            f'{step.target}'
        )
    return f'{wave}{step.kind} {step.server} on {step.source}'


def _service(run: Run, host: str, has_servers: bool = False) -> str:
    if host in run.serviced:
        return f'take it that you have serviced {host}'
    state = 'its servers stopped' if has_servers else 'empty'
    then = 'stop for you'
    if run.command:
        then = f'run {shlex.join([*run.command, host])}'
    return f'with {host} disabled and {state}, {then}'


def _risks(steps: Sequence[Step]) -> Iterator[str]:
    """These name every server, however long the plan is."""
    found = collections.defaultdict[str, list[str]](list)
    for step in steps:
        if step.loses_disk:
            found['These lose their local disks'].append(step.server)
        if step.kind in (plan.COLD, plan.STOP) and step.state != 'stopped':
            found['These are stopped for a while'].append(step.server)
        if step.secret and step.kind != plan.LIVE:
            text = f'You must be able to read the secret of the {step.secret}'
            found[f'{text} of each of these'].append(step.server)
    for text, names in found.items():
        yield f'{text}: {_all(names)}.'
    unchecked = collections.defaultdict[str, list[str]](list)
    for step in steps:
        if step.unchecked:
            unchecked[', '.join(step.unchecked)].append(step.server)
    for what, names in unchecked.items():
        yield f'Unchecked for {plan.listed(names)}: {what}.'


def _all(names: Iterable[str]) -> str:
    return ', '.join(sorted(set(names)))
