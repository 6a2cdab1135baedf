"""The parts of a cloud that capacity is counted by."""

from rp_weigher import exceptions
from rp_weigher.nova_plugin import groups
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring.domains import domain_rules

ZONE, AGGREGATE = 'zone', 'aggregate'
UNKNOWN = '(none)'


def parts(bench: Workbench, by: str) -> dict[str, list[int]]:
    """The hosts of each part, by its name. Raises Error."""
    levels = bench.scheduler.levels
    lower = [level.lower() for level in levels]
    by = by.strip().lower()
    if by not in (ZONE, AGGREGATE, *lower):
        raise exceptions.Error(
            '--by: '
            + exceptions.no_such('level', by, [ZONE, AGGREGATE, *levels])
            + ' (levels come from resource_provider_topology_levels)'
        )
    found: dict[str, list[int]] = {}
    for node in bench.fleet.nodes:
        aggregates = node.state.aggregates
        if by in lower:
            depth = lower.index(by) + 1
            path = domain_rules.domain(
                groups.path_of(aggregates, levels), depth
            )
            names = [domain_rules.name(path) if path else UNKNOWN]
        elif by == ZONE:
            [zone] = groups.path_of(aggregates, ['availability_zone'])
            names = [zone or UNKNOWN]
        else:
            names = [each.name for each in aggregates] or [UNKNOWN]
        for name in names:
            found.setdefault(name, []).append(node.index)
    return dict(sorted(found.items()))
