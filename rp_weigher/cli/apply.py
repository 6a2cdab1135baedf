"""``rp-weigher apply``"""

import argparse
import functools
import shlex
import shutil
from typing import TYPE_CHECKING, Any

from cliff import lister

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
from rp_weigher.cli import output
from rp_weigher.cli import plan_output
from rp_weigher.clients import sign_in
from rp_weigher.conf import nova_conf
from rp_weigher.planner import plan
from rp_weigher.sandbox.nova import offline

if TYPE_CHECKING:
    from rp_weigher.apply.engine import Engine


class Apply(lister.Lister):
    """Carry out a saved plan. This is the only command that changes a cloud.

    It exits with 1 if anything is left, and can then be run again.
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument('file', metavar='FILE', help='from plan --save')
        arguments.add_live_cloud(parser)
        arguments.add_database(parser)
        arguments.add_files(
            parser,
            '--config-file',
            "the scheduler's nova.conf, to plan again with (default: those "
            'that the plan was made with)',
        )
        parser.add_argument(
            '--parallel',
            type=arguments.whole(1),
            default=4,
            metavar='N',
            help='the most moves at once (default: %(default)s)',
        )
        parser.add_argument(
            '--run',
            metavar='COMMAND',
            help='services an empty host, which is its last argument; no '
            'shell reads it (default: stop, for you to service the hosts)',
        )
        parser.add_argument(
            '--check',
            metavar='COMMAND',
            help='is run as --run is, once a host is back and before it is '
            'enabled; if it fails, nothing further starts',
        )
        parser.add_argument(
            '--until',
            metavar='TIME',
            help='start nothing new after this time, such as 06:00 or '
            '"2027-01-31 06:00"',
        )
        parser.add_argument(
            '--timeout',
            type=arguments.whole(1),
            default=3600,
            metavar='SECONDS',
            help='the longest wait for one move, command or compute service; '
            'a live migration is then aborted (default: %(default)s)',
        )
        parser.add_argument(
            '--serviced',
            action='append',
            default=[],
            metavar='HOST',
            help='you have serviced this empty host by hand; repeatable',
        )
        parser.add_argument(
            '--fenced',
            action='store_true',
            help='confirm that the hosts to evacuate are powered off, or cut '
            'off from their storage and networks',
        )
        parser.add_argument('--yes', action='store_true', help='do not ask')
        parser.add_argument(
            '--status',
            action='store_true',
            help='show the progress, running or not, and change nothing',
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> output.Table:
        args, self._ending = parsed_args, list[str]()
        if args.status:
            done = progress.read(args.file)
            self._ending = list(apply_output.status(done))
        else:
            with progress.opened(args.file) as done:
                if not done.is_finished:
                    self._apply(done, args)
        self._entries = done.history()
        return apply_output.table(self._entries, args.formatter)

    def run(self, parsed_args: argparse.Namespace) -> int:
        super().run(parsed_args)
        self.app.stdout.flush()
        for line in [apply_output.tally(self._entries), *self._ending]:
            self._say(line)
        return int(bool(self._ending) and not parsed_args.status)

    def _apply(
        self, done: progress.Progress, args: argparse.Namespace
    ) -> None:
        command, check = _command(args, 'run'), _command(args, 'check')
        until = None
        if args.until is not None:
            until = window.end(args.until, timing.now(), done.state.until)
        placement, reader = sign_in.connect(args.os_cloud)
        patiently = timing.Patiently(self._say)
        run = Run(
            nova_api.Client(reader, patiently),
            placement,
            patiently,
            done,
            self._say,
            args.parallel,
            args.timeout,
            command,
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

    def _say(self, line: str) -> None:
        print(output.printable(line), file=self.app.stderr, flush=True)

    def _get_approval(self, run: Run, args: argparse.Namespace) -> None:
        """--yes says neither that a host is serviced nor that it is fenced."""
        if not (args.yes or run.command):
            run.serviced = [*run.serviced, *self._ask_serviced(run)]
        for line in apply_output.intentions(run):
            self._say(line)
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
        self._say(question)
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
