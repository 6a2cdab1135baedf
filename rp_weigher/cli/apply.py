"""``rp-weigher apply``"""

import argparse
import collections
from collections.abc import Iterator
import functools
import shlex
import shutil
from typing import TYPE_CHECKING, Any

from cliff import lister

from rp_weigher import exceptions
from rp_weigher.apply import nova_api
from rp_weigher.apply import progress
from rp_weigher.apply.run import Run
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
            '--timeout',
            type=arguments.whole(1),
            default=3600,
            metavar='SECONDS',
            help='the longest wait for one move, command or compute service '
            '(default: %(default)s)',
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
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> output.Table:
        args, self._ending = parsed_args, list[str]()
        command = _command(args.run)
        with progress.opened(args.file) as done:
            if not done.is_finished:
                placement, reader = sign_in.connect(args.os_cloud)
                run = Run(
                    nova_api.Client.beside(reader),
                    placement,
                    done,
                    self._say,
                    args.parallel,
                    args.timeout,
                    command,
                    args.serviced,
                )
                engine = _engine(run, args)
                engine.check()
                self._get_approval(run, args)
                self._ending = _carry_out(engine, done)
            self._entries = done.history()
        return plan_output.table(
            [entry.step for entry in self._entries],
            args.formatter,
            {
                'Result': [entry.result for entry in self._entries],
                'Detail': [entry.detail for entry in self._entries],
            },
        )

    def run(self, parsed_args: argparse.Namespace) -> int:
        super().run(parsed_args)
        self.app.stdout.flush()
        counts = collections.Counter(entry.result for entry in self._entries)
        tally = ', '.join(f'{n} {result}' for result, n in counts.items())
        for line in [f'Steps: {tally or "none"}.', *self._ending]:
            self._say(line)
        return int(bool(self._ending))

    def _say(self, line: str) -> None:
        print(output.printable(line), file=self.app.stderr, flush=True)

    def _get_approval(self, run: Run, args: argparse.Namespace) -> None:
        for line in _intentions(run):
            self._say(line)
        steps = run.progress.approved.steps
        lost = sorted({s.source for s in steps if s.kind == plan.EVACUATE})
        question = (
            f'A server that still runs on {", ".join(lost)} would corrupt its '
            f'disks. Type "fenced" if each is powered off or cut off:'
        )
        if (lost and not args.fenced) and (
            args.yes or self._ask(question) != 'fenced'
        ):
            raise exceptions.Error(
                f'nothing was changed: make sure that {", ".join(lost)} '
                f'cannot reach storage or networks, and add --fenced'
            )
        if not args.yes and self._ask('Go on? [y/N]') not in ('y', 'yes'):
            raise exceptions.Error(
                'nothing was changed: answer "yes", or add --yes'
            )

    def _ask(self, question: str) -> str:
        self._say(question)
        try:
            return str(self.app.stdin.readline()).strip().lower()
        except OSError:
            return ''


def _command(text: str | None) -> list[str]:
    if text is None:
        return []
    with exceptions.naming('--run'):
        words = shlex.split(text)
    if not words or not shutil.which(words[0]):
        raise exceptions.Error(
            f'--run: there is no program {"".join(words[:1])!r}: give the '
            f'path of one that this user may run'
        )
    return words


def _engine(run: Run, args: argparse.Namespace) -> 'Engine':
    """All that planning again needs is checked before anything is changed."""
    approved = run.progress.approved
    args.config_file = args.config_file or approved.config_files
    args.from_database |= approved.from_database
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
    read_cloud = functools.partial(arguments.live_cloud, args)
    return Engine(run, Replanner(read_cloud, conf))


def _intentions(run: Run) -> Iterator[str]:
    left = [e for e in run.progress.entries() if e.result != progress.DONE]
    for entry in left:
        step = entry.step
        wave = f'Wave {step.wave}: ' if step.wave else ''
        if step.kind != plan.SERVICE:
            yield (
                f'{wave}{step.kind} move of {step.server} from {step.source} '
                f'to {step.target}'
            )
        elif step.source in run.serviced or (
            entry.result == progress.WAITING and not run.command
        ):
            yield f'{wave}take it that you have serviced {step.source}'
        elif run.command:
            words = shlex.join([*run.command, step.source])
            yield f'{wave}with {step.source} disabled and empty, run {words}'
        else:
            yield f'{wave}with {step.source} disabled and empty, stop for you'
    approved = run.progress.approved
    kinds = {step.kind for step in approved.steps} - {plan.SERVICE}
    if approved.goal.name != 'evacuate':
        kinds.add(plan.LIVE)
    if approved.shortfall:
        yield f'This plan is partial: {approved.shortfall}.'
    yield (
        f'If the cloud changes, the rest is planned again, with no other '
        f'kinds of move than these: {", ".join(sorted(kinds)) or "evacuate"}.'
    )


def _carry_out(engine: 'Engine', done: progress.Progress) -> list[str]:
    """Returns lines on what is left, if anything is."""
    try:
        shortfall = engine.carry_out()
    except KeyboardInterrupt:
        why = 'it was interrupted. What is under way goes on: run it again'
    except exceptions.Error as error:
        why = str(error)
    else:
        if not shortfall:
            return []
        return list(plan_output.problems(shortfall, done.plan.stuck))
    ending = [f'Stopped: {why}.']
    if engine.hosts.left_disabled:
        names = ', '.join(sorted(engine.hosts.left_disabled))
        ending.append(f'These hosts stay disabled until it goes on: {names}.')
    return ending
