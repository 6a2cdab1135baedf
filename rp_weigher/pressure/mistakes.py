"""Finds the lines that oslo.config passes over or misreads, in silence.

The agent may share its files with Nova, so what is merely unknown is a mistake
only in the agent's own sections. oslo-config-validator would refuse all of
Nova's options, and has no API, line numbers or suggestions.
"""

from collections.abc import Collection, Iterator, Mapping
import contextlib
import difflib

from keystoneauth1 import exceptions as ks_exceptions
from keystoneauth1 import loading as ks_loading

from rp_weigher import exceptions
from rp_weigher.conf import reader
from rp_weigher.pressure import conf

_OWN_SECTIONS = ('pressure', 'prometheus')
# A name this like one of ours is a slip.
_ALIKE = 0.8

# By section, the names of its options.
_Known = Mapping[str, Collection[str]]


def find(lines: list[reader.Line]) -> Iterator[str]:
    known = _known(lines)
    sections = dict.fromkeys((line.path, line.section) for line in lines)
    misspelt = set()
    for path, section in sections:
        meant = section not in known and _alike(section, known)
        if meant:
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
    if line.section in _OWN_SECTIONS or _alike(line.word, names):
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


def _alike(name: str, known: Collection[str]) -> str | None:
    by_lower = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower(), by_lower, 1, _ALIKE)
    return by_lower[close[0]] if close else None
