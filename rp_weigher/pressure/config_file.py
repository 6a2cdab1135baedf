"""Reads the configuration, and says what is wrong without quoting secrets."""

from collections.abc import Iterator, Sequence
import difflib
from importlib import metadata
import math
import os
import re

from oslo_config import cfg
from oslo_log import log as logging

from rp_weigher import exceptions
from rp_weigher.conf import reader
from rp_weigher.pressure import conf as pressure_conf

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
        help='Remove the four pressure traits from every provider in '
        'Placement, and exit.',
    ),
]


def load(argv: Sequence[str]) -> cfg.ConfigOpts:
    conf = cfg.ConfigOpts()
    conf.register_cli_opts(_CLI_OPTS)
    logging.register_options(conf)
    pressure_conf.register_opts(conf)
    try:
        conf(
            argv,
            project='rp-weigher',
            prog=PROGRAM,
            version=metadata.version('rp-weigher'),
            description='Set CUSTOM_PRESSURE_* traits on struggling hosts.',
        )
    except cfg.ConfigFileParseError as error:
        raise exceptions.ConfigError(_describe_syntax(error)) from None
    except UnicodeError:
        raise exceptions.ConfigError(
            'a file given with --config-file or --config-dir cannot be read '
            'as text: save it as UTF-8, and run in a UTF-8 locale'
        ) from None
    except SystemExit as error:
        # Older oslo.config prints a bad value's error, then exits with 0.
        raise SystemExit(1 if error.code is None else error.code) from None
    except (cfg.Error, OSError) as error:
        raise exceptions.ConfigError(
            f'cannot read the configuration: {error}'
        ) from None
    for name in conf:
        read_option(conf, None, name)
    for group in ('pressure', 'prometheus', 'placement'):
        for name in conf[group]:
            read_option(conf, group, name)
    return conf


def read_option(conf: cfg.ConfigOpts, group: str | None, name: str) -> object:
    """Return an option's value, or say how to fix it."""
    value = reader.registered_value(conf, group, name)
    if isinstance(value, float) and math.isnan(value):
        raise exceptions.ConfigError(
            f'[{group or "DEFAULT"}] {name} is not valid: give a number'
        )
    return value


def find_unknown_options(conf: cfg.ConfigOpts) -> Iterator[str]:
    """Describe keys in [pressure] that oslo.config passes over in silence."""
    known = sorted(conf.pressure)
    paths = reader.expand([*conf.config_file, *conf.config_dirs])
    for path in filter(os.path.isfile, paths):
        for section, options in reader.sections(path).items():
            if section.lower() != 'pressure':
                continue
            for key in sorted(options.keys() - known):
                close = difflib.get_close_matches(key.lower(), known, n=1)
                hint = f'; did you mean {close[0]}?' if close else ''
                yield f'{path}: [pressure] has no option {key!r}{hint}'


def _describe_syntax(error: cfg.ConfigFileParseError) -> str:
    if '\\ufeff' in str(error):
        return (
            f'{error.config_file} starts with a byte-order mark: save it as '
            f'UTF-8 without one'
        )
    # The rest of oslo.config's message is the line, perhaps a password.
    found = re.search(r""":(\d+), (.*?): ['"]""", str(error))
    place = f', line {found[1]}: {found[2]}' if found else ' cannot be parsed'
    return (
        f'{error.config_file}{place}: write "[section]" or "option = value", '
        f'with no indent'
    )
