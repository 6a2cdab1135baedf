"""``rp-weigher plan``"""

import argparse
import contextlib
import dataclasses
import datetime
import os
from typing import Any
import uuid

from cliff import lister

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.cli import arguments
from rp_weigher.cli import explain_server
from rp_weigher.cli import output
from rp_weigher.cli import plan_output
from rp_weigher.cli import wave_summary
from rp_weigher.cli import workbench
from rp_weigher.cloud import residents
from rp_weigher.cloud.data import Cloud
from rp_weigher.planner import saved
from rp_weigher.planner.plan import HOT_HOSTS
from rp_weigher.planner.plan import Goal
from rp_weigher.planner.plan import Plan

_HOSTS = 'HOST_OR_AGGREGATE'


class _Plan(lister.Lister):
    """Exits with 1 if the plan achieves less than was asked."""

    # Its key in goals.PLANNERS.
    name: str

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
            '--allow-stopped',
            action='store_true',
            help='also move servers that are stopped already',
        )
        parser.add_argument(
            '--allow-locked',
            action='store_true',
            help='also move or stop servers that are locked',
        )
        add_exclude(parser)
        parser.add_argument(
            '--secrets-of',
            action='append',
            default=[],
            metavar='PROJECT_ID|all',
            help="the user who applies the plan can read this project's "
            'secrets, so its servers with a vTPM or an encrypted volume may '
            'be stopped or evacuated; repeatable',
        )
        parser.add_argument(
            '--not-a-disk',
            action='append',
            default=[],
            metavar='ALIAS',
            help="this PCI alias's devices hold no data that a move would "
            'lose; repeatable',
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

    def completed(
        self, goal: Goal, cloud: Cloud, args: argparse.Namespace
    ) -> Goal:
        """With what only the cloud can tell."""
        return goal

    def is_brief(self, args: argparse.Namespace) -> bool:
        """Whether a long list gives way to a summary."""
        return False

    def take_action(self, parsed_args: argparse.Namespace) -> output.Table:
        args = parsed_args
        if args.add and args.save:
            raise exceptions.Error(
                'a plan for hosts that do not exist cannot be carried out: '
                'leave out --add, or --save'
            )
        goal = Goal(
            self.name,
            args.max_moves,
            args.allow_cold,
            args.exclude,
            allow_stopped=args.allow_stopped,
            allow_locked=args.allow_locked,
            secrets_of=args.secrets_of,
            not_disks=args.not_a_disk,
            **self.goal(args),
        )
        with contextlib.ExitStack() as stack:
            file = args.save and stack.enter_context(files.writing(args.save))
            with workbench.opened(args) as bench:
                from rp_weigher.planner import goals

                goal = self.completed(goal, bench.cloud, args)
                self._plan = plan = goals.plan(bench, goal)
            if file:
                file.write(saved.dumps(to_save(goal, plan, args)))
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
        problems = plan_output.problems(
            self._plan.shortfall, self._plan.stuck, self.is_brief(parsed_args)
        )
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

    name = 'evacuate'

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--allow-rebuild',
            action='store_true',
            help='also evacuate servers that lose a disk on the dead host',
        )
        return parser

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        return {'hosts': args.hosts, 'allow_rebuild': args.allow_rebuild}


