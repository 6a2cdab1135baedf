"""``rp-weigher check``"""

import argparse
import logging
import textwrap

from rp_weigher import exceptions
from rp_weigher.check import classes
from rp_weigher.check import finding
from rp_weigher.check import run
from rp_weigher.cli import arguments
from rp_weigher.cli import command
from rp_weigher.cli import option
from rp_weigher.cloud.data import Cloud
from rp_weigher.conf import nova_conf
from rp_weigher.sandbox import progress

LOG = logging.getLogger(__name__)

_PROBLEM_WIDTH = 60


class Check(command.Lister):
    """Find mistakes in nova.conf, and in a cloud's flavors and aggregates.

    It exits with 1 if it finds an error, and with 0 for warnings alone.
    """

    options = (
        option.repeated(
            '--config-file FILE',
            'nova.conf, or a directory of *.conf',
            required=True,
        ),
        option.one_of(
            *arguments.SOURCES,
            option.switch('--offline', 'check the files alone'),
        ),
        *arguments.ADDITIONS,
        option.repeated(
            '--cyborg-config-file FILE',
            'also find devices that both a PCIe group and Nova or another '
            'Cyborg driver would hand out',
        ),
        option.value(
            '--sysfs DIR',
            "the top of the host's sysfs, such as /sys, to test its real "
            'devices against --cyborg-config-file',
        ),
        option.switch(
            '--classes',
            "list the cloud's resource classes, and whether each is scarce, "
            'in place of the problems',
        ),
    )

    def take_action(self, args: argparse.Namespace) -> command.Table:
        if args.sysfs and not args.cyborg_config_file:
            raise exceptions.Error('--sysfs needs --cyborg-config-file')
        conf = nova_conf.NovaConf(args.config_file)
        if args.classes:
            if args.offline:
                raise exceptions.Error(
                    '--classes needs a cloud: leave out --offline'
                )
            rows = classes.verdicts(_cloud(args), run.policy_of(conf))
            return ('Class', 'Scarce', 'Why'), rows
        with progress.shown('Checking the configuration'):
            found = [*run.configuration(conf), *run.installed_nova()]
        if args.cyborg_config_file:
            found += run.devices(conf, args.cyborg_config_file, args.sysfs)
        if not args.offline:
            with progress.shown('Checking the cloud'):
                cloud = _cloud(args)
                found += run.against_cloud(conf, cloud)
            rows = classes.verdicts(cloud, run.policy_of(conf))
            command.warn(LOG, map(str, rows))
        found.sort(key=lambda each: each.level != finding.ERROR)
        self.has_failed = any(each.level == finding.ERROR for each in found)
        if args.formatter == 'table':
            if not found:
                LOG.warning('No problems found.')
            found = [f._replace(problem=_wrapped(f.problem)) for f in found]
        return ('Level', 'Subject', 'Problem'), found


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
