"""Counts the hosts of a refusal by what removed them."""

import collections
from collections.abc import Iterable

from rp_weigher.sandbox import reasons

_MAX_CAUSES = 8
_SINGULAR = {'are': 'is', 'have': 'has', 'lack': 'lacks', 'hand': 'hands'}


def count(
    causes: Iterable[reasons.Reason],
) -> dict[reasons.Reason, int]:
    """The most common first."""
    counts = collections.Counter(causes)
    return dict(
        sorted(counts.items(), key=lambda item: (-item[1], item[0].one))
    )


def sentence(counts: dict[reasons.Reason, int]) -> str:
    """Such as: 590 hosts lack trait X, 1 is short of VGPU."""
    parts: list[str] = []
    for cause, number in list(counts.items())[:_MAX_CAUSES]:
        verb, space, rest = cause.many.partition(' ')
        noun = '' if parts else 'hosts '
        if number == 1:
            verb, noun = _SINGULAR.get(verb, verb), noun and 'host '
        parts.append(f'{number} {noun}{verb}{space}{rest}')
    if others := sum(list(counts.values())[_MAX_CAUSES:]):
        parts.append(f'{others} removed by other causes')
    return f'{", ".join(parts)}.' if parts else 'The cloud has no host.'
