"""Lays explanations out for people, or for programs."""

from collections.abc import Mapping, Sequence
import dataclasses
import textwrap
from typing import Any

from rp_weigher.explain import result

Table = tuple[list[str], list[list[Any]]]

_OF_REQUEST = ['Time', 'Request', 'Operation']
_WHY_WIDTH = 44
# A term smaller than this prints as zero.
_VISIBLE = 5e-5


def cut(explanation: result.Explanation, limit: int) -> result.Explanation:
    """Keeps the best hosts, and as many of those removed."""
    rows, notes = [], list(explanation.notes)
    for kind, hosts in (
        ('ranked', [row for row in explanation.rows if row.rank]),
        ('removed', [row for row in explanation.rows if not row.rank]),
    ):
        rows += hosts[: limit or None]
        if 0 < limit < len(hosts):
            notes.append(
                f'Showing {limit} of {len(hosts)} {kind} hosts; --limit 0 '
                f'shows all.'
            )
    return dataclasses.replace(explanation, rows=rows, notes=notes)


def structured(explanations: Sequence[result.Explanation]) -> Table:
    """The same keys whatever the weighers are, and nothing rounded."""
    columns = ['Server', 'Rank', 'Host', 'Result', 'Weight', 'Terms']
    columns += ['Reasons', 'Devices', 'Decided by', 'Why', 'Notes']
    columns += ['NUMA nodes', 'PCI devices', 'Cause', 'Funnel', 'Changes']
    columns += _OF_REQUEST
    return columns, [
        [
            each.instance,
            row.rank,
            row.host,
            row.result,
            row.weight,
            dict(row.terms),
            dict(row.reasons),
            {name: dict(amounts) for name, amounts in row.devices.items()},
            row.decided_by,
            row.why,
            list(each.notes) if row is each.rows[0] else [],
            row.numa_nodes,
            row.pci_devices,
            row.cause,
            dict(each.funnel) if row is each.rows[0] else {},
            list(map(_change, each.changes)) if row is each.rows[0] else [],
            *_request(each),
        ]
        for each in explanations
        for row in each.rows
    ]


def flat(explanations: Sequence[result.Explanation], wraps: bool) -> Table:
    """A column for each term that is not zero on every host."""
    rows = [(each, row) for each in explanations for row in each.rows]
    terms = list(dict.fromkeys(name for _, row in rows for name in row.terms))
    terms = [
        name
        for name in terms
        if any(abs(row.terms.get(name, 0)) >= _VISIBLE for _, row in rows)
    ]
    separator = '\n' if wraps else '; '
    columns = ['Server', 'Host', 'Result', 'Weight', *terms, 'Devices', 'Why']
    cells = [
        [
            each.instance or '',
            row.host,
            row.result,
            _number(row.weight),
            *(_number(row.terms.get(name)) for name in terms),
            separator.join(_taken(row)),
            textwrap.fill(row.why, _WHY_WIDTH, break_on_hyphens=False)
            if wraps
            else row.why,
        ]
        for each, row in rows
    ]
    if len(by_request(explanations)) > 1:
        columns += _OF_REQUEST
        for line, (each, _) in zip(cells, rows, strict=True):
            line += [word or '' for word in _request(each)]
    first = 0 if len(explanations) > 1 else 1
    return columns[first:], [row[first:] for row in cells]


def by_request(
    explanations: Sequence[result.Explanation],
) -> dict[str, list[result.Explanation]]:
    """By a heading that names the request."""
    found: dict[str, list[result.Explanation]] = {}
    for each in explanations:
        heading = ', '.join(filter(None, _request(each)))
        found.setdefault(heading, []).append(each)
    return found


def _request(explanation: result.Explanation) -> list[str | None]:
    its = explanation.operation
    return [its.time, its.request_id, its.kind] if its else [None] * 3


def amounts(by_provider: Mapping[str, Mapping[str, int]]) -> list[str]:
    return [
        f'{provider} ({",".join(f"{c}:{n}" for c, n in resources.items())})'
        for provider, resources in by_provider.items()
    ]


def _taken(row: result.HostRow) -> list[str]:
    lines = amounts(row.devices)
    lines += [f'{n} of {pool}' for pool, n in (row.pci_devices or {}).items()]
    if nodes := row.numa_nodes:
        lines.append(f'guest on NUMA node {", ".join(map(str, nodes))}')
    return lines


def _change(change: result.ProvenChange) -> dict[str, Any]:
    return {'to': change.target, 'steps': change.steps, 'host': change.host}


def _number(value: float | None) -> float | str:
    # Adding zero turns -0.0 into 0.0.
    return '' if value is None else round(value, 4) + 0.0
