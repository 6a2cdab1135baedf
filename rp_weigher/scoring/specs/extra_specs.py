"""Reads our part of a flavor's extra specs."""

from collections.abc import Mapping
import dataclasses
import functools
import re
from typing import NamedTuple

from rp_weigher import exceptions
from rp_weigher.scoring import names
from rp_weigher.scoring.specs import affinity_grammar

PREFERRED = 'preferred'
AVOIDED = 'avoided'
SOFT_VALUES = (PREFERRED, AVOIDED)

NAMESPACE = 'rp_weigher:'
HARD_PREFIXES = (f'{NAMESPACE}require', f'{NAMESPACE}group_policy')

# Of each kind, require and prefer: well above real flavors.
MAX_RULES = 64
# Four times what Nova stores.
MAX_VALUE_LENGTH = 1024

# Every key of ours, for error messages and the manual.
KEYS = {
    'rp_weigher:trait_weight.NAME': (
        f'What the preferred or avoided trait NAME weighs: 0 to '
        f'{names.MAX_WEIGHT}, default 1.'
    ),
    'rp_weigher:tolerate': (
        'Comma-separated traits whose configured penalty this flavor ignores.'
    ),
    'rp_weigher:require[.label]': (
        f'Affinity rules, separated by ";", that must hold. At most '
        f'{MAX_RULES} a flavor, of at most '
        f'{affinity_grammar.MAX_GROUPS_IN_RULE} groups each. Also '
        f'together(LEVEL) and apart(LEVEL), for several servers.'
    ),
    'rp_weigher:prefer[.label]': 'The same rules and limits, scored.',
    'rp_weigher:group_policy[S]': (
        '"none" or "isolate". Makes the groups S_1, S_2, ... children of the '
        'group S. With no S, it applies among the top-level groups.'
    ),
}

_SUFFIX = r'([a-zA-Z0-9_-]{0,64})'
_TRAIT_KEY = re.compile(rf'trait{_SUFFIX}:(.*)')
_RULES_KEY = re.compile(rf'{NAMESPACE}(require|prefer)(\.[\w.-]+)?')
_POLICY_KEY = re.compile(rf'{NAMESPACE}group_policy{_SUFFIX}')
_WEIGHT_KEY = re.compile(rf'{NAMESPACE}trait_weight\.(.*)')
# The namespace, as people mistype it.
_NEAR_NAMESPACE = re.compile(r'\s*rp[-_. ]?weigh[a-z]*[:.]', re.IGNORECASE)
# Each key's first word, and what must follow it.
_STEMS = {
    'trait_weight': '.NAME',
    'tolerate': '',
    'require': '',
    'prefer': '',
    'group_policy': '',
}


class _UnknownKey(ValueError):
    pass


class TraitWish(NamedTuple):
    trait: str
    group: str  # '' for the whole host
    preferred: bool


@dataclasses.dataclass
class Specs:
    # All of the flavor's extra specs, for rules from other packages.
    raw: Mapping[str, str]
    wishes: list[TraitWish] = dataclasses.field(default_factory=list)
    weights: dict[str, float] = dataclasses.field(default_factory=dict)
    tolerated: set[str] = dataclasses.field(default_factory=set)
    required: list[affinity_grammar.Clause] = dataclasses.field(
        default_factory=list
    )
    preferred: list[affinity_grammar.Clause] = dataclasses.field(
        default_factory=list
    )
    # parent's suffix -> whether its children are isolated
    nesting: dict[str, bool] = dataclasses.field(default_factory=dict)
    # What could not be read. A soft problem is skipped; a hard one is fatal.
    soft_problems: list[str] = dataclasses.field(default_factory=list)
    hard_problems: list[str] = dataclasses.field(default_factory=list)
    # The traits that a scheduler hint prefers or avoids.
    hinted: list[TraitWish] = dataclasses.field(default_factory=list)
    # Those of the soft problems that are keys which we do not know.
    unknown_keys: list[str] = dataclasses.field(default_factory=list)


