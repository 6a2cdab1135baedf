"""``rp-weigher plan``"""

import argparse
import contextlib
import dataclasses
import datetime
import os
from typing import Any
import uuid

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.cli import arguments
from rp_weigher.cli import command
from rp_weigher.cli import explain_server
from rp_weigher.cli import option
from rp_weigher.cli import plan_output
from rp_weigher.cloud import residents
from rp_weigher.cloud.data import Cloud
from rp_weigher.planner import saved
from rp_weigher.planner.plan import HOT_HOSTS
from rp_weigher.planner.plan import Goal
from rp_weigher.planner.plan import Plan

EXCLUDE = option.repeated(
    '--exclude SERVER',
    'leave a server, by name or UUID, where it is; or those of project=ID, '
    'flavor=NAME, tag=TAG or host=NAME',
)
MIN_STAY = option.number(
    '--min-stay HOURS',
    'a server that was moved within this time stays',
    low=0,
    high=residents.RECENT_HOURS,
    default=24.0,
)
_OF_EVERY_GOAL = (
    *arguments.WORKBENCH,
    option.whole(
        '--max-moves N', 'plan no more moves than this (default: no limit)'
    ),
    option.switch(
        '--allow-cold', 'also move servers that must be stopped to be moved'
    ),
    option.switch(
        '--allow-stopped', 'also move servers that are stopped already'
    ),
    option.switch(
        '--allow-locked', 'also move or stop servers that are locked'
    ),
    EXCLUDE,
    option.repeated(
        '--secrets-of PROJECT_ID|all',
        "the user who applies the plan can read this project's secrets, so "
        'its servers with a vTPM or an encrypted volume may be stopped or '
        'evacuated',
    ),
    option.repeated(
        '--not-a-disk ALIAS',
        "this PCI alias's devices hold no data that a move would lose",
        dest='not_disks',
    ),
    option.value('--save FILE', 'save the plan, for "rp-weigher apply"'),
)


def margin(default: int) -> option.Option:
    return option.whole(
        '--margin POINTS',
        'leave alone a host that is no further than this above the load '
        'target',
        high=100,
        default=default,
    )


class _Plan(command.Lister):
    """Exits with 1 if the plan achieves less than was asked."""

    # Its key in goals.PLANNERS.
    name: str

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        """The Goal's fields that no option of the same name gives as it is."""
        return {}

    def completed(
        self, goal: Goal, cloud: Cloud, args: argparse.Namespace
    ) -> Goal:
        """With what only the cloud can tell."""
        return goal

    def is_brief(self, args: argparse.Namespace) -> bool:
        """Whether a long list gives way to a summary."""
        return False

    def take_action(self, args: argparse.Namespace) -> command.Table:
        if args.add and args.save:
            raise exceptions.Error(
                'a plan for hosts that do not exist cannot be carried out: '
                'leave out --add, or --save'
            )
        names = {field.name for field in dataclasses.fields(Goal)}
        given = {name: getattr(args, name) for name in names if name in args}
        goal = Goal(self.name, **given | self.goal(args))
        with contextlib.ExitStack() as stack:
            file = args.save and stack.enter_context(files.writing(args.save))
            with arguments.opened_workbench(args) as bench:
                from rp_weigher.planner import goals

                goal = self.completed(goal, bench.cloud, args)
                self._plan = plan = goals.plan(bench, goal)
            if file:
                file.write(saved.dumps(to_save(goal, plan, args)))
        unchecked = [', '.join(step.unchecked) for step in plan.steps]
        is_shown = args.formatter != 'table' or any(unchecked)
        more = {'Unchecked': unchecked} if is_shown else {}
        return plan_output.table(plan.steps, more)

    def run(self, parsed_args: argparse.Namespace) -> int:
        super().run(parsed_args)
        # Other formats are for programs, which must get nothing but the rows.
        plan, is_table = self._plan, parsed_args.formatter == 'table'
        stream = self.app.stdout if is_table else self.app.stderr
        self.say(*plan_output.summary(plan), to=stream)
        problems = plan_output.problems(
            plan.shortfall, plan.stuck, self.is_brief(parsed_args)
        )
        self.say(*plan.notes, *problems)
        return int(plan.shortfall is not None)


