"""The options that several commands have, and the cloud that they name."""

import argparse
from collections.abc import Iterator
import contextlib
import importlib.util
from typing import TYPE_CHECKING

from rp_weigher import exceptions
from rp_weigher.cli import load_from
from rp_weigher.cli import option
from rp_weigher.clients import sign_in
from rp_weigher.cloud import additions
from rp_weigher.cloud import capture
from rp_weigher.cloud import capture_placement
from rp_weigher.cloud import loader
from rp_weigher.cloud import snapshot
from rp_weigher.cloud.data import Cloud
from rp_weigher.conf import nova_conf
from rp_weigher.sandbox import progress
from rp_weigher.sandbox.nova import offline

if TYPE_CHECKING:
    from rp_weigher.sandbox.workbench import Workbench

OS_CLOUD = option.value(
    '--os-cloud NAME',
    'a cloud in clouds.yaml (default: OS_CLOUD, or else the other OS_* '
    'variables)',
)
FROM_DATABASE = option.switch(
    '--from-database',
    'read the live cloud from the databases that --config-file names, with '
    'the NUMA nodes and PCI devices that no API shows',
)
CLOUD_FILE = option.value(
    '--cloud FILE',
    'a snapshot, or a description in a .yaml file',
    action=option.OneFile,
)
_SNAPSHOT = option.value(
    '--snapshot FILE', 'a snapshot, whatever its name', action=option.OneFile
)
# A command that offers these must also have --config-file.
SOURCES = OS_CLOUD, FROM_DATABASE, CLOUD_FILE, _SNAPSHOT
ADDITIONS = (
    option.repeated(
        '--add FILE', 'a description whose hosts and flavors join the cloud'
    ),
    option.repeated(
        '--enable HOST_OR_AGGREGATE',
        'count these disabled hosts, such as a reserve, as enabled',
    ),
)
CLOUD = option.one_of(*SOURCES), *ADDITIONS
CONFIG_FILE = option.repeated(
    '--config-file FILE', "the scheduler's nova.conf, or a directory of *.conf"
)
WORKBENCH = *CLOUD, CONFIG_FILE, load_from.argument()
REQUEST = (
    option.value(
        '--project-id ID',
        'count for this project (default: one with no hosts of its own)',
    ),
    option.switch(
        '--boot-from-volume',
        "count servers whose root disk is a volume, not the flavor's",
    ),
)


def require_metrics_extra(args: argparse.Namespace) -> None:
    if args.prometheus and not importlib.util.find_spec('prometheus_client'):
        raise exceptions.Error(
            '--prometheus needs prometheus_client: install the "metrics" '
            'extra, with pip install ".[metrics]" in the source tree'
        )


def extended(cloud: Cloud, args: argparse.Namespace) -> Cloud:
    """As the options of ADDITIONS say."""
    additions.add(cloud, args.add)
    return additions.enable(cloud, args.enable)


def cloud_from_file(args: argparse.Namespace) -> Cloud | None:
    """None if the options mean a live cloud."""
    if args.snapshot is not None:
        return extended(snapshot.load(args.snapshot), args)
    if args.cloud is not None:
        return extended(loader.load(args.cloud), args)
    return None


def cloud(
    args: argparse.Namespace,
    with_servers: bool = True,
    since: float | None = None,
) -> Cloud:
    """The one that the options of CLOUD name.

    A live cloud is read much sooner without its servers.
    """
    if found := cloud_from_file(args):
        return _with_load(found, args)
    return extended(live_cloud(args, with_servers, since=since), args)


def _with_load(cloud: Cloud, args: argparse.Namespace) -> Cloud:
    if path := getattr(args, 'load_from', None):
        load_from.add_to(cloud, path)
    return cloud


def live_cloud(
    args: argparse.Namespace,
    with_servers: bool = True,
    concurrency: int = capture_placement.CONCURRENCY,
    since: float | None = None,
) -> Cloud:
    if not args.from_database:
        services = sign_in.connect(args.os_cloud)
        found = capture.cloud(*services, concurrency, with_servers, since)
        return _with_load(found, args)
    if not args.config_file:
        raise exceptions.Error(
            "--from-database needs --config-file, with the scheduler's "
            'nova.conf'
        )
    offline.require_sim_extra('nova')
    from rp_weigher.databases import capture as from_database

    found = from_database.cloud(
        args.config_file, concurrency, with_servers, since
    )
    return _with_load(found, args)


@contextlib.contextmanager
def opened_workbench(
    args: argparse.Namespace,
    with_servers: bool = True,
    since: float | None = None,
) -> Iterator['Workbench']:
    conf = nova_conf.NovaConf(args.config_file)
    offline.require_sim_extra('nova', 'placement', 'numpy')
    with progress.shown('Working'):
        found = cloud(args, with_servers, since)
        from rp_weigher.sandbox import workbench

        with workbench.opened(found, conf) as bench:
            yield bench
