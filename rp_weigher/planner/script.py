"""Writes a plan as a shell script of ``openstack`` commands."""

from importlib import resources
import shlex

from rp_weigher.planner.plan import Plan


def text(plan: Plan) -> str:
    lines = [resources.files(__package__).joinpath('preamble.sh').read_text()]
    if plan.shortfall:
        lines.append(_comment(f'This plan is partial: {plan.shortfall}.'))
    for number, step in enumerate(plan.steps, 1):
        later = [s.target for s in plan.steps[number:] if s.uuid == step.uuid]
        note = f'{step.server}: {step.why}'
        if step.unchecked:
            note += f' (unchecked: {", ".join(step.unchecked)})'
        words = [str(number), step.kind, step.uuid, step.source, step.target]
        lines += [_comment(note), shlex.join(['move', *words, *later])]
    return '\n'.join([*lines, "echo 'The plan is carried out.'", ''])


def _comment(words: str) -> str:
    """A line break in a name would start a command."""
    return '# ' + ''.join(c if c.isprintable() else ' ' for c in words)
