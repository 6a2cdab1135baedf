"""Reads the configuration, and says what is wrong without quoting secrets."""

from collections.abc import Collection, Iterator, Mapping, Sequence
import contextlib
from importlib import metadata
import math
import os

from keystoneauth1 import exceptions as ks_exceptions
from keystoneauth1 import loading as ks_loading
from oslo_config import cfg
from oslo_log import log as logging

from rp_weigher import exceptions
from rp_weigher.conf import reader
from rp_weigher.pressure import conf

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

_OWN_SECTIONS = ('pressure', 'prometheus')
# A name this like one of ours is a slip.
_ALIKE = 0.8

# By section, the names of its options.
_Known = Mapping[str, Collection[str]]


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
    """Describe what oslo.config passes over or misreads in silence.

    The agent may share its files with Nova, so what is merely unknown is a
    mistake only in the agent's own sections. oslo-config-validator would
    refuse all of Nova's options, and has no API, line numbers or suggestions.
    """
    paths = reader.expand([*config.config_file, *config.config_dirs])
    lines = reader.lines(filter(os.path.isfile, paths))
    known = _known(lines)
    sections = dict.fromkeys((line.path, line.section) for line in lines)
    misspelt = set()
    for path, section in sections:
        meant = exceptions.closest(section, known, _ALIKE)
        if meant and section not in known:
            misspelt.add(section)
            yield f'{path}: [{section}] is not read: did you mean [{meant}]?'
    ours = []
    for line in lines:
        if line.name in known.get(line.section, ()):
            ours.append(line)
        elif line.section not in misspelt and (problem := _stray(line, known)):
            yield f'{line.place}: in [{line.section}], {problem}'
    for line in ours:
        # PromQL has comments of its own, and a secret may hold anything.
        is_free = line.name.endswith(('_query', 'password', 'token', 'secret'))
        if line.has_comment and not is_free:
            yield f'{line.place}: {line.name}: {reader.COMMENT}'
    for line, problem in reader.overridden(ours):
        yield f'{line.place}: {line.name} {problem}'


def _stray(line: reader.Line, known: _Known) -> str | None:
    homes = {
        'pressure': conf.PRESSURE_OPTS,
        'prometheus': conf.PROMETHEUS_OPTS,
        'DEFAULT': conf.DEFAULT_OPTS,
    }
    for home, options in homes.items():
        # Another service's section may have its own "url" or "interval".
        is_ours = line.section in known or line.name.endswith('_threshold')
        if is_ours and any(line.name == each.dest for each in options):
            return f'{line.name} is ignored: move it to [{home}]'
    names = known.get(line.section, ())
    is_slip = exceptions.closest(line.word, names, _ALIKE)
    if line.section in _OWN_SECTIONS or is_slip:
        return exceptions.no_such('option', line.word, names)
    return None


def _known(lines: list[reader.Line]) -> _Known:
    options = dict(conf.list_opts())
    for line in lines:
        if line.name == 'auth_type' and line.section in options:
            # Connecting names an auth_type that does not exist.
            with contextlib.suppress(ks_exceptions.NoMatchingPlugin):
                more = ks_loading.get_auth_plugin_conf_options(line.value)
                options[line.section] += more
    return {
        section: {option.dest for option in listed}
        | {
            old.name.replace('-', '_')
            for option in listed
            for old in option.deprecated_opts
            if old.name
        }
        for section, listed in options.items()
    }
