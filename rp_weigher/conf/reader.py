"""Reads oslo.config files. Its errors never quote a line, or a secret."""

from collections.abc import Iterable, Sequence
import glob
import os
import re
from typing import Any

from oslo_config import cfg
from oslo_config import iniparser

from rp_weigher import exceptions

# Nova's sample file, with every option described, is a quarter of a MiB.
_MAX_BYTES = 8 * 1024 * 1024

INDENTED = 'the line after it is indented, which continues it'

Sections = dict[str, dict[str, list[str]]]


def load(paths: Sequence[str]) -> cfg.ConfigOpts:
    """Load files, and the ``*.conf`` files of directories, in order."""
    found = list(expand(paths))
    for path in found:
        sections(path)
    conf = cfg.ConfigOpts()
    try:
        conf(
            [],
            default_config_files=found,
            default_config_dirs=[],
            use_env=False,
        )
    except cfg.Error as error:
        raise exceptions.ConfigError(f'{", ".join(paths)}: {error}') from None
    return conf


def sections(path: str) -> Sections:
    """Return everything in a file, including what no option reads."""
    found: Sections = {}
    try:
        if os.path.getsize(path) > _MAX_BYTES:
            raise exceptions.ConfigError(
                f'{path} is over {_MAX_BYTES >> 20} MiB: name a '
                f'configuration file'
            )
        cfg.ConfigParser(path, found).parse()
    except OSError as error:
        raise exceptions.ConfigError(
            f'cannot read {path}: {error.strerror}; check the path, and that '
            f'this user may read it'
        ) from None
    except UnicodeDecodeError:
        raise exceptions.ConfigError(
            f'{path} is not UTF-8 text: save it as UTF-8'
        ) from None
    except iniparser.ParseError as error:
        # The line is not quoted, because it may hold a password.
        cause = error.msg
        if (error.line or '').startswith('\ufeff'):
            cause = 'OpenStack services refuse a byte order mark (BOM)'
        raise exceptions.ConfigError(
            f'{path}, line {error.lineno}: {cause}; correct that line'
        ) from None
    return found


def value(conf: cfg.ConfigOpts, section: str, option: cfg.Opt) -> Any:
    """Read an option, registering it unless its service has done so."""
    if section not in conf or option.dest not in conf[section]:
        conf.register_opt(option, group=section)
    return registered_value(conf, section, option.dest)


def registered_value(
    conf: cfg.ConfigOpts, section: str | None, name: str
) -> Any:
    option = f'[{section or "DEFAULT"}] {name}'
    try:
        return (conf[section] if section else conf)[name]
    except cfg.NoSuchOptError:
        raise exceptions.ConfigError(
            f'{option} has a $ that names no option known here: write $$ '
            f'for a dollar sign, or write the value out'
        ) from None
    except (cfg.Error, ValueError) as error:
        cause = str(error).rpartition(' is not valid: ')[2]
        # The next line may be anything, a password included.
        if re.search(r'\\n|\n', cause):
            cause = INDENTED
        raise exceptions.ConfigError(
            f'{option} is not valid: {cause}'
        ) from None


def expand(paths: Sequence[str]) -> Iterable[str]:
    """Replace each directory with its ``*.conf`` files."""
    for path in map(os.path.expanduser, paths):
        if not os.path.isdir(path):
            yield path
        elif os.access(path, os.R_OK | os.X_OK):
            yield from sorted(glob.glob(f'{glob.escape(path)}/*.conf'))
        else:
            raise exceptions.ConfigError(
                f'cannot list {path}: let this user read it'
            )
