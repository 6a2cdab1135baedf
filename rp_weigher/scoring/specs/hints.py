"""Reads our part of a request's scheduler hints.

They come from tenants, so they are small, and only ever add to the flavor.
"""

from collections.abc import Mapping, Sequence

from rp_weigher.scoring import names
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.specs import affinity_grammar
from rp_weigher.scoring.specs import extra_specs

REQUIRE = f'{extra_specs.NAMESPACE}require'
PREFER = f'{extra_specs.NAMESPACE}prefer'
TRAIT = 'trait:'

# Of one hint's values together.
MAX_LENGTH = 255
MAX_RULES = 8
MAX_TRAITS = 8

# Nova keeps each hint as a list of values.
Hints = Mapping[str, Sequence[str]]


def parse_pair(text: str) -> tuple[str, str]:
    """From KEY=VALUE, as the ``openstack`` client takes it."""
    key, is_pair, value = text.partition('=')
    if not is_pair or not key.strip():
        raise ValueError(f'{text[:80]!r} is not a hint: write KEY=VALUE')
    return key.strip(), value.strip()


def hard(hints: Hints) -> dict[str, str]:
    """For messages, as ``extra_specs.hard_specs`` is."""
    return {
        f'hint {key[:MAX_LENGTH]}': ';'.join(values)[:MAX_LENGTH]
        for key, values in hints.items()
        if key.startswith(extra_specs.HARD_PREFIXES)
    }


def add_to(specs: extra_specs.Specs, hints: Hints, policy: Policy) -> None:
    """Never raises: what is wrong is listed in the specs."""
    ours = sorted(
        k for k in hints if k.startswith((extra_specs.NAMESPACE, TRAIT))
    )
    if len(ours) > MAX_TRAITS + 2:
        specs.soft_problems.append(f'hints past the first {MAX_TRAITS + 2}')
        # A hard rule is never skipped.
        ours.sort(
            key=lambda key: not key.startswith(extra_specs.HARD_PREFIXES)
        )
    for key in ours[: MAX_TRAITS + 2]:
        is_hard = key.startswith(extra_specs.HARD_PREFIXES)
        text = ';'.join(hints[key])
        try:
            if max(len(key), len(text)) > MAX_LENGTH:
                raise ValueError(f'use at most {MAX_LENGTH} characters')
            if key.startswith(TRAIT):
                _add_trait(specs, key.removeprefix(TRAIT), text, policy)
            elif key in (REQUIRE, PREFER):
                rules = specs.required if is_hard else specs.preferred
                rules += _rules(text)
            else:
                raise ValueError(f'use {REQUIRE}, {PREFER} or {TRAIT}NAME')
        except ValueError as error:
            problems = specs.hard_problems if is_hard else specs.soft_problems
            problems.append(f'the hint {key[:80]!r} = {text[:80]!r}: {error}')


def _rules(text: str) -> list[affinity_grammar.Clause]:
    clauses = [
        affinity_grammar.parse(*part) for part in affinity_grammar.split(text)
    ]
    if len(clauses) > MAX_RULES:
        raise ValueError(f'use at most {MAX_RULES} rules')
    # A rule on devices would let a tenant probe the hosts' hardware.
    if not all(clause.level for clause in clauses):
        raise ValueError('a hint can have only together() and apart()')
    return clauses


def _add_trait(
    specs: extra_specs.Specs, name: str, value: str, policy: Policy
) -> None:
    trait, value = names.parse_trait(name), value.strip().lower()
    if value not in extra_specs.SOFT_VALUES:
        raise ValueError('use preferred or avoided')
    if not any(
        names.matches(s, policy.hint_traits) for s in names.spellings(trait)
    ):
        raise ValueError('resource_provider_hint_traits does not allow it')
    decided = [*policy.avoided_traits, *policy.preferred_traits]
    if trait in decided + [wish.trait for wish in specs.wishes + specs.hinted]:
        raise ValueError('the flavor or the operator already weighs it')
    if len(specs.hinted) == MAX_TRAITS:
        raise ValueError(f'use at most {MAX_TRAITS} traits')
    is_preferred = value == extra_specs.PREFERRED
    specs.hinted.append(extra_specs.TraitWish(trait, '', is_preferred))
