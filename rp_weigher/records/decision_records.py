"""A decision as one line of JSON in the scheduler's log.

Readers ignore keys that they do not know, so adding an optional one needs no
new version. This module imports no Nova.
"""

from collections.abc import Mapping
import itertools
import json
from typing import Any

from rp_weigher.scoring import decision
from rp_weigher.scoring import model

MARKER = 'rp-weigher-decision '
VERSION = 1

# These keep a usual record within the 8 KiB that rsyslog passes on.
MAX_HOSTS = 8
MAX_REMOVED = 40

Record = dict[str, Any]


def of_decision(made: decision.Decision) -> Record:
    return of_refusal(made.request_id, made.removed) | {
        'instance': made.instance,
        'decided_by': made.decided_by(),
        'hosts': [_host(standing) for standing in made.standings[:MAX_HOSTS]],
        'hosts_ranked': made.hosts_ranked,
    }


def of_refusal(request_id: str | None, removed: Mapping[str, str]) -> Record:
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
