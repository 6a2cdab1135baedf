"""``rp-weigher simulate``"""

import argparse
from collections.abc import Sequence
import contextlib
import json
import logging
import os
import pathlib

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.cli import arguments
from rp_weigher.cli import command
from rp_weigher.cli import option
from rp_weigher.cloud.data import Cloud
from rp_weigher.sandbox import progress
from rp_weigher.sandbox.nova import offline
from rp_weigher.scoring import policy
from rp_weigher.simulator import workload
from rp_weigher.simulator.inputs import cells
from rp_weigher.simulator.inputs import load_file
from rp_weigher.simulator.inputs import sources

LOG = logging.getLogger(__name__)

MAX_SEEDS = 1000
MAX_BURST = 1000
_EXAMPLES = sorted(path.stem for path in sources.EXAMPLES.glob('*.yaml'))


class Simulate(command.Lister):
    """Replay a workload on a cloud, and compare scheduler settings.

    Stock Nova is always the first column. It contacts no cloud.
    """

    options = (
        option.one_of(
            option.value(
                '--example', 'a built-in cloud and workload', choices=_EXAMPLES
            ),
            arguments.CLOUD_FILE,
            required=True,
        ),
        *arguments.ADDITIONS,
        option.value(
            '--workload FILE',
            'a flavor mix in a .yaml file, or a CSV trace (default: the '
            "workload in the cloud's YAML, or a snapshot's history)",
        ),
        option.value(
            '--load FILE',
            "a CSV file of servers' CPU use in percent, with a column for "
            'each series and a row for each five minutes',
        ),
        option.number(
            '--load-step TIME',
            "the workload's time from one such row to the next (default: 300 "
            'in a trace or a history, and 1 in a mix)',
            low=1e-3,
            high=1e9,
        ),
        option.switch(
            '--skip-unknown-flavors',
            'leave out the requests for flavors that the cloud does not have, '
            'and count them',
        ),
        option.value(
            '--time-format',
            "what a trace's times are, where they could mean two things: "
            'plain numbers, dates, dates with the day or the month first, or '
            "a spreadsheet's count of days",
            choices=cells.TIME_FORMATS,
        ),
        option.repeated(
            '--config-file FILE', 'the nova.conf that every column starts from'
        ),
        option.repeated(
            '--strategy',
            'add a column for the plugin with this strategy',
            choices=policy.STRATEGIES,
        ),
        option.repeated(
            '--compare FILE',
            'add a column for this nova.conf, or part of one, read after '
            '--config-file',
        ),
        option.whole(
            '--seeds N', 'how many runs to average', 1, MAX_SEEDS, default=3
        ),
        option.whole(
            '--first-seed N', 'that of the first run', high=2**31, default=1
        ),
        option.whole(
            '--jobs N',
            'how many processes to use (default: one a CPU, up to 4)',
            1,
            256,
        ),
        option.value(
            '--placement',
            '"real" sends each request through Nova\'s scheduler and '
            'Placement on SQLite, which is far slower',
            choices=('memory', 'real'),
            default='memory',
        ),
        option.whole(
            '--burst N',
            'send N requests at a time, before any compute node has reported; '
            'a late refusal goes to the alternates. Implies --placement real',
            low=2,
            high=MAX_BURST,
        ),
        option.whole(
            '--workers N',
            'how many requests of a burst see one state of Placement '
            '(default: 1)',
            low=1,
            high=MAX_BURST,
        ),
        option.one_of(
            option.value('--report FILE.html', 'write a page with plots'),
            option.value(
                '--save-profile FILE',
                'simulate nothing, but write a mix for defragment to start '
                "from: the workload's, or that of a snapshot's servers",
            ),
        ),
    )

    def take_action(self, args: argparse.Namespace) -> command.Table:
        if args.workers and not args.burst:
            raise exceptions.Error('--workers needs --burst')
        self.hush_warnings(but=LOG)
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
            command.warn(LOG, load.notes)
        if args.save_profile:
            return _save_profile(args.save_profile, cloud, load, base)
        if load is None:
            if not cloud.history:
                raise exceptions.Error(
                    'a snapshot holds no workload: name one with --workload, '
                    'or take the snapshot with --history'
                )
            load = sources.load_history(cloud_path, cloud)
            command.warn(LOG, load.notes)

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
        jobs = args.jobs or min(os.cpu_count() or 1, 4)
        with contextlib.ExitStack() as stack:
            page = args.report and stack.enter_context(
                files.writing(args.report)
            )
            results = comparison.run(plan, jobs, not progress.is_quiet)
            if page:
                from rp_weigher.simulator import report

                title = pathlib.Path(cloud_path).stem
                page.write(report.render(title, plan, results))
        command.warn(LOG, outcome.notes(results))
        # Other formats are for programs, which must get only the rows.
        if args.formatter == 'table':
            self.say(*verdict.lines(results), to=self.app.stdout)
        return ['Measure', *results], outcome.table(results)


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


def _save_profile(
    path: str,
    cloud: Cloud,
    load: workload.Workload | None,
    base: Sequence[str],
) -> command.Table:
    offline.require_sim_extra('nova', 'placement', 'numpy')
    from rp_weigher.simulator import configurations
    from rp_weigher.simulator import profile

    with files.writing(path) as file:
        mix, servers = profile.derive(cloud, load, configurations.stock(base))
        json.dump(mix.to_json(), file, indent=1)
    ranked = sorted(servers, key=lambda name: (-servers[name], name))
    return ['Flavor', 'Servers'], [[n, round(servers[n], 1)] for n in ranked]
