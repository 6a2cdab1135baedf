"""An explanation, whether of a replayed request or of a recorded one."""

from collections.abc import Mapping, Sequence
import dataclasses
from typing import NamedTuple

from rp_weigher.explain import operations
from rp_weigher.scoring.results import decision

CHOSEN, RUNNER_UP, RANKED, REMOVED = 'chosen', 'runner-up', 'ranked', 'removed'

# In place of CHOSEN, where something unknown could change the answer.
CANNOT_TELL = 'cannot tell'

# What a Change is made to.
REQUEST, CLOUD = 'request', 'cloud'


class ProvenChange(NamedTuple):
    """With it the scheduler was run again, and placed the server."""

    target: str
    # They are needed together.
    steps: Sequence[str]
    host: str
    size: float


@dataclasses.dataclass
class HostRow:
    """One host."""

    host: str
    # Nova's final weight, which the terms add up to. Nova does not weigh a
    # lone host.
    weight: float | None = None
    terms: Mapping[str, float] = dataclasses.field(default_factory=dict)
    reasons: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # provider -> resource class -> amount, besides the compute node's own
    devices: Mapping[str, Mapping[str, int]] = dataclasses.field(
        default_factory=dict
    )
    result: str = REMOVED
    rank: int | None = None
    decided_by: str | None = None
    why: str = ''
    # Of a removed host.
    cause: str | None = None
    # Of the chosen host, where its NUMA nodes and PCI pools are known: the
    # node of each of the guest's cells, and pool -> how many of its devices.
    numa_nodes: Sequence[int] | None = None
    pci_devices: Mapping[str, int] | None = None


@dataclasses.dataclass
class Explanation:
    """The placing of one server. Best host first; removed ones last."""

    rows: list[HostRow]
    notes: list[str] = dataclasses.field(default_factory=list)
    instance: str | None = None
    # Of a refusal. The first is cause -> how many hosts.
    funnel: dict[str, int] = dataclasses.field(default_factory=dict)
    changes: list[ProvenChange] = dataclasses.field(default_factory=list)
    # The recorded or failed request that it is about.
    operation: operations.Operation | None = None
    for_tenant: str = ''


def rank(rows: Sequence[HostRow], decided_by: str | None = None) -> None:
    """Says of each host, in Nova's order, how it stands to the first."""
    for number, row in enumerate(rows, 1):
        row.rank = number
        row.result = {1: CHOSEN, 2: RUNNER_UP}.get(number, RANKED)
    if len(rows) == 1:
        rows[0].decided_by = decision.ONLY_HOST
        rows[0].why = 'the only host left'
    elif rows:
        winner, runner_up = rows[:2]
        term = decision.deciding_term(winner.terms, runner_up.terms)
        winner.decided_by = decided_by or term or decision.TIE
        winner.why = _compare(winner, runner_up, term, 'beats')
        for row in rows[1:]:
            term = decision.deciding_term(winner.terms, row.terms)
            row.decided_by = term or decision.TIE
            row.why = _compare(row, winner, term, 'trails')


def _compare(row: HostRow, other: HostRow, term: str | None, verb: str) -> str:
    if term is None:
        if abs(sum(row.terms.values()) - sum(other.terms.values())) > 1e-9:
            return (
                f'host_subset_size or a failed claim set the order of this '
                f'host and {other.host}'
            )
        return f'ties with {other.host}; Nova may take either'
    gap = abs(row.terms.get(term, 0.0) - other.terms.get(term, 0.0))
    text = f'{verb} {other.host} by {gap:.4g} on {term}'
    here, there = row.reasons.get(term), other.reasons.get(term)
    if here != there:
        text += f' (here: {here or "nothing"}; there: {there or "nothing"})'
    return text
