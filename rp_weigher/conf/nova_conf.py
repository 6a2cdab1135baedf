"""Reads the scheduling part of an operator's nova.conf, without Nova.

Only that part is ever handed to oslo.config, so no credential is loaded and
no ``config_source`` is fetched.
"""

from collections.abc import Iterator, Sequence
import contextlib
import importlib.util
import pathlib
import re
import socket
import tempfile
from typing import Any, NamedTuple

from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher.conf import options
from rp_weigher.conf import plugins
from rp_weigher.conf import policies
from rp_weigher.conf import reader
from rp_weigher.scoring.policy import Policy

NOVA_WEIGHERS = 'nova.scheduler.weights.all_weighers'
OUR_WEIGHERS = (
    'rp_weigher.all_weighers',
    'rp_weigher.ResourceProviderWeigher',
    'rp_weigher.nova_plugin.weigher.ResourceProviderWeigher',
)

# section -> the keys that bear on scheduling
_SCHEDULING = {
    'DEFAULT': 'pci_alias|default_availability_zone',
    options.GROUP: '.*',
    'scheduler': '.*',
    'metrics': '.*',
    'pci': 'alias',
    'libvirt': 'images_type',
    'compute': 'packing_host_numa_cells_allocation_strategy',
    'workarounds': (
        'disable_fallback_pcpu_query|skip_hypervisor_version_check_on_lm'
    ),
}

_MAX_DEPTH = 10
_MAX_LENGTH = 100_000

# oslo.config's syntax. The first two stand for a dollar sign.
_NAME = r'[_a-z][._a-z0-9]*'
_REFERENCE = re.compile(rf'\\\$|\$\$|\$({_NAME})|\$\{{({_NAME})\}}', re.I)
# What may be filled in. Any other option may be a secret.
_HARMLESS = {
    'DEFAULT': 'state_path|pybasedir|instances_path|log_dir|tempdir|host|'
    'my_ip|default_availability_zone',
    options.GROUP: f'{options.PREFIX}.*|.*_multiplier',
}


class Key(NamedTuple):
    """Where something is set. Its value may be a secret, so is not here."""

    path: str
    section: str
    name: str


class NovaConf:
    """Files, and directories of ``*.conf``; the last one wins, as in Nova.

    Everything here raises ConfigError, naming the file or the option.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = list(paths)
        lines = reader.lines(paths)
        self.keys = list(
            dict.fromkeys(Key(n.path, n.section, n.name) for n in lines)
        )
        # The lines that bear on scheduling, as they are written.
        self.lines = [
            line
            for line in lines
            if re.fullmatch(_SCHEDULING.get(line.section, ''), line.name)
        ]
        known = _References(lines)
        self._text = ''.join(_as_text(n, known.fill(n)) for n in self.lines)
        with self.scheduling_file() as path:
            self._conf = reader.load([path])

    @contextlib.contextmanager
    def scheduling_file(self) -> Iterator[str]:
        """A temporary nova.conf that is safe to give to a LocalScheduler."""
        with tempfile.TemporaryDirectory(prefix='rp-weigher-') as directory:
            path = pathlib.Path(directory, 'nova.conf')
            path.write_text(self._text, 'utf-8')
            yield str(path)

    def get(self, section: str, option: cfg.Opt) -> Any:
        value = reader.value(self._conf, section, option)
        # Our own messages quote a bad value.
        parts = value if isinstance(value, list) else [value]
        if option.dest.startswith(options.PREFIX) and any(
            re.search(r'\n.*=', str(part)) for part in parts
        ):
            raise exceptions.ConfigError(
                f'[{section}] {option.dest} is not valid: {reader.INDENTED}'
            )
        return value

    def weight_classes(self) -> list[str]:
        option = cfg.ListOpt('weight_classes', default=[NOVA_WEIGHERS])
        return list(self.get(options.GROUP, option))

    def has_plugin(self) -> bool:
        return not set(OUR_WEIGHERS).isdisjoint(self.weight_classes())

    def policy(self) -> Policy:
        return policies.to_policy(
            {
                option.dest.removeprefix(options.PREFIX): self.get(
                    options.GROUP, option
                )
                for option in options.build(plugins.rules())
            }
        )

    def has_remote_source(self) -> bool:
        return any(
            key[1:] == ('DEFAULT', 'config_source') for key in self.keys
        )


def _as_text(line: reader.Line, value: str) -> str:
    # The parser takes one pair of quotes off the first line.
    first, *rest = value.split('\n')
    quoted = '\n  '.join([f'"{first}"', *rest])
    return f'[{line.section}]\n{line.name} = {quoted}\n'


def is_meant_as_ours(path: str) -> bool:
    """Of an entry of ``weight_classes``, however it is misspelt."""
    return path.lower().replace('-', '_').startswith('rp_weig')


class _References:
    """Fills in the ``$name`` in a value, as the scheduler would.

    What it cannot fill in, it leaves for oslo.config to fill or refuse.
    """

    def __init__(self, lines: Sequence[reader.Line]) -> None:
        self._values = _nova_defaults() | {
            (line.section, line.name): line.value
            for line in lines
            if re.fullmatch(_HARMLESS.get(line.section, ''), line.name)
        }
        self._filled: dict[tuple[str, str], str] = {}

    def fill(self, line: reader.Line) -> str:
        try:
            return self._fill(line.section, line.value, 0)
        except OverflowError:
            raise exceptions.ConfigError(
                f'{line.place}: the $ in [{line.section}] {line.word} leads '
                f'round in a circle, through over {_MAX_DEPTH} options or to '
                f'over {_MAX_LENGTH} characters: write the value out'
            ) from None

    def _fill(self, section: str, text: str, depth: int) -> str:
        added = 0

        def value_of(match: re.Match[str]) -> str:
            nonlocal added
            group, _, name = (match[1] or match[2] or '').rpartition('.')
            keys = [(group, name)]
            if not group:
                keys = [(section, name), ('DEFAULT', name)]
            key = next(filter(self._values.__contains__, keys), None)
            if key is None:
                return match[0]
            if depth == _MAX_DEPTH:
                raise OverflowError
            if key not in self._filled:
                value = self._fill(key[0], self._values[key], depth + 1)
                self._filled[key] = value
            added += len(self._filled[key])
            if added > _MAX_LENGTH:
                raise OverflowError
            return self._filled[key]

        return _REFERENCE.sub(value_of, text)


def _nova_defaults() -> dict[tuple[str, str], str]:
    """Nova's, as they are on this machine."""
    found = {
        'state_path': '$pybasedir',
        'instances_path': '$state_path/instances',
        'host': socket.gethostname(),
    }
    if (nova := importlib.util.find_spec('nova')) and nova.origin:
        found['pybasedir'] = str(pathlib.Path(nova.origin).parents[1])
    return {('DEFAULT', name): value for name, value in found.items()}
