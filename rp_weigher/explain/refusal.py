"""For a refused server: the funnel, and the changes that would let it in."""

import collections
from collections.abc import Iterable, Iterator, Mapping
import itertools

from rp_weigher.explain import relaxations
from rp_weigher.explain import removals
from rp_weigher.explain import repairs
from rp_weigher.explain import result
from rp_weigher.explain import smaller_request
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox import reasons
from rp_weigher.sandbox import trials

# Changes are tried on this many hosts, the nearest of each kind of miss.
MAX_HOSTS = 48
_MISSES_NAMED = 3
_CHANGES_NAMED = 3

_MAX_CAUSES = 8
_SINGULAR = {'are': 'is', 'have': 'has', 'lack': 'lacks', 'hand': 'hands'}


def explain(
    explanation: result.Explanation,
    removed: removals.Removals,
    misses: Mapping[str, removals.Miss],
    blind: blind_spots.BlindSpots,
    is_in_doubt: bool,
) -> None:
    """``misses`` has the nearest first. It leaves Placement changed."""
    counts = funnel(miss.cause for miss in misses.values())
    explanation.funnel = {cause.one: n for cause, n in counts.items()}
    explanation.notes.append(in_words(counts))
    if not (hosts := _varied(misses)):
        return
    nearest = itertools.islice(misses.items(), _MISSES_NAMED)
    listed = [f'{removed.names[u]} ({m.cause.one})' for u, m in nearest]
    explanation.notes.append(f'Nearest misses: {", ".join(listed)}.')
    trial = trials.Trials(removed.scheduler, blind, removed.server, hosts)
    queries = removed.queries
    if queries and not trial.can_afford(len(queries[0].groups) - 1):
        explanation.notes.append(
            'No change was tried: without resource_provider_accelerate, '
            'Placement takes too long over this many request groups.'
        )
        return
    tried = {uuid: miss for uuid, miss in misses.items() if uuid in hosts}
    found, problem = [], 'No change was found that lets it fit.'
    try:
        for change in _changes(trial, removed, tried):
            found.append(change)
    except trials.Exhausted:
        problem = f'No change was found in {trials.MAX_TRIALS} trials.'
    for target in (result.REQUEST, result.CLOUD):
        own = [change for change in found if change.target == target]
        own.sort(key=lambda change: change.size)
        explanation.changes += own[:_CHANGES_NAMED]
    said = _sentences(explanation.changes, is_in_doubt)
    explanation.notes += said or [problem]


def _changes(
    trial: trials.Trials,
    removed: removals.Removals,
    misses: Mapping[str, removals.Miss],
) -> Iterator[result.ProvenChange]:
    """The first host that can be mended, and then smaller requests."""
    for uuid, miss in misses.items() if removed.queries else ():
        if change := repairs.of_host(trial, removed, uuid, miss):
            yield change
            break
    numa, server = removed.spec.numa_topology, removed.server
    yield from smaller_request.SmallerRequestSearch(
        server,
        relaxations.of(server, len(numa.cells) if numa else 0),
        lambda changed: removed.names.get(trial.host_for(changed) or ''),
    ).changes()


def _varied(misses: Mapping[str, removals.Miss]) -> list[str]:
    """The nearest host of each kind of miss, then the next of each."""
    kinds = collections.defaultdict(list)
    for uuid, miss in misses.items():
        if miss.is_barred:
            continue
        kind = miss.cause, tuple(fault.cause for fault in miss.faults)
        kinds[kind].append(uuid)
    in_turn = itertools.chain(*itertools.zip_longest(*kinds.values()))
    return list(itertools.islice(filter(None, in_turn), MAX_HOSTS))


def _sentences(
    changes: list[result.ProvenChange], is_in_doubt: bool
) -> list[str]:
    end = ', as far as is known.' if is_in_doubt else '.'
    said: list[str] = []
    for target, own in itertools.groupby(changes, lambda each: each.target):
        start = f'Smallest change to the {target}'
        for change in own:
            steps = '; '.join(change.steps)
            said.append(
                f'{start}: {steps}. It then fits on {change.host}{end}'
            )
            start = 'Or'
    return said


def funnel(causes: Iterable[reasons.Reason]) -> dict[reasons.Reason, int]:
    """How many hosts each removed, the most common first."""
    counts = collections.Counter(causes)
    return dict(
        sorted(counts.items(), key=lambda item: (-item[1], item[0].one))
    )


def in_words(counts: dict[reasons.Reason, int]) -> str:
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
