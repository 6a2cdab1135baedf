"""Checks that the plugin is on, and the names and values of its options."""

from collections.abc import Iterator
import difflib

from rp_weigher import exceptions
from rp_weigher.check import finding
from rp_weigher.conf import nova_conf
from rp_weigher.conf import options
from rp_weigher.conf import plugins
from rp_weigher.conf import policies
from rp_weigher.conf import reader
from rp_weigher.scoring.policy import Policy

_WEIGHT_CLASSES = f'[{options.GROUP}] weight_classes'
_THE_LINE = f'{nova_conf.NOVA_WEIGHERS},{nova_conf.OUR_WEIGHERS[0]}'
# Nova's own option, in [compute].
_NOT_OURS = 'resource_provider_association_refresh'
# These take a line for each entry.
_REPEATABLE = ('available_filters', 'alias', 'pci_alias')


def subject(name: str) -> str:
    return f'[{options.GROUP}] {options.PREFIX}{name}'


def enabling(conf: nova_conf.NovaConf) -> Iterator[finding.Finding]:
    classes = conf.weight_classes()
    ours = [path for path in classes if path in nova_conf.OUR_WEIGHERS]
    for path in classes:
        if len(path.split()) != 1 or path != path.strip('\'"'):
            # What follows may be the next line, and that may be a secret.
            yield finding.error(
                _WEIGHT_CLASSES,
                'an entry is empty, or holds a space, a quote or an indented '
                'line, so the scheduler will not start: put one comma between '
                'entries, and nothing after the last',
            )
        elif nova_conf.is_meant_as_ours(path) and path not in ours:
            yield finding.error(
                _WEIGHT_CLASSES,
                f'there is no {path!r}: write {nova_conf.OUR_WEIGHERS[0]}',
            )
    if not ours:
        yield finding.error(
            _WEIGHT_CLASSES,
            f'rp-weigher is not enabled: set weight_classes = {_THE_LINE}',
        )
    elif len(ours) > 1:
        yield finding.warning(
            _WEIGHT_CLASSES, 'rp-weigher is listed twice; it counts once'
        )
    elif classes == ours:
        yield finding.warning(
            _WEIGHT_CLASSES,
            f"Nova's weighers are off, those for soft affinity and failed "
            f'builds included: to keep them, set weight_classes = {_THE_LINE}',
        )
    if conf.has_remote_source():
        yield finding.warning(
            '[DEFAULT] config_source',
            'options from other sources are not read, and so not checked',
        )


def spelling(conf: nova_conf.NovaConf) -> Iterator[finding.Finding]:
    """oslo.config passes over an unknown option in silence."""
    known = [option.dest for option in options.build(plugins.rules())]
    for path, section, name in conf.keys:
        if name == _NOT_OURS or (section == options.GROUP and name in known):
            continue
        if name in options.REMOVED:
            yield finding.warning(
                f'[{section}] {name}',
                f'in {path}, has been removed and does nothing: delete it',
            )
            continue
        plain = name.lower().replace('-', '_')
        start = plain[: len(options.PREFIX)]
        likeness = difflib.SequenceMatcher(None, start, options.PREFIX).ratio()
        if name in known:
            problem = f'is ignored there: move it to [{options.GROUP}]'
        elif likeness > 0.85 and section in (options.GROUP, 'DEFAULT'):
            problem = f'is not an option: {_suggest(plain, known)}'
        else:
            continue
        # Without "=", a line's key may run on into its value.
        word = name.split()[0]
        yield finding.error(f'[{section}] {word}', f'in {path}, {problem}')


def lines(conf: nova_conf.NovaConf) -> Iterator[finding.Finding]:
    """Those that oslo.config reads otherwise than a person would."""
    for line, problem in reader.overridden(conf.lines):
        if line.name not in _REPEATABLE:
            first = line.value.partition('\n')[0][:200]
            yield finding.warning(
                f'[{line.section}] {line.word}',
                f'{line.place} ({first!r}) {problem}',
            )
    for line in conf.lines:
        if line.has_comment:
            yield finding.error(
                f'[{line.section}] {line.word}',
                f'in {line.place}, {reader.COMMENT}',
            )
    for path, section in dict.fromkeys(key[:2] for key in conf.keys):
        if is_misspelt_section(section):
            yield finding.error(
                f'[{section}]',
                f'in {path}, is not read: did you mean [{options.GROUP}]?',
            )


def is_misspelt_section(section: str) -> bool:
    likeness = difflib.SequenceMatcher(None, section, options.GROUP)
    return 0.85 < likeness.ratio() < 1


def values(
    conf: nova_conf.NovaConf,
) -> tuple[Policy, list[finding.Finding]]:
    """The policy, with the default in place of each bad value."""
    good: dict[str, object] = {}
    found = []
    for option in options.build(plugins.rules()):
        name = option.dest.removeprefix(options.PREFIX)
        try:
            value = {name: conf.get(options.GROUP, option)}
            policies.to_policy(value)
        except exceptions.ConfigError as error:
            problem = str(error).removeprefix(subject(name)).lstrip(' =:')
            found.append(finding.error(subject(name), problem))
            value = {name: option.default}
        good |= value
    return policies.to_policy(good), found


def _suggest(name: str, known: list[str]) -> str:
    tails = {each.removeprefix(options.PREFIX): each for each in known}
    tail = name.split('_', 2)[-1]
    if close := exceptions.closest(tail, tails):
        return f'did you mean {tails[close]}?'
    return f'after {options.PREFIX} comes one of {", ".join(tails)}'
