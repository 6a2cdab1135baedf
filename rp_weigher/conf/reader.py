"""Reads oslo.config files. Its errors never quote a line, or a secret."""

from collections.abc import Iterable, Iterator, Sequence
import glob
import io
import os
import re
from typing import Any, NamedTuple

from oslo_config import cfg
from oslo_config import iniparser

from rp_weigher import exceptions
from rp_weigher import files

# Nova's sample file, with every option described, is a quarter of a MiB.
_MAX_MIB = 8

INDENTED = 'the line after it is indented, which continues it'
_SYNTAX = (
    'write "[section]" or "option = value", with no indent, in UTF-8 with no '
    'byte order mark'
)

COMMENT = (
    'the comment after its value is read as part of the value: move it to a '
    'line of its own'
)


class Line(NamedTuple):
    """One ``option = value``, whether or not any option has that name."""

    path: str
    number: int
    section: str
    name: str
    value: str  # it may be a secret

    @property
    def place(self) -> str:
        return f'{self.path}, line {self.number}'

    @property
    def word(self) -> str:
        """Safe to quote: without "=", a name may run on into its value."""
        return self.name.split()[0]

    @property
    def has_comment(self) -> bool:
        return bool(re.search(r'(^|\s)#|\s;', self.value))


def load(paths: Sequence[str]) -> cfg.ConfigOpts:
    """Load files, and the ``*.conf`` files of directories, in order."""
    found = list(expand(paths))
    for path in found:
        _read(path)
    conf = cfg.ConfigOpts()
    parse(
        conf,
        [],
        default_config_files=found,
        default_config_dirs=[],
        use_env=False,
    )
    return conf


def parse(conf: cfg.ConfigOpts, argv: Sequence[str], **settings: Any) -> None:
    """Call ``conf``, which reads the command line and the files it names."""
    try:
        conf(argv, **settings)
    except cfg.ConfigFileParseError as error:
        # oslo.config's own message quotes the line, so find it again.
        _read(error.config_file)
        raise exceptions.ConfigError(
            f'{error.config_file} cannot be parsed: {_SYNTAX}'
        ) from None
    except UnicodeError:
        raise exceptions.ConfigError(
            'a file given with --config-file or --config-dir cannot be read '
            'as text: save it as UTF-8, and run in a UTF-8 locale'
        ) from None
    except (cfg.Error, OSError) as error:
        raise exceptions.ConfigError(
            f'cannot read the configuration: {error}'
        ) from None


def lines(paths: Iterable[str]) -> list[Line]:
    """Of files, and of the ``*.conf`` files of directories, in order."""
    return [line for path in expand(paths) for line in _read(path)]


def overridden(found: Sequence[Line]) -> Iterator[tuple[Line, str]]:
    """Each line that a later one of its file undoes, with words for that.

    To override another file is what a later file is for.
    """
    last = {(line.path, line.section, line.name): line for line in found}
    for line in found:
        winner = last[line.path, line.section, line.name]
        if winner.value != line.value:
            yield (
                line,
                f'is lost, because line {winner.number} sets it again: keep '
                f'one line, with commas between the entries of a list',
            )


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


def expand(paths: Iterable[str]) -> Iterator[str]:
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


class _Parser(iniparser.BaseParser):
    """As oslo.config's own, but it keeps the lines' numbers."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self._path = path
        self._section: str | None = None

    def new_section(self, section: str) -> None:
        self._section = section if section == 'DEFAULT' else section.lower()

    def assignment(self, key: str, value: list[str]) -> None:
        # It is called on reaching the line after the value.
        number = self.lineno - len(value)
        if self._section is None:
            raise iniparser.ParseError(
                'Section must be started before assignment', number, ''
            )
        self.lines.append(
            Line(self._path, number, self._section, key, '\n'.join(value))
        )


def _read(path: str) -> list[Line]:
    parser = _Parser(path)
    try:
        # Not utf-8-sig: a file that the services refuse must fail here too.
        text = io.StringIO(files.read(path, _MAX_MIB, 'utf-8'), newline=None)
        parser.parse([*text, ''])
    except exceptions.Error as error:
        raise exceptions.ConfigError(str(error)) from None
    except iniparser.ParseError as error:
        # The line is not quoted, because it may hold a password.
        raise exceptions.ConfigError(
            f'{path}, line {error.lineno}: {error.msg}; {_SYNTAX}'
        ) from None
    return parser.lines