class Empty(_Plan):
    """Plan the migrations that leave some hosts empty. Changes nothing."""

    name = 'empty'
    options = (
        *_OF_EVERY_GOAL,
        option.value('hosts HOST_OR_AGGREGATE', 'what to empty', nargs='+'),
    )


class Evacuate(_Plan):
    """Plan where the servers of dead hosts are rebuilt. Changes nothing."""

    name = 'evacuate'
    options = (
        *Empty.options,
        option.switch(
            '--allow-rebuild',
            'also evacuate servers that lose a disk on the dead host',
        ),
    )


class Maintain(_Plan):
    """Plan the waves in which hosts are emptied and serviced.

    Changes nothing.
    """

    name = 'maintain'
    options = (
        *_OF_EVERY_GOAL,
        option.value(
            'hosts HOST_OR_AGGREGATE',
            'what to service (default: every host that is up and enabled)',
            nargs='*',
        ),
        option.whole(
            '--max-hosts N',
            'the most hosts in one wave (default: a tenth of those to '
            'service)',
            low=1,
        ),
        option.value(
            '--by zone|aggregate|LEVEL',
            'keep each wave within one such part; a level is one of '
            'resource_provider_topology_levels',
        ),
        option.switch(
            '--stop-in-place',
            'stop a server that cannot move, and start it again once its host '
            'is serviced',
        ),
        option.switch(
            '--steps', 'list every step and stuck server, even of a long plan'
        ),
    )

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Any, data: Any
    ) -> int:
        if parsed_args.formatter == 'table':
            self.say(*plan_output.waves(self._plan.steps), to=self.app.stdout)
        if self.is_brief(parsed_args) and len(data) > plan_output.MAX_LINES:
            advice = f'Add --steps to list the {len(data)} steps.'
            self.say(advice, to=self.app.stdout)
            return 0
        return int(super().produce_output(parsed_args, column_names, data))

    def is_brief(self, args: argparse.Namespace) -> bool:
        return args.formatter == 'table' and not args.steps


class RoomFor(_Plan):
    """Plan the fewest migrations that let a server boot. Changes nothing."""

    name = 'room-for'
    options = (
        *_OF_EVERY_GOAL,
        option.one_of(
            option.value('flavor FLAVOR', 'what must fit', nargs='?'),
            option.value(
                '--server ID',
                'make room for this failed boot: its flavor, zone, project '
                'and group',
            ),
            required=True,
        ),
        option.whole(
            '--count N',
            'how many must fit (default: 1, or as many as the failed boot '
            'asked for)',
            low=1,
        ),
        *arguments.REQUEST,
    )

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        if args.server is not None:
            option.refuse(args, '--server', 'project_id boot_from_volume')
        return {
            'flavors': [args.flavor],
            'count': args.count or 1,
            'server': None,  # until the cloud is read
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
    options = (
        *_OF_EVERY_GOAL,
        option.one_of(
            option.value(
                '--goal',
                'only empty hosts, or only make devices usable (default: '
                'hosts, then devices with the moves that are left)',
                choices=['hosts', 'devices'],
            ),
            option.repeated(
                '--flavor NAME', 'only make the most room for this flavor'
            ),
        ),
    )

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        only = 'devices' if args.flavor else args.goal
        return {'only': only, 'flavors': args.flavor}


class Relieve(_Plan):
    """Plan migrations off hot and avoided hosts, and to preferred ones.

    It also restores groups' policies and prefer rules. Changes nothing.
    """

    name = 'relieve'
    options = (
        *_OF_EVERY_GOAL,
        MIN_STAY,
        margin(default=0),
        option.switch('--hot-only', 'move servers only for load and pressure'),
    )

    def goal(self, args: argparse.Namespace) -> dict[str, Any]:
        return {'only': HOT_HOSTS if args.hot_only else None}


class Balance(_Plan):
    """Plan migrations that even out the use of CPUs and memory.

    Changes nothing.
    """

    name = 'balance'
    options = *_OF_EVERY_GOAL, MIN_STAY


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
