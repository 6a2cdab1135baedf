"""``rp-weigher apply``"""

import argparse
import functools
import shlex
import shutil
from typing import TYPE_CHECKING

from rp_weigher import exceptions
from rp_weigher.apply import approval
from rp_weigher.apply import nova_api
from rp_weigher.apply import progress
from rp_weigher.apply import timing
from rp_weigher.apply import window
from rp_weigher.apply.outcomes import Result
from rp_weigher.apply.run import Run
from rp_weigher.cli import apply_output
from rp_weigher.cli import arguments
from rp_weigher.cli import command
from rp_weigher.cli import option
from rp_weigher.cli import plan_output
from rp_weigher.clients import sign_in
from rp_weigher.conf import nova_conf
from rp_weigher.planner import plan
from rp_weigher.sandbox.nova import offline

if TYPE_CHECKING:
    from rp_weigher.apply.engine import Engine


class Apply(command.Lister):
    """Carry out a saved plan. This is the only command that changes a cloud.

    It exits with 1 if anything is left, and can then be run again.
    """

    options = (
        option.value('file FILE', 'from plan --save'),
        arguments.OS_CLOUD,
        arguments.FROM_DATABASE,
        option.repeated(
            '--config-file FILE',
            "the scheduler's nova.conf, to plan again with (default: those "
            'that the plan was made with)',
        ),
        option.whole('--parallel N', 'the most moves at once', 1, default=4),
        option.value(
            '--run COMMAND',
            'services an empty host, which is its last argument; no shell '
            'reads it (default: stop, for you to service the hosts)',
        ),
        option.value(
            '--check COMMAND',
            'is run as --run is, once a host is back and before it is '
            'enabled; if it fails, nothing further starts',
        ),
        option.value(
            '--until TIME',
            'start nothing new after this time, such as 06:00 or '
            '"2027-01-31 06:00"',
        ),
        option.whole(
            '--timeout SECONDS',
            'the longest wait for one move, command or compute service; a '
            'live migration is then aborted',
            low=1,
            default=3600,
        ),
        option.repeated(
            '--serviced HOST', 'you have serviced this empty host by hand'
        ),
        option.switch(
            '--fenced',
            'confirm that the hosts to evacuate are powered off, or cut off '
            'from their storage and networks',
        ),
        option.switch('--yes', 'do not ask'),
        option.switch(
            '--status', 'show the progress, running or not, and change nothing'
        ),
    )

    def take_action(self, args: argparse.Namespace) -> command.Table:
        self._ending = list[str]()
        if args.status:
            done = progress.read(args.file)
            self._ending = list(apply_output.status(done))
        else:
            with progress.opened(args.file) as done:
                if not done.is_finished:
                    self._apply(done, args)
        self._entries = done.history()
        return apply_output.table(self._entries)

    def run(self, parsed_args: argparse.Namespace) -> int:
        super().run(parsed_args)
        self.say(apply_output.tally(self._entries), *self._ending)
        return int(bool(self._ending) and not parsed_args.status)

    def _apply(
        self, done: progress.Progress, args: argparse.Namespace
    ) -> None:
        service, check = _command(args, 'run'), _command(args, 'check')
        until = None
        if args.until is not None:
            until = window.end(args.until, timing.now(), done.state.until)
        placement, reader = sign_in.connect(args.os_cloud)
        patiently = timing.Patiently(self.say)
        run = Run(
            nova_api.Client(reader, patiently),
            placement,
            patiently,
            done,
            self.say,
            args.parallel,
            args.timeout,
            service,
            check,
            until,
            args.serviced,
        )
        engine = _engine(run, args)
        engine.check()
        self._get_approval(run, args)
        done.state.until = until
        done.save_state()
        self._ending = _carry_out(engine, done)

    def _get_approval(self, run: Run, args: argparse.Namespace) -> None:
        """--yes says neither that a host is serviced nor that it is fenced."""
        if not (args.yes or run.command):
            run.serviced = [*run.serviced, *self._ask_serviced(run)]
        self.say(*apply_output.intentions(run))
        approved = run.progress.approved
        if approved.goal.name == 'evacuate':
            run.fenced = self._ask_fenced(approval.hosts(approved), args)
        if not args.yes and self._ask('Go on? [y/N]') not in ('y', 'yes'):
            raise exceptions.Error(
                'nothing was changed: answer "yes", or add --yes'
            )

    def _ask_serviced(self, run: Run) -> list[str]:
        hosts = [
            entry.step.source
            for entry in run.progress.tried(plan.SERVICE)
            if entry.result is Result.WAITING
            and entry.step.source not in run.serviced
        ]
        question = f'Type "serviced" if you have serviced {", ".join(hosts)}:'
        return hosts if hosts and self._ask(question) == 'serviced' else []

    def _ask_fenced(
        self, hosts: set[str], args: argparse.Namespace
    ) -> set[str]:
        names = ', '.join(sorted(hosts))
        question = (
            f'A server that still runs on {names} would corrupt its disks. '
            f'Type "fenced" if each is powered off or cut off:'
        )
        if (hosts and not args.fenced) and (
            args.yes or self._ask(question) != 'fenced'
        ):
            raise exceptions.Error(
                f'nothing was changed: make sure that {names} cannot reach '
                f'storage or networks, and add --fenced'
            )
        return hosts

    def _ask(self, question: str) -> str:
        self.say(question)
        try:
            return str(self.app.stdin.readline()).strip().lower()
        except OSError:
            return ''


def _command(args: argparse.Namespace, option: str) -> list[str]:
    if (text := getattr(args, option)) is None:
        return []
    with exceptions.naming(f'--{option}'):
        words = shlex.split(text)
    if not words or not shutil.which(words[0]):
        raise exceptions.Error(
            f'--{option}: there is no program {"".join(words[:1])!r}: give '
            f'the path of one that this user may run'
        )
    return words


def _engine(run: Run, args: argparse.Namespace) -> 'Engine':
    """All that planning again needs is checked before anything is changed."""
    approved = run.progress.approved
    args.config_file = args.config_file or approved.config_files
    args.from_database |= approved.from_database
    args.load_from = approved.load_from
    conf = nova_conf.NovaConf(args.config_file)
    offline.require_sim_extra('nova', 'placement', 'numpy')
    from rp_weigher.apply.engine import Engine
    from rp_weigher.apply.replanning import Replanner
    from rp_weigher.planner import goals

    if approved.goal.name not in goals.PLANNERS:
        unknown = exceptions.no_such(
            'goal', approved.goal.name, goals.PLANNERS
        )
        raise exceptions.Error(f'{args.file}: {unknown}')
    read_cloud = functools.partial(run.patiently, arguments.live_cloud, args)
    return Engine(run, Replanner(read_cloud, conf, run.progress))


def _carry_out(engine: 'Engine', done: progress.Progress) -> list[str]:
    """Returns lines on what is left, if anything is."""
    try:
        shortfall = engine.carry_out()
    except KeyboardInterrupt:
        why = 'it was interrupted. What is under way goes on: run it again'
        ending = [f'Stopped: {why}.']
    except exceptions.Error as error:
        ending = [f'Stopped: {error}.']
    else:
        if not shortfall:
            return []
        ending = [
            f'Not done: {shortfall}.',
            *plan_output.problems(None, done.plan.stuck),
        ]
    return [*ending, *apply_output.loose_ends(done)]
