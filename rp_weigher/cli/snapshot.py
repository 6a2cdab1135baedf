"""``rp-weigher snapshot``"""

import argparse
from collections.abc import Callable, Sequence
import datetime
from typing import Any

from cliff import show
from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.cli import arguments
from rp_weigher.cli import command
from rp_weigher.cli import load_from
from rp_weigher.cli import option
from rp_weigher.cloud import anonymize
from rp_weigher.cloud import capture_placement
from rp_weigher.cloud import snapshot
from rp_weigher.cloud.data import Cloud
from rp_weigher.conf import nova_conf
from rp_weigher.conf import options

MAX_HISTORY_DAYS = 3650


class Snapshot(command.Command, show.ShowOne):
    """Save a cloud's hosts, providers, flavors and servers in one file.

    It only reads from the cloud. It exits with 1 if a cell is left out.
    """

    options = (
        option.value('file', 'the JSON file to write'),
        option.one_of(arguments.OS_CLOUD, arguments.FROM_DATABASE),
        option.repeated(
            '--config-file FILE',
            "the scheduler's nova.conf, or a directory of *.conf: it names "
            'the databases, and the topology levels that --anonymize keeps',
        ),
        load_from.argument(),
        option.whole(
            '--history DAYS',
            'also save the servers that were deleted in the last DAYS days, '
            'for simulate to replay',
            low=1,
            high=MAX_HISTORY_DAYS,
        ),
        option.switch(
            '--anonymize',
            'replace the names and UUIDs of hosts, providers, aggregates, '
            'zones, projects, flavors, servers, groups and physical networks, '
            'and free text',
        ),
        option.whole(
            '--concurrency N',
            f'requests at a time, 1 to {capture_placement.MAX_CONCURRENCY}',
            low=1,
            high=capture_placement.MAX_CONCURRENCY,
            default=capture_placement.CONCURRENCY,
        ),
    )

    def take_action(
        self, args: argparse.Namespace
    ) -> tuple[Sequence[str], Sequence[Any]]:
        if args.config_file and not (args.from_database or args.anonymize):
            raise exceptions.Error(
                '--config-file is for --from-database or --anonymize: add '
                'one, or leave it out'
            )
        hide = _anonymizer(args.config_file) if args.anonymize else None
        now = datetime.datetime.now(datetime.timezone.utc)
        taken_at = now.isoformat(timespec='seconds')
        since = None
        if args.history:
            since = (now - datetime.timedelta(args.history)).timestamp()
        with files.writing(args.file, private=True) as file:
            cloud = arguments.live_cloud(args, True, args.concurrency, since)
            _refuse_empty(cloud, args.file)
            if hide:
                cloud = hide(cloud)
            text = snapshot.dumps(cloud, taken_at)
            if len(text) > snapshot.MAX_MIB * 2**20:
                raise exceptions.Error(
                    f'{args.file} would be over the limit of '
                    f'{snapshot.MAX_MIB} MiB, and is left as it was: ask for '
                    f'less --history'
                )
            file.write(text)
        self.has_failed = bool(cloud.down_cells)
        summary = {
            'file': args.file,
            'taken_at': taken_at,
            'hosts': len(cloud.hosts),
            'providers': len(cloud.providers),
            'aggregates': len(cloud.aggregates),
            'flavors': len(cloud.flavors),
            'servers': len(cloud.servers),
            'server_groups': len(cloud.server_groups),
            'deleted_servers': len(cloud.deleted),
            'down_cells': cloud.down_cells,
        }
        return list(summary), list(summary.values())


def _anonymizer(config_files: Sequence[str]) -> Callable[[Cloud], Cloud]:
    conf = nova_conf.NovaConf(config_files)
    levels = conf.get(
        options.GROUP, cfg.ListOpt(f'{options.PREFIX}topology_levels')
    )
    zone = conf.get('DEFAULT', cfg.StrOpt('default_availability_zone'))
    return lambda real: anonymize.cloud(
        real, levels or (), zone or anonymize.DEFAULT_ZONE
    )


def _refuse_empty(cloud: Cloud, path: str) -> None:
    """A cloud without hosts is far more likely the wrong address."""
    if not cloud.providers:
        cause = 'Placement lists no provider: check its address and region'
    elif cloud.hosts:
        return
    elif cloud.down_cells:
        cause = "no cell with hosts answered: check the cells' databases"
    else:
        cause = (
            "none of Nova's hosts is in Placement: check that both addresses "
            'are those of one cloud'
        )
    raise exceptions.Error(f'{cause}; {path} is left as it was')