def parse(extra_specs: Mapping[str, str]) -> Specs:
    """Never raises: what is wrong is listed in the result."""
    specs = Specs(dict(extra_specs))
    for key, value in sorted(extra_specs.items()):
        is_hard = _is_hard(key)
        problems = specs.hard_problems if is_hard else specs.soft_problems
        is_unknown = False
        try:
            errors = _read(specs, key, str(value))
        except ValueError as error:
            errors, is_unknown = [str(error)], isinstance(error, _UnknownKey)
        if is_hard and is_unknown and (meant := _meant_by(key)):
            problems.append(f'rename the unknown key {key!r} to {meant!r}')
            continue
        problems.extend(
            f'{key!r} = {str(value)[:255]!r}: {error}' for error in errors
        )
        if is_unknown and not is_hard:
            specs.unknown_keys.append(problems[-1])
    return specs


def validate(key: str, value: str) -> None:
    specs = parse({key: value})
    problems = specs.hard_problems + specs.soft_problems
    if problems:
        raise exceptions.SpecError(problems[0])


def hard_specs(extra_specs: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in extra_specs.items() if _is_hard(key)}


def _is_hard(key: str) -> bool:
    """A near miss counts: to boot without the rule would betray it."""
    return key.startswith(HARD_PREFIXES) or bool(
        _NEAR_NAMESPACE.match(key)
        and (_meant_by(key) or '').startswith(HARD_PREFIXES)
    )


def _read(specs: Specs, key: str, value: str) -> list[str]:
    if match := _TRAIT_KEY.fullmatch(key):
        # Any other value is Nova's to judge.
        if value in SOFT_VALUES:
            trait = names.parse_trait(match[2])
            specs.wishes.append(TraitWish(trait, match[1], value == PREFERRED))
    elif not key.startswith(NAMESPACE):
        if _NEAR_NAMESPACE.match(key):
            raise _UnknownKey(_advice_on(key))
    elif len(value) > MAX_VALUE_LENGTH:
        raise ValueError(f'use at most {MAX_VALUE_LENGTH} characters')
    elif match := _RULES_KEY.fullmatch(key):
        is_hard = match[1] == 'require'
        return _read_rules(
            specs.required if is_hard else specs.preferred, value
        )
    elif match := _POLICY_KEY.fullmatch(key):
        policy = value.strip().lower()
        if policy not in ('none', 'isolate'):
            raise ValueError('use none or isolate')
        specs.nesting[match[1]] = policy == 'isolate'
    elif match := _WEIGHT_KEY.fullmatch(key):
        specs.weights[names.parse_trait(match[1])] = names.parse_weight(value)
    elif key == f'{NAMESPACE}tolerate':
        return _read_tolerated(specs.tolerated, value)
    else:
        raise _UnknownKey(_advice_on(key))
    return []


def _advice_on(key: str) -> str:
    if meant := _meant_by(key):
        return f'unknown key: did you mean {meant!r}?'
    return f'unknown key: use one of {", ".join(KEYS)}'


@functools.lru_cache(maxsize=1024)
def _meant_by(key: str) -> str | None:
    """The known key that is nearest, if another one is near."""
    stem, dot, label = _NEAR_NAMESPACE.sub('', key[:255], 1).partition('.')
    if close := exceptions.closest(stem, _STEMS):
        meant = NAMESPACE + close + (dot + label or _STEMS[close])
        if meant != key:
            return meant
    return None


def _read_rules(
    clauses: list[affinity_grammar.Clause], value: str
) -> list[str]:
    errors = []
    for text, offset in affinity_grammar.split(value):
        if len(clauses) == MAX_RULES:
            return [f'a flavor can have at most {MAX_RULES} such rules']
        try:
            clauses.append(affinity_grammar.parse(text, offset))
        except ValueError as error:
            errors.append(str(error))
    return errors


def _read_tolerated(tolerated: set[str], value: str) -> list[str]:
    errors = []
    for text in [item for item in value.split(',') if item.strip()] or ['']:
        try:
            tolerated.add(names.parse_trait(text))
        except ValueError as error:
            errors.append(str(error))
    return errors
