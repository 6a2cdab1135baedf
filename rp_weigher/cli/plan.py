"""``rp-weigher plan``"""

import abc
import argparse
from collections.abc import Iterator
import contextlib
import pathlib
import stat
from typing import TYPE_CHECKING, Any

from cliff import lister

from rp_weigher import files
from rp_weigher.cli import arguments
from rp_weigher.cli import output
from rp_weigher.cli import workbench
from rp_weigher.planner import script
from rp_weigher.planner.plan import Plan

if TYPE_CHECKING:
    from rp_weigher.planner.plan_context import PlanContext

_COLUMNS = ['Step', 'Server', 'From', 'To', 'Kind', 'Why', 'ID']


class _Plan(lister.Lister):
    """Exits with 1 if the plan achieves less than was asked."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        workbench.add_arguments(parser)
        parser.add_argument(
            '--max-moves',
            type=arguments.whole(),
            metavar='N',
            help='plan no more moves than this (default: no limit)',
        )
        parser.add_argument(
            '--allow-cold',
            action='store_true',
            help='also move servers that must be stopped to be moved',
        )
        parser.add_argument(
            '--exclude',
            action='append',
            default=[],
            metavar='SERVER',
            help='leave this server, by name or UUID, where it is; repeatable',
        )
        parser.add_argument(
            '--script',
            metavar='FILE',
            help='write a shell script that carries the plan out',
        )
        return parser

    @abc.abstractmethod
    def plan(
        self, context: 'PlanContext', args: argparse.Namespace
    ) -> Plan: ...

    def take_action(self, parsed_args: argparse.Namespace) -> output.Table:
        args = parsed_args
        with contextlib.ExitStack() as stack:
            file = args.script and stack.enter_context(
                files.writing(args.script)
            )
            with workbench.opened(args) as bench:
                from rp_weigher.planner.plan_context import PlanContext

                context = PlanContext(
                    bench, args.max_moves, args.allow_cold, args.exclude
                )
                self._plan = plan = self.plan(context, args)
            if file:
                file.write(script.text(plan))
        if args.script:
            path = pathlib.Path(args.script)
            path.chmod(path.stat().st_mode | stat.S_IXUSR)
        return _table(plan, args.formatter)

    def run(self, parsed_args: argparse.Namespace) -> int:
        super().run(parsed_args)
        # Other formats are for programs, which must get nothing but the rows.
        is_table = parsed_args.formatter == 'table'
        stream = self.app.stdout if is_table else self.app.stderr
        for line in _summary(self._plan):
            print(output.printable(line), file=stream)
        self.app.stdout.flush()
        for line in _problems(self._plan):
            print(output.printable(line), file=self.app.stderr)
        return int(self._plan.shortfall is not None)


class Empty(_Plan):
    """Plan the migrations that leave some hosts empty. Changes nothing."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'hosts',
            nargs='+',
            metavar='HOST_OR_AGGREGATE',
            help='what to empty',
        )
        return parser

    def plan(self, context: 'PlanContext', args: argparse.Namespace) -> Plan:
        from rp_weigher.planner import empty

        return empty.plan(context, args.hosts)


class RoomFor(_Plan):
    """Plan the fewest migrations that let a flavor boot. Changes nothing."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument('flavor', metavar='FLAVOR', help='what must fit')
        parser.add_argument(
            '--count',
            type=arguments.whole(1),
            default=1,
            metavar='N',
            help='how many must fit (default: %(default)s)',
        )
        workbench.add_project(parser)
        return parser

    def plan(self, context: 'PlanContext', args: argparse.Namespace) -> Plan:
        from rp_weigher.planner import room_for

        return room_for.plan(context, args.flavor, args.count, args.project_id)


class Consolidate(_Plan):
    """Plan migrations that empty hosts and free devices. Changes nothing."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        goal = parser.add_mutually_exclusive_group()
        goal.add_argument(
            '--goal',
            choices=['hosts', 'devices'],
            help='only empty hosts, or only make devices usable (default: '
            'hosts, then devices with the moves that are left)',
        )
        goal.add_argument(
            '--flavor',
            action='append',
            default=[],
            metavar='NAME',
            help='only make the most room for this flavor; repeatable',
        )
        return parser

    def plan(self, context: 'PlanContext', args: argparse.Namespace) -> Plan:
        from rp_weigher.planner import consolidate

        goals = [consolidate.HOSTS, consolidate.DEVICES]
        if args.goal or args.flavor:
            goals = [args.goal or consolidate.DEVICES]
        return consolidate.plan(context, goals, args.flavor)


class Relieve(_Plan):
    """Plan migrations off avoided hosts, and to preferred ones.

    It also restores soft policies and prefer rules. Changes nothing.
    """

    def plan(self, context: 'PlanContext', args: argparse.Namespace) -> Plan:
        from rp_weigher.planner import relieve

        return relieve.plan(context)


def _table(plan: Plan, formatter: str) -> output.Table:
    is_shown = formatter != 'table' or any(s.unchecked for s in plan.steps)
    rows = [
        [number, s.server, s.source, s.target, s.kind, s.why, s.uuid]
        + [', '.join(s.unchecked)] * is_shown
        for number, s in enumerate(plan.steps, 1)
    ]
    return output.as_text(formatter, _COLUMNS + ['Unchecked'] * is_shown, rows)


def _summary(plan: Plan) -> Iterator[str]:
    steps = plan.steps
    cold = sum(step.kind == 'cold' for step in steps)
    gib = sum(step.memory_mb for step in steps) / 1024
    if steps:
        yield f'Moves: {len(steps)} ({cold} cold), with {gib:g} GiB of memory.'
    else:
        yield (
            'No move is possible.'
            if plan.shortfall
            else 'There is nothing to move.'
        )
    for name, before, after in plan.measures:
        yield f'{name}: {before} before, {after} after.'


def _problems(plan: Plan) -> Iterator[str]:
    yield from plan.notes
    if plan.shortfall:
        yield f'It cannot be done: {plan.shortfall}.'
    for server, uuid, host, why in plan.stuck:
        yield f'{server} ({uuid}) is stuck on {host}: {why}.'
