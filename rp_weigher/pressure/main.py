"""The entry point of ``rp-weigher-pressure-agent``."""

from collections.abc import Sequence
import logging as std_logging
import sys

from oslo_config import cfg
from oslo_log import log as logging
from stevedore import extension

from rp_weigher import exceptions
from rp_weigher.clients import placement
from rp_weigher.pressure import agent
from rp_weigher.pressure import conf
from rp_weigher.pressure import config_file
from rp_weigher.pressure import connect
from rp_weigher.pressure import daemon
from rp_weigher.pressure import load
from rp_weigher.pressure import scopes
from rp_weigher.pressure import source
from rp_weigher.pressure import writer
from rp_weigher.scoring import cpu_load
from rp_weigher.scoring.policy import MEASURED_TRAITS

LOG = logging.getLogger(__name__)

_NAMESPACE = 'rp_weigher.pressure_sources'


def main(argv: Sequence[str] | None = None) -> int:
    try:
        config = config_file.load(sys.argv[1:] if argv is None else argv)
        _set_up_logging(config)
        errors = _run(config)
    except exceptions.Error as error:
        errors = [str(error)]
    except KeyboardInterrupt:
        errors = ['interrupted']
    for message in errors:
        print(f'{config_file.PROGRAM}: {message}', file=sys.stderr)
    return 1 if errors else 0


def build_agent(config: cfg.ConfigOpts) -> agent.Agent:
    policy = conf.load_policy(config)
    meter = _source_class(config)(config)
    client = placement.Client(connect.to_placement(config))
    scope: scopes.Scope = (
        scopes.RootProviders(client)
        if meter.covers_fleet
        else scopes.OwnHost(client, config.host)
    )
    options, publisher = config.pressure, None
    if options.publish_load:
        publisher = load.Publisher(
            meter,
            scope,
            writer.Writer(client, config.dry_run, cpu_load.TRAITS),
            load.Times(
                options.load_interval,
                options.load_window,
                options.stale_after,
                min(options.stale_after, options.clear_after),
            ),
        )
    trait_writer = writer.Writer(client, config.dry_run, source.TRAITS)
    return agent.Agent(meter, scope, trait_writer, policy, publisher)


def _run(config: cfg.ConfigOpts) -> list[str]:
    if config['clear']:
        return _clear(config)
    for message in config_file.find_unknown_options(config):
        LOG.warning('%s', message)
    worker = build_agent(config)
    if not config.once:
        return daemon.run(worker, config.pressure.interval)
    report = worker.run_cycle()
    daemon.ProblemLog().update(report.warnings, [])
    if report.waiting:
        LOG.warning(
            '%d trait(s) did not change, as one cycle cannot show that a '
            'state lasts; for --once, set [pressure] raise_after and '
            'clear_after to 0',
            report.waiting,
        )
    return report.errors


def _clear(config: cfg.ConfigOpts) -> list[str]:
    """Only the providers that its source speaks for."""
    client = placement.Client(connect.to_placement(config))
    if _source_class(config).covers_fleet:
        holders = scopes.find_all_holders(client, MEASURED_TRAITS)
    else:
        holders = scopes.OwnHost(client, config.host).find_holders(
            MEASURED_TRAITS
        )
    LOG.info(
        '%d provider(s) have pressure or load traits',
        sum(map(bool, holders.values())),
    )
    trait_writer = writer.Writer(client, config.dry_run, MEASURED_TRAITS)
    return trait_writer.clear(holders, '--clear').errors


def _source_class(config: cfg.ConfigOpts) -> type[source.Source]:
    name = config.pressure.source
    installed: extension.ExtensionManager[source.Source]
    installed = extension.ExtensionManager(_NAMESPACE)
    if name not in installed:
        raise exceptions.ConfigError(
            f'[pressure] source is {name!r}, which is not installed: use '
            f'{" or ".join(sorted(installed.names()))}'
        )
    return installed[name].plugin


def _set_up_logging(config: cfg.ConfigOpts) -> None:
    try:
        logging.setup(config, 'rp-weigher', fix_eventlet=False)
    except (OSError, ValueError, logging.LogConfigError) as error:
        raise exceptions.ConfigError(
            f'cannot start the log: {error}; check the [DEFAULT] log options'
        ) from None
    if not config.debug:
        # It warns on every attempt during an outage that we report once.
        std_logging.getLogger('keystoneauth').setLevel(std_logging.ERROR)