class Maintain(_Plan):
    """Plan the waves in which hosts are emptied and serviced.

    Changes nothing.
    """

    name = 'maintain'

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'hosts',
            nargs='*',
            metavar=_HOSTS,
            help='what to service (default: every host that is up and '
            'enabled)',
        )
        parser.add_argument(
            '--max-hosts',
            type=arguments.whole(1),
            metavar='N',
            help='the most hosts in one wave (default: a tenth of those '
            'to service)',
        )
        parser.add_argument(
            '--by',
            metavar='zone|aggregate|LEVEL',
            help='keep each wave within one such part; a level is one of '
            'resource_provider_topology_levels',
        )
        parser.add_argument(
            '--stop-in-place',
            action='store_true',
            help='stop a server that cannot move, and start it again once '
            'its host is serviced',
        )
        parser.add_argument(
            '--steps',
            action='store_true',
            help='list every step and stuck server, even of a long plan',
        )
        return parser

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Any, data: Any
    ) -> int:
        if parsed_args.formatter == 'table':
            for line in wave_summary.lines(self._plan.steps):
                print(output.printable(line), file=self.app.stdout)
        if self.is_brief(parsed_args) and len(data) > plan_output.MAX_LINES:
            print(
                f'Add --steps to list the {len(data)} steps.',
                file=self.app.stdout,
            )
            return 0
        return int(super().produce_output(parsed_args, column_names, data))

    def is_brief(self, args: argparse.Namespace) -> bool:
        return args.formatter == 'table' and not args.steps

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        return {
            'hosts': args.hosts,
            'max_hosts': args.max_hosts,
            'by': args.by,
            'stop_in_place': args.stop_in_place,
        }


class RoomFor(_Plan):
    """Plan the fewest migrations that let a server boot. Changes nothing."""

    name = 'room-for'

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        wanted = parser.add_mutually_exclusive_group(required=True)
        wanted.add_argument(
            'flavor', nargs='?', metavar='FLAVOR', help='what must fit'
        )
        wanted.add_argument(
            '--server',
            metavar='ID',
            help='make room for this failed boot: its flavor, zone, project '
            'and group',
        )
        parser.add_argument(
            '--count',
            type=arguments.whole(1),
            metavar='N',
            help='how many must fit (default: 1, or as many as the failed '
            'boot asked for)',
        )
        workbench.add_request(parser)
        return parser

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        if args.server is not None:
            arguments.refuse(args, '--server', 'project_id boot_from_volume')
        return {
            'flavors': [args.flavor],
            'count': args.count or 1,
            'project_id': args.project_id,
            'boots_from_volume': args.boot_from_volume,
        }

    def completed(
        self, goal: Goal, cloud: Cloud, args: argparse.Namespace
    ) -> Goal:
        if args.server is None:
            return goal
        server, count = explain_server.failed_boot(args, cloud)
        return dataclasses.replace(
            goal,
            flavors=[server.flavor.name],
            count=args.count or count,
            server=server,
        )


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
    """Plan migrations off hot and avoided hosts, and to preferred ones.

    It also restores groups' policies and prefer rules. Changes nothing.
    """

    name = 'relieve'

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add_min_stay(parser)
        add_margin(parser, 0)
        parser.add_argument(
            '--hot-only',
            action='store_true',
            help='move servers only for load and pressure',
        )
        return parser

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        only = HOT_HOSTS if args.hot_only else None
        return {'min_stay': args.min_stay, 'margin': args.margin, 'only': only}


class Balance(_Plan):
    """Plan migrations that even out the use of CPUs and memory.

    Changes nothing.
    """

    name = 'balance'

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add_min_stay(parser)
        return parser

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        return {'min_stay': args.min_stay}


def add_exclude(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--exclude',
        action='append',
        default=[],
        metavar='SERVER',
        help='leave a server, by name or UUID, where it is; or those of '
        'project=ID, flavor=NAME, tag=TAG or host=NAME; repeatable',
    )


def add_min_stay(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--min-stay',
        type=arguments.number(0, residents.RECENT_HOURS),
        default=24.0,
        metavar='HOURS',
        help='a server that was moved within this time stays (default: 24)',
    )


def add_margin(parser: argparse.ArgumentParser, default: int) -> None:
    parser.add_argument(
        '--margin',
        type=arguments.whole(0, 100),
        default=default,
        metavar='POINTS',
        help='leave alone a host that is no further than this above the load '
        'target (default: %(default)s)',
    )


def to_save(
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
        # No other goal should stop halfway because Prometheus has.
        os.path.abspath(args.load_from)
        if args.load_from and goal.name == 'relieve'
        else None,
    )
