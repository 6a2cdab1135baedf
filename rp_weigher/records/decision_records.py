"""A decision as one line of JSON in the scheduler's log.

Readers ignore keys that they do not know, so adding an optional one needs no
new version. This module imports no Nova.
"""

from collections.abc import Iterator, Mapping
import itertools
import json
from typing import Any

from rp_weigher.scoring import decision
from rp_weigher.scoring import model
from rp_weigher.scoring.refusal import Refusal

MARKER = 'rp-weigher-decision '
VERSION = 1

# These keep a usual record within the 8 KiB that rsyslog passes on.
MAX_HOSTS = 8
MAX_REMOVED = 40
MAX_STAGES = 16
MAX_SERVERS = 64

Record = dict[str, Any]


def of_decision(made: decision.Decision) -> Record:
    return _base(made.request_id, made.removed) | {
        'instance': made.instance,
        **_ranking(made, MAX_HOSTS),
    }


def of_refusal(refusal: Refusal) -> Iterator[Record]:
    """A large multi-create takes several, which differ only in ``servers``."""
    # The hosts that got furthest are the ones to keep.
    removed = {
        host: stage.name or stage.describe()
        for host, stage in reversed(list(refusal.fates.items()))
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


def _ranking(made: decision.Decision, most: int) -> Record:
    name, contrasted = made.decided_by(), made.reasons()
    hosts = [_host(standing) for standing in made.standings[:most]]
    for host in hosts[:2]:
        if name in host['terms'] and host['host'] in contrasted:
            host['reasons'][name] = contrasted[host['host']]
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
