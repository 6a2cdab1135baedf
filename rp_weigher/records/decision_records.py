"""A decision as one line of JSON in the scheduler's log.

Readers ignore keys that they do not know, so adding an optional one needs no
new version. This module imports no Nova.
"""

from collections.abc import Iterator, Mapping
import itertools
import json
from typing import Any

from rp_weigher.scoring import model
from rp_weigher.scoring.results import decision
from rp_weigher.scoring.results.refusal import Cause
from rp_weigher.scoring.results.refusal import Refusal
from rp_weigher.scoring.results.refusal import Stage

MARKER = 'rp-weigher-decision '
VERSION = 1
OPTION = '[filter_scheduler] resource_provider_decision_records'

# These keep a usual record within the 8 KiB that rsyslog passes on.
MAX_HOSTS = 8
MAX_REMOVED = 40
MAX_STAGES = 16
MAX_SERVERS = 64

Record = dict[str, Any]


def of_decision(made: decision.Decision) -> Record:
    record = _base(made.request_id, made.removed) | {
        'instance': made.instance,
        **_ranking(made, MAX_HOSTS),
    }
    if shadow := of_shadow(made):
        record['shadow'] = shadow
    elif made.disagrees:
        record['disagrees'] = True
    return record


def of_shadow(made: decision.Decision) -> Record | None:
    """What we would have picked. ``differs`` is "host", "devices" or null."""
    if not (would := made.shadow):
        return None
    ours, novas = would.winner.score.candidate, made.winner.score.candidate
    differs = None
    if ours.allocations != novas.allocations:
        differs = 'devices' if ours.host.uuid == novas.host.uuid else 'host'
    return _ranking(would, 2) | {
        'differs': differs,
        'reasons': list(would.reasons()),
    }


def shadow_note(shadow: Record) -> str:
    return (
        f"In shadow mode this is Nova's own choice; {shadow_in_words(shadow)}."
    )


def shadow_in_words(shadow: Record) -> str:
    hosts, differs = shadow['hosts'], shadow['differs']
    names = [host['host'] for host in hosts]
    decided_by = shadow['decided_by']
    if differs is None:
        text = f'rp-weigher too would have picked {names[0]}'
    elif differs == 'host':
        text = f'rp-weigher would have picked {" and not ".join(names)}'
    else:
        devices = ', '.join(hosts[0]['devices']) or 'none'
        text = (
            f'rp-weigher would have picked {names[0]} too, but with other '
            f'devices ({devices})'
        )
        names = ['ours', "Nova's"]
    if differs and decided_by in (decision.TIE, decision.CHANCE):
        # These are chosen outside the scores.
        decided_by = {'host': 'the plan for its domains'}.get(
            differs, 'the cards that the devices are on'
        )
    pairs = zip(names, shadow['reasons'], strict=False)
    reason = '; '.join(f'{name}: {words}' for name, words in pairs if words)
    return f'{text}, decided by {decided_by}{f" ({reason})" if reason else ""}'


def of_refusal(refusal: Refusal) -> Iterator[Record]:
    """A large multi-create takes several, which differ only in ``servers``."""
    # The hosts that got furthest are the ones to keep.
    removed = {
        host: fate.name or fate.describe()
        for host, fate in reversed(list(refusal.fates.items()))
    }
    servers = refusal.instances
    record = _base(refusal.request_id, removed) | {
        'instance': refusal.instance,
        'refusal': {
            'stages': [
                {'cause': cause.value, 'name': name, 'hosts': hosts}
                for cause, name, hosts in refusal.stages[-MAX_STAGES:]
            ],
            'servers_asked': len(servers),
            'servers_placed': refusal.placed,
            'hard_rules': dict(refusal.hard_specs),
        },
    }
    for start in range(0, len(servers) or 1, MAX_SERVERS):
        yield record | {'servers': servers[start : start + MAX_SERVERS]}


def stage(recorded: Record) -> Stage:
    """One from a later release is shown as a filter is, by just its name."""
    cause, name, hosts = (recorded[key] for key in ('cause', 'name', 'hosts'))
    try:
        return Stage(Cause(cause), name, int(hosts))
    except ValueError:
        return Stage(Cause.FILTER, f'{cause} {name}'.strip(), int(hosts))


def _ranking(made: decision.Decision, most: int) -> Record:
    name = made.decided_by()
    hosts = [_host(standing) for standing in made.standings[:most]]
    for host, reason in zip(hosts, made.reasons(), strict=False):
        if reason and name in host['terms']:
            host['reasons'][name] = reason
    return {
        'decided_by': name,
        'hosts': hosts,
        'hosts_ranked': made.hosts_ranked,
    }


def _base(request_id: str | None, removed: Mapping[str, str]) -> Record:
    by_cause: dict[str, list[str]] = {}
    for host, cause in itertools.islice(removed.items(), MAX_REMOVED):
        by_cause.setdefault(cause, []).append(host)
    return {
        'version': VERSION,
        'request_id': request_id,
        'instance': None,
        'decided_by': None,
        'hosts': [],
        'hosts_ranked': 0,
        'removed': by_cause,
        'hosts_removed': len(removed),
    }


def to_line(record: Record) -> str:
    return MARKER + json.dumps(record, separators=(',', ':'))


def _host(standing: decision.Standing) -> Record:
    reasons = standing.score.reasons()
    return {
        'host': standing.host,
        'weight': standing.weight,
        'terms': standing.terms(),
        'weighers': dict(standing.weighers),
        'reasons': {name: text for name, text in reasons.items() if text},
        'devices': _devices(standing.score.candidate),
    }


def _devices(candidate: model.Candidate) -> dict[str, dict[str, int]]:
    """By provider's UUID: the scheduler does not know their names."""
    return {
        uuid: dict(amounts)
        for uuid, amounts in sorted(candidate.allocations.items())
        if uuid != candidate.host.uuid
    }
