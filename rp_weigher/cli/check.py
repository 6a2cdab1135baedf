"""``rp-weigher check``"""

import argparse
import logging
import textwrap
from typing import Any

from cliff import lister

from rp_weigher import exceptions
from rp_weigher.check import classes
from rp_weigher.check import finding
from rp_weigher.check import run
from rp_weigher.cli import arguments
from rp_weigher.cli import output
from rp_weigher.cloud.data import Cloud
from rp_weigher.conf import nova_conf
from rp_weigher.sandbox import progress

LOG = logging.getLogger(__name__)

_PROBLEM_WIDTH = 60


class Check(lister.Lister):
    """Find mistakes in nova.conf, and in a cloud's flavors and aggregates.

    It exits with 1 if it finds an error, and with 0 for warnings alone.
    """

    _has_errors = False

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        arguments.add_files(
            parser,
            '--config-file',
            'nova.conf, or a directory of *.conf',
            required=True,
        )
        source = arguments.add_cloud(parser)
        source.add_argument(
            '--offline', action='store_true', help='check the files alone'
        )
        arguments.add_files(
            parser,
            '--cyborg-config-file',
            'also find devices that both a PCIe group and Nova or another '
            'Cyborg driver would hand out',
        )
        parser.add_argument(
            '--sysfs',
            metavar='DIR',
            help="the top of the host's sysfs, such as /sys, to test its real "
            'devices against --cyborg-config-file',
        )
        parser.add_argument(
            '--classes',
            action='store_true',
            help="list the cloud's resource classes, and whether each is "
            'scarce, in place of the problems',
        )
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        return super().run(parsed_args) or int(self._has_errors)

    def take_action(self, parsed_args: argparse.Namespace) -> output.Table:
        args = parsed_args
        if args.sysfs and not args.cyborg_config_file:
            raise exceptions.Error('--sysfs needs --cyborg-config-file')
        conf = nova_conf.NovaConf(args.config_file)
        if args.classes:
            return _classes(args, conf)
        with progress.shown('Checking the configuration'):
            found = [*run.configuration(conf), *run.installed_nova()]
        if args.cyborg_config_file:
            found += run.devices(conf, args.cyborg_config_file, args.sysfs)
        if not args.offline:
            with progress.shown('Checking the cloud'):
                cloud = _cloud(args)
                found += run.against_cloud(conf, cloud)
            for row in classes.verdicts(cloud, run.policy_of(conf)):
                LOG.warning('%s', output.printable(str(row)))
        found.sort(key=lambda each: each.level != finding.ERROR)
        self._has_errors = any(each.level == finding.ERROR for each in found)
        if args.formatter == 'table':
            if not found:
                LOG.warning('No problems found.')
            found = [f._replace(problem=_wrapped(f.problem)) for f in found]
        columns = ('Level', 'Subject', 'Problem')
        return output.as_text(args.formatter, columns, found)


def _classes(
    args: argparse.Namespace, conf: nova_conf.NovaConf
) -> output.Table:
    if args.offline:
        raise exceptions.Error('--classes needs a cloud: leave out --offline')
    rows = classes.verdicts(_cloud(args), run.policy_of(conf))
    return output.as_text(args.formatter, ('Class', 'Scarce', 'Why'), rows)


def _cloud(args: argparse.Namespace) -> Cloud:
    try:
        return arguments.cloud(args, with_servers=True)
    except exceptions.ConfigError as error:
        raise exceptions.ConfigError(
            f'{error}; or use --offline or --cloud'
        ) from None


def _wrapped(text: str) -> str:
    return textwrap.fill(
        text, _PROBLEM_WIDTH, break_long_words=False, break_on_hyphens=False
    )
