"""``rp-weigher plan``"""

import argparse
import contextlib
import datetime
import os
import pathlib
import stat
from typing import Any
import uuid

from cliff import lister

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.cli import arguments
from rp_weigher.cli import output
from rp_weigher.cli import plan_output
from rp_weigher.cli import workbench
from rp_weigher.planner import saved
from rp_weigher.planner import script
from rp_weigher.planner.plan import Goal
from rp_weigher.planner.plan import Plan

_HOSTS = 'HOST_OR_AGGREGATE'


class _Plan(lister.Lister):
    """Exits with 1 if the plan achieves less than was asked."""

    # Its key in goals.PLANNERS.
    name: str
    has_script = True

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
        parser.add_argument(
            '--save',
            metavar='FILE',
            help='save the plan, for "rp-weigher apply"',
        )
        return parser

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        """The fields of the Goal that are its own."""
        return {}

    def take_action(self, parsed_args: argparse.Namespace) -> output.Table:
        args = parsed_args
        if args.script and not self.has_script:
            raise exceptions.Error(
                f'a script cannot carry out plan {self.name}: use --save '
                f'FILE, and then "rp-weigher apply FILE"'
            )
        if args.add and (args.script or args.save):
            raise exceptions.Error(
                'a plan for hosts that do not exist cannot be carried out: '
                'leave out --add, or --save and --script'
            )
        goal = Goal(
            self.name,
            args.max_moves,
            args.allow_cold,
            args.exclude,
            **self.goal(args),
        )
        with contextlib.ExitStack() as stack:
            script_file, plan_file = (
                path and stack.enter_context(files.writing(path))
                for path in (args.script, args.save)
            )
            with workbench.opened(args) as bench:
                from rp_weigher.planner import goals

                self._plan = plan = goals.plan(bench, goal)
            if script_file:
                script_file.write(script.text(plan))
            if plan_file:
                plan_file.write(saved.dumps(_to_save(goal, plan, args)))
        if args.script:
            path = pathlib.Path(args.script)
            path.chmod(path.stat().st_mode | stat.S_IXUSR)
        unchecked = [', '.join(step.unchecked) for step in plan.steps]
        is_shown = args.formatter != 'table' or any(unchecked)
        return plan_output.table(
            plan.steps,
            args.formatter,
            {'Unchecked': unchecked} if is_shown else {},
        )

    def run(self, parsed_args: argparse.Namespace) -> int:
        super().run(parsed_args)
        # Other formats are for programs, which must get nothing but the rows.
        is_table = parsed_args.formatter == 'table'
        stream = self.app.stdout if is_table else self.app.stderr
        for line in plan_output.summary(self._plan):
            print(output.printable(line), file=stream)
        self.app.stdout.flush()
        problems = plan_output.problems(self._plan.shortfall, self._plan.stuck)
        for line in [*self._plan.notes, *problems]:
            print(output.printable(line), file=self.app.stderr)
        return int(self._plan.shortfall is not None)


class Empty(_Plan):
    """Plan the migrations that leave some hosts empty. Changes nothing."""

    name = 'empty'

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'hosts', nargs='+', metavar=_HOSTS, help='what to empty'
        )
        return parser

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        return {'hosts': args.hosts}


class Evacuate(Empty):
    """Plan where the servers of dead hosts are rebuilt. Changes nothing."""

    name, has_script = 'evacuate', False


class Maintain(_Plan):
    """Plan the waves in which hosts are emptied and serviced.

    Changes nothing.
    """

    name, has_script = 'maintain', False

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'hosts',
            nargs='*',
            metavar=_HOSTS,
            help='what to service (default: every host that is up)',
        )
        parser.add_argument(
            '--max-hosts',
            type=arguments.whole(1),
            metavar='N',
            help='the most hosts in one wave (default: no limit)',
        )
        parser.add_argument(
            '--by',
            metavar='zone|aggregate|LEVEL',
            help='keep each wave within one such part; a level is one of '
            'resource_provider_topology_levels',
        )
        return parser

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        return {
            'hosts': args.hosts,
            'max_hosts': args.max_hosts,
            'by': args.by,
        }


class RoomFor(_Plan):
    """Plan the fewest migrations that let a flavor boot. Changes nothing."""

    name = 'room-for'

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
        workbench.add_request(parser)
        return parser

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        return {
            'flavors': [args.flavor],
            'count': args.count,
            'project_id': args.project_id,
            'boots_from_volume': args.boot_from_volume,
        }


class Consolidate(_Plan):
    """Plan migrations that empty hosts and free devices. Changes nothing."""

    name = 'consolidate'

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

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        only = 'devices' if args.flavor else args.goal
        return {'only': only, 'flavors': args.flavor}


class Relieve(_Plan):
    """Plan migrations off avoided hosts, and to preferred ones.

    It also restores groups' policies and prefer rules. Changes nothing.
    """

    name = 'relieve'


class Balance(_Plan):
    """Plan migrations that even out the use of CPUs and memory.

    Changes nothing.
    """

    name = 'balance'


def _to_save(
    goal: Goal, plan: Plan, args: argparse.Namespace
) -> saved.SavedPlan:
    now = datetime.datetime.now(datetime.timezone.utc)
    return saved.SavedPlan(
        str(uuid.uuid4()),
        now.isoformat(timespec='seconds'),
        goal,
        plan.steps,
        plan.hosts,
        plan.shortfall,
        plan.stuck,
        list(map(os.path.abspath, args.config_file)),
        args.from_database,
        plan.enable,
        saved.VERSION,
    )
