"""``rp-weigher simulate``"""

import argparse
from collections.abc import Sequence
import contextlib
import json
import logging
import os
import pathlib
from typing import Any

from cliff import lister

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.cli import arguments
from rp_weigher.cli import output
from rp_weigher.cloud.data import Cloud
from rp_weigher.sandbox import progress
from rp_weigher.sandbox.nova import offline
from rp_weigher.scoring import policy
from rp_weigher.simulator import workload
from rp_weigher.simulator.inputs import cells
from rp_weigher.simulator.inputs import history
from rp_weigher.simulator.inputs import load_file
from rp_weigher.simulator.inputs import sources

LOG = logging.getLogger(__name__)

MAX_SEEDS = 1000
MAX_BURST = 1000


class Simulate(lister.Lister):
    """Replay a workload on a cloud, and compare scheduler settings.

    Stock Nova is always the first column. It contacts no cloud.
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument(
            '--example',
            choices=sorted(p.stem for p in sources.EXAMPLES.glob('*.yaml')),
            help='a built-in cloud and workload',
        )
        arguments.add_cloud_file(source)
        arguments.add_additions(parser)
        parser.add_argument(
            '--workload',
            metavar='FILE',
            help='a flavor mix in a .yaml file, or a CSV trace (default: the '
            "workload in the cloud's YAML, or a snapshot's history)",
        )
        parser.add_argument(
            '--load',
            metavar='FILE',
            help="a CSV file of servers' CPU use in percent, with a column "
            'for each series and a row for each five minutes',
        )
        parser.add_argument(
            '--load-step',
            type=arguments.number(1e-3, 1e9),
            metavar='TIME',
            help="the workload's time from one such row to the next "
            '(default: 300 in a trace or a history, and 1 in a mix)',
        )
        parser.add_argument(
            '--skip-unknown-flavors',
            action='store_true',
            help='leave out the requests for flavors that the cloud does not '
            'have, and count them',
        )
        parser.add_argument(
            '--time-format',
            choices=cells.TIME_FORMATS,
            help="what a trace's times are, where they could mean two things: "
            'plain numbers, dates, dates with the day or the month first, or '
            "a spreadsheet's count of days",
        )
        arguments.add_files(
            parser,
            '--config-file',
            'the nova.conf that every column starts from',
        )
        parser.add_argument(
            '--strategy',
            choices=policy.STRATEGIES,
            action='append',
            default=[],
            help='add a column for the plugin with this strategy (repeatable)',
        )
        arguments.add_files(
            parser,
            '--compare',
            'add a column for this nova.conf, or part of one, read after '
            '--config-file',
        )
        parser.add_argument(
            '--seeds',
            metavar='N',
            type=arguments.whole(1, MAX_SEEDS),
            default=3,
            help='how many runs to average (default: %(default)s)',
        )
        parser.add_argument(
            '--first-seed',
            metavar='N',
            type=arguments.whole(0, 2**31),
            default=1,
            help='default: %(default)s',
        )
        parser.add_argument(
            '--jobs',
            metavar='N',
            type=arguments.whole(1, 256),
            default=min(os.cpu_count() or 1, 4),
            help='how many processes to use (default: one a CPU, up to 4)',
        )
        parser.add_argument(
            '--placement',
            choices=('memory', 'real'),
            default='memory',
            help='"real" sends each request through Nova\'s scheduler and '
            'Placement on SQLite, which is far slower (default: %(default)s)',
        )
        parser.add_argument(
            '--burst',
            metavar='N',
            type=arguments.whole(2, MAX_BURST),
            help='send N requests at a time, before any compute node has '
            'reported; a late refusal goes to the alternates. Implies '
            '--placement real',
        )
        parser.add_argument(
            '--workers',
            metavar='N',
            type=arguments.whole(1, MAX_BURST),
            help='how many requests of a burst see one state of Placement '
            '(default: 1)',
        )
        result = parser.add_mutually_exclusive_group()
        result.add_argument(
            '--report', metavar='FILE.html', help='write a page with plots'
        )
        result.add_argument(
            '--save-profile',
            metavar='FILE',
            help='simulate nothing, but write a mix for defragment to start '
            "from: the workload's, or that of a snapshot's servers",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> output.Table:
        args = parsed_args
        if args.workers and not args.burst:
            raise exceptions.Error('--workers needs --burst')
        verbosity = self.app_args.verbose_level if self.app_args else 1
        if verbosity <= 1:
            # Stock Nova's complaints are part of the result, not a fault.
            logging.getLogger().setLevel(logging.ERROR)
            LOG.setLevel(logging.WARNING)
        cloud_path, base = args.cloud, args.config_file
        if args.example:
            cloud_path = str(sources.EXAMPLES / f'{args.example}.yaml')
            base = [str(sources.EXAMPLES / f'{args.example}.conf'), *base]
        cloud = arguments.extended(sources.load_cloud(cloud_path), args)
        load = None
        if args.workload or not cloud.is_snapshot:
            load = sources.load_workload(
                args.workload or cloud_path,
                cloud,
                args.skip_unknown_flavors,
                args.time_format,
            )
            _say(load.notes)
        if args.save_profile:
            return output.as_text(
                args.formatter,
                *_save_profile(args.save_profile, cloud, load, base),
            )
        if load is None:
            if not cloud.history:
                raise exceptions.Error(
                    'a snapshot holds no workload: name one with --workload, '
                    'or take the snapshot with --history'
                )
            load = history.load(cloud_path, cloud)
            _say(load.notes)

        offline.require_sim_extra('nova', 'placement', 'numpy', 'matplotlib')
        with progress.shown('Loading Nova'):
            from rp_weigher.simulator import comparison
            from rp_weigher.simulator import configurations
            from rp_weigher.simulator import outcome
            from rp_weigher.simulator import verdict

        plan = comparison.ComparisonPlan(
            cloud,
            load,
            configurations.choose(base, args.strategy, args.compare),
            range(args.first_seed, args.first_seed + args.seeds),
            args.placement == 'real'
            or bool(args.burst)
            or workload.relates_servers(load, cloud.flavors),
            args.burst and workload.Burst(args.burst, args.workers or 1),
            _series(args, load),
        )
        with contextlib.ExitStack() as stack:
            page = args.report and stack.enter_context(
                files.writing(args.report)
            )
            results = comparison.run(plan, args.jobs, progress=verbosity > 0)
            if page:
                from rp_weigher.simulator import report

                title = pathlib.Path(cloud_path).stem
                page.write(report.render(title, plan, results))
        _say(outcome.notes(results))
        # Other formats are for programs, which must get only the rows.
        for line in (
            verdict.lines(results) if args.formatter == 'table' else ()
        ):
            print(output.printable(line), file=self.app.stdout, flush=True)
        return output.as_text(
            args.formatter, ['Measure', *results], outcome.table(results)
        )


def _series(
    args: argparse.Namespace, load: workload.Workload
) -> workload.LoadSeries | None:
    if not args.load:
        if args.load_step:
            raise exceptions.Error('--load-step needs --load')
        return None
    if isinstance(load, workload.FlavorMix):
        step, span = args.load_step or 1, float(load.requests)
    else:
        times = [event.time for event in load.listed]
        step, span = args.load_step or 300, max(times) - min(times)
    if not 1 <= span / step <= workload.MAX_REQUESTS:
        raise exceptions.Error(
            f'the workload lasts {span:g}, which is {span / step:g} rows of '
            f'{args.load}: give --load-step, so that it has from 1 to '
            f'{workload.MAX_REQUESTS}'
        )
    return load_file.load(args.load, step)


def _say(notes: Sequence[str]) -> None:
    for note in notes:
        LOG.warning('%s', output.printable(note))


def _save_profile(
    path: str,
    cloud: Cloud,
    load: workload.Workload | None,
    base: Sequence[str],
) -> tuple[list[str], list[list[Any]]]:
    offline.require_sim_extra('nova', 'placement', 'numpy')
    from rp_weigher.simulator import configurations
    from rp_weigher.simulator import profile

    with files.writing(path) as file:
        mix, servers = profile.derive(cloud, load, configurations.stock(base))
        json.dump(mix.to_json(), file, indent=1)
    ranked = sorted(servers, key=lambda name: (-servers[name], name))
    return ['Flavor', 'Servers'], [[n, round(servers[n], 1)] for n in ranked]
