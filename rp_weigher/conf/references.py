"""Fills in the ``$name`` in a value of nova.conf, as the scheduler would."""

from collections.abc import Sequence
import importlib.util
import pathlib
import re
import socket

from rp_weigher import exceptions
from rp_weigher.conf import options
from rp_weigher.conf import reader

MAX_DEPTH = 10
MAX_LENGTH = 100_000

# oslo.config's syntax. The first two stand for a dollar sign.
_NAME = r'[_a-z][._a-z0-9]*'
_REFERENCE = re.compile(rf'\\\$|\$\$|\$({_NAME})|\$\{{({_NAME})\}}', re.I)
# What may be filled in. Any other option may be a secret.
_HARMLESS = {
    'DEFAULT': 'state_path|pybasedir|instances_path|log_dir|tempdir|host|'
    'my_ip|default_availability_zone',
    options.GROUP: f'{options.PREFIX}.*|.*_multiplier',
}


class References:
    """What it cannot fill in, it leaves for oslo.config to fill or refuse."""

    def __init__(self, lines: Sequence[reader.Line]) -> None:
        self._values = _defaults() | {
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
                f'round in a circle, through over {MAX_DEPTH} options or to '
                f'over {MAX_LENGTH} characters: write the value out'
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
            if depth == MAX_DEPTH:
                raise OverflowError
            if key not in self._filled:
                value = self._fill(key[0], self._values[key], depth + 1)
                self._filled[key] = value
            added += len(self._filled[key])
            if added > MAX_LENGTH:
                raise OverflowError
            return self._filled[key]

        return _REFERENCE.sub(value_of, text)


def _defaults() -> dict[tuple[str, str], str]:
    """Nova's, as they are on this machine."""
    found = {
        'state_path': '$pybasedir',
        'instances_path': '$state_path/instances',
        'host': socket.gethostname(),
    }
    if (nova := importlib.util.find_spec('nova')) and nova.origin:
        found['pybasedir'] = str(pathlib.Path(nova.origin).parents[1])
    return {('DEFAULT', name): value for name, value in found.items()}
