"""Reads the configuration, and says what is wrong without quoting secrets."""

from collections.abc import Iterator, Sequence
from importlib import metadata
import math
import os

from oslo_config import cfg
from oslo_log import log as logging

from rp_weigher import exceptions
from rp_weigher.conf import reader
from rp_weigher.pressure import conf
from rp_weigher.pressure import mistakes

PROGRAM = 'rp-weigher-pressure-agent'

_CLI_OPTS: list[cfg.Opt] = [
    cfg.BoolOpt(
        'once',
        default=False,
        help='Run one cycle, and leave the traits as it set them.',
    ),
    cfg.BoolOpt(
        'dry-run',
        default=False,
        help='Log what would change, and write nothing to Placement.',
    ),
    cfg.BoolOpt(
        'clear',
        default=False,
        help='Remove the pressure and load traits from this host, or with a '
        'source for the fleet from every provider, and exit.',
    ),
]


def load(argv: Sequence[str]) -> cfg.ConfigOpts:
    config = cfg.ConfigOpts()
    config.register_cli_opts(_CLI_OPTS)
    logging.register_options(config)
    conf.register_opts(config)
    try:
        reader.parse(
            config,
            argv,
            project='rp-weigher',
            prog=PROGRAM,
            version=metadata.version('rp-weigher'),
            description="Publish hosts' load and pressure as traits.",
        )
    except SystemExit as error:
        # Older oslo.config prints a bad value's error, then exits with 0.
        raise SystemExit(1 if error.code is None else error.code) from None
    for group in (None, 'pressure', 'prometheus', 'placement', 'compute'):
        for name in config[group] if group else config:
            read_option(config, group, name)
    return config


def read_option(
    config: cfg.ConfigOpts, group: str | None, name: str
) -> object:
    """Return an option's value, or say how to fix it."""
    value = reader.registered_value(config, group, name)
    if isinstance(value, float) and math.isnan(value):
        raise exceptions.ConfigError(
            f'[{group or "DEFAULT"}] {name} is not valid: give a number'
        )
    return value


def find_unknown_options(config: cfg.ConfigOpts) -> Iterator[str]:
    """Describe what oslo.config passes over or misreads in silence."""
    paths = reader.expand([*config.config_file, *config.config_dirs])
    return mistakes.find(reader.lines(filter(os.path.isfile, paths)))
