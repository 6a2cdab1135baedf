"""``rp-weigher apply relieve``"""

import argparse
import collections
import contextlib
import dataclasses
import pathlib
import shutil
import time

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.apply import hosts
from rp_weigher.apply import progress
from rp_weigher.apply.outcomes import Result
from rp_weigher.cli import arguments
from rp_weigher.cli import command
from rp_weigher.cli import load_from
from rp_weigher.cli import option
from rp_weigher.cli import plan as plan_command
from rp_weigher.cli import plan_output
from rp_weigher.clients import sign_in
from rp_weigher.cloud.data import Cloud
from rp_weigher.planner import saved
from rp_weigher.planner.plan import HOT_HOSTS
from rp_weigher.planner.plan import Goal

OUTCOMES = DONE, WAITED, SILENT, FAILED = 'done', 'waited', 'silent', 'failed'


@dataclasses.dataclass
class Summary:
    outcome: str = FAILED
    # By host's name, before any move.
    loads: dict[str, float] = dataclasses.field(default_factory=dict)
    hot_hosts: int | None = None
    moves: collections.Counter[Result] = dataclasses.field(
        default_factory=collections.Counter
    )


class ApplyRelieve(command.Command):
    """Plan a few live migrations off hot hosts, and carry them out unasked.

    It is meant for a timer. It moves nothing while a maintenance plan or a
    live migration is under way, or while Prometheus is silent.
    """

    options = (
        arguments.OS_CLOUD,
        arguments.FROM_DATABASE,
        option.repeated(
            '--config-file FILE', "the scheduler's nova.conf", required=True
        ),
        load_from.argument(required=True),
        option.value(
            '--directory',
            'where the lock and the last plan are kept',
            required=True,
        ),
        option.whole('--max-moves N', 'the most moves in one run', default=5),
        plan_command.margin(default=5),
        plan_command.MIN_STAY,
        plan_command.EXCLUDE,
        option.whole(
            '--timeout SECONDS',
            'abort a migration after this long',
            low=1,
            default=900,
        ),
        option.value(
            '--prometheus FILE',
            "write the run's metrics in Prometheus's text format",
        ),
        lambda parser: parser.set_defaults(
            cloud=None, snapshot=None, add=[], enable=[]
        ),
    )

    def take_action(self, args: argparse.Namespace) -> None:
        summary = Summary()
        arguments.require_metrics_extra(args)
        directory = pathlib.Path(args.directory)
        with files.explaining('write', str(directory)):
            directory.mkdir(parents=True, exist_ok=True)
            lock = (directory / 'lock').open('a')
        with lock, contextlib.ExitStack() as stack:
            if not progress.try_lock(lock):
                raise exceptions.Error(
                    f'another run is using {directory}: wait for it to end'
                )
            path = args.prometheus
            metrics = path and stack.enter_context(files.writing(path))
            try:
                self._relieve(args, directory / 'plan.json', summary)
            except exceptions.Error as error:
                self.say(str(error))
                is_silent = isinstance(error, load_from.Silent)
                summary.outcome = SILENT if is_silent else FAILED
            if metrics:
                metrics.write(exposition(summary))
        self.has_failed = summary.outcome in (SILENT, FAILED)

    def _relieve(
        self, args: argparse.Namespace, path: pathlib.Path, summary: Summary
    ) -> None:
        goal = Goal(
            'relieve',
            args.max_moves,
            exclude=args.exclude,
            only=HOT_HOSTS,
            min_stay=args.min_stay,
            margin=args.margin,
        )
        with arguments.opened_workbench(args) as bench:
            from rp_weigher.planner import goals

            cloud, plan = bench.cloud, goals.plan(bench, goal)
        summary.hot_hosts = plan.measures[0].before
        summary.loads = {
            host.name: host.load
            for host in cloud.hosts
            if host.load is not None
        }
        if why := _why_wait(cloud, args):
            self.say(f'Nothing is moved, since {why}.')
            summary.outcome = WAITED
            return
        problems = plan_output.problems(plan.shortfall, plan.stuck)
        self.say(*plan_output.summary(plan), *plan.notes, *problems)
        status = 0
        if plan.steps:
            # What cannot be relieved is no failure of this run.
            plan = dataclasses.replace(plan, shortfall=None, stuck=[])
            shutil.rmtree(f'{path}.progress', ignore_errors=True)
            with files.writing(str(path)) as file:
                file.write(saved.dumps(plan_command.to_save(goal, plan, args)))
            words = ['apply', str(path), '--yes', f'--timeout={args.timeout}']
            words += [f'--os-cloud={args.os_cloud}'] * bool(args.os_cloud)
            status = self.app.run_subcommand(words)
            tried = progress.read(str(path)).tried()
            summary.moves.update(entry.result for entry in tried)
        summary.outcome = FAILED if status else DONE


def _why_wait(cloud: Cloud, args: argparse.Namespace) -> str | None:
    _, nova = sign_in.connect(args.os_cloud)
    found = nova.get('/os-services', {'binary': 'nova-compute'})['services']
    for service in found:
        if (service['disabled_reason'] or '').startswith(hosts.REASON):
            return f'a plan has disabled {service["host"]}'
    # That covers the time between two waves, and a run on another machine.
    for server in cloud.servers.values():
        if server.task == 'migrating':
            return f'server {server.uuid} is migrating'
    return None


def exposition(summary: Summary) -> str:
    from rp_weigher.capacity.exposition import Gauges

    gauges = Gauges('relief', {})
    gauges.new('timestamp_seconds', 'When the last run ended.')(time.time())
    outcomes = gauges.new('outcome', '1 for how the last run ended.')
    for outcome in OUTCOMES:
        outcomes(outcome == summary.outcome, outcome=outcome)
    moves = gauges.new('moves', 'The moves of the last run.')
    for result in (Result.DONE, Result.FAILED):
        moves(summary.moves[result], result=result.name.lower())
    if summary.hot_hosts is not None:
        text = 'The hosts that needed relief as it began.'
        gauges.new('hot_hosts', text)(summary.hot_hosts)
    loads = gauges.new('host_load_ratio', 'Its shared CPUs that are busy.')
    for host, load in summary.loads.items():
        loads(load, host=host)
    return gauges.text()
