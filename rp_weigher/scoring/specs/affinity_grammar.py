"""Parses the value of ``rp_weigher:require`` and ``rp_weigher:prefer``."""

from collections.abc import Iterator
import re
from typing import NamedTuple, NoReturn

# Well above real flavors, and low enough to check on every candidate.
MAX_GROUPS_IN_RULE = 32

GROUP_RESOURCES = 'group_resources'
GROUP_DISTANCE = 'group_distance'
SAME_NUMA = 'same_numa'
SAME_SWITCH = 'same_switch'
GUEST_NODE = 'guest_node'
# These two are about several servers; the others, about one server's devices.
TOGETHER = 'together'
APART = 'apart'
DOMAIN_KINDS = (TOGETHER, APART)

_KINDS = (
    GROUP_RESOURCES,
    GROUP_DISTANCE,
    SAME_NUMA,
    SAME_SWITCH,
    GUEST_NODE,
    *DOMAIN_KINDS,
)
_WORD = re.compile(r'[A-Za-z_]+')
_GROUP = re.compile(r'[A-Za-z0-9_.-]+')
LEVEL = re.compile(r'[A-Za-z0-9_.:-]{1,255}')
_LIMIT = re.compile(r'[1-9][0-9]{0,3}(?![0-9])')
_NUMBER = re.compile(r'[0-9]{1,4}(?![0-9])')
_COMPARISON = re.compile(r'<=|>=|!=|[=<>]')


class Clause(NamedTuple):
    """One rule, with its groups still as names."""

    text: str
    kind: str
    groups: tuple[str, ...]
    excluded: tuple[str, ...] = ()
    negated: bool = False
    comparison: str = '='
    number: int = 0
    level: str = ''


class _Scanner:
    def __init__(self, text: str, offset: int) -> None:
        self.text = text
        self.offset = offset
        self.position = 0

    def fail(self, expected: str) -> NoReturn:
        rest = self.text[self.position :].strip()
        found = repr(rest[:20]) if rest else 'the end of the rule'
        raise ValueError(
            f'at position {self.offset + self.position + 1}: '
            f'expected {expected}, found {found}'
        )

    def at_end(self) -> bool:
        """Skips spaces."""
        rest = self.text[self.position :].lstrip()
        self.position = len(self.text) - len(rest)
        return not rest

    def accept(self, symbol: str) -> bool:
        if self.at_end() or self.text[self.position] != symbol:
            return False
        self.position += 1
        return True

    def expect(self, symbol: str, expected: str = '') -> None:
        if not self.accept(symbol):
            self.fail(expected or repr(symbol))

    def take(self, pattern: re.Pattern[str], expected: str) -> str:
        self.at_end()
        match = pattern.match(self.text, self.position)
        if match is None:
            self.fail(expected)
        self.position = match.end()
        return match.group()

    def group(self) -> str:
        return self.take(
            _GROUP,
            'a request group (a suffix, pci.<alias>, accel.<n> or ports)',
        )

    def number(self) -> int:
        return int(self.take(_NUMBER, 'a whole number from 0 to 9999'))


def split(value: str) -> Iterator[tuple[str, int]]:
    """Each rule's text with its offset. Empty ones are left out."""
    offset = 0
    for text in value.split(';'):
        if text.strip() or not value.strip('; \t\r\n'):
            yield text, offset
        offset += len(text) + 1


def parse(text: str, offset: int = 0) -> Clause:
    """Raises ValueError with the position and what was expected there."""
    scanner = _Scanner(text, offset)
    negated = scanner.accept('!')
    allowed = (SAME_NUMA, SAME_SWITCH) if negated else _KINDS
    expected = 'one of ' + ', '.join(allowed)
    kind = scanner.take(_WORD, expected).lower()
    if kind not in allowed:
        scanner.position -= len(kind)
        scanner.fail(expected)

    clause = Clause(' '.join(text.split()), kind, (), negated=negated)
    if kind == GROUP_RESOURCES:
        scanner.expect('=')
        clause = _group_list(scanner, clause)
        if not clause.groups:
            scanner.fail("':' and a group that has no '!'")
    elif kind == GROUP_DISTANCE:
        scanner.expect('(')
        first = scanner.group()
        scanner.expect(':')
        second = scanner.group()
        scanner.expect(')')
        comparison = scanner.take(_COMPARISON, 'one of =, !=, <, <=, >, >=')
        clause = clause._replace(
            groups=(first, second),
            comparison=comparison,
            number=scanner.number(),
        )
    elif kind in DOMAIN_KINDS:
        clause = _domain_rule(scanner, clause)
    elif kind == GUEST_NODE:
        scanner.expect('(')
        group = scanner.group()
        scanner.expect(')')
        scanner.expect('=')
        clause = clause._replace(groups=(group,), number=scanner.number())
    else:
        scanner.expect('(')
        clause = _group_list(scanner, clause)
        scanner.expect(')', "':' or ')'")
    if not scanner.at_end():
        scanner.fail("';' or the end")
    return clause


def _domain_rule(scanner: _Scanner, clause: Clause) -> Clause:
    scanner.expect('(')
    level = scanner.take(LEVEL, 'a topology level, such as rack')
    scanner.expect(')')
    limit = 1
    if clause.kind == APART and scanner.accept('<'):
        scanner.expect('=')
        limit = int(scanner.take(_LIMIT, 'a whole number from 1 to 9999'))
    return clause._replace(level=level, number=limit)


def _group_list(scanner: _Scanner, clause: Clause) -> Clause:
    groups: list[str] = []
    excluded: list[str] = []
    while True:
        if len(groups) + len(excluded) == MAX_GROUPS_IN_RULE:
            scanner.fail(f'at most {MAX_GROUPS_IN_RULE} groups in one rule')
        is_excluded = clause.kind == GROUP_RESOURCES and scanner.accept('!')
        name = scanner.group()
        if name in groups or name in excluded:
            scanner.position -= len(name)
            scanner.fail('a group that this rule has not named yet')
        (excluded if is_excluded else groups).append(name)
        if not scanner.accept(':'):
            return clause._replace(
                groups=tuple(groups), excluded=tuple(excluded)
            )
