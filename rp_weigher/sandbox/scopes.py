"""The parts of a cloud that --by names: zones, aggregates and domains."""

from collections.abc import Iterable, Sequence
from typing import Any

from rp_weigher import exceptions
from rp_weigher.nova_plugin.groups import locations
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring.domains import domain_rules

HOST, ZONE, AGGREGATE = 'host', 'zone', 'aggregate'
UNKNOWN = '(none)'


def parts(
    bench: Workbench, by: str, flag: str = '--by'
) -> dict[str, list[int]]:
    """The hosts of each part, by its name. Raises Error."""
    found: dict[str, list[int]] = {}
    for node in bench.fleet.nodes:
        for name in _names(bench, by, node.state.aggregates, flag):
            found.setdefault(name, []).append(node.index)
    return dict(sorted(found.items()))


def domains(
    bench: Workbench, by: str, flag: str = '--by'
) -> dict[str, list[int]]:
    """As ``parts``, but a host in none is a domain, as each is for HOST."""
    found = {UNKNOWN: list(range(len(bench.fleet.nodes)))}
    if by.strip().lower() != HOST:
        found = parts(bench, by, flag)
    for host in found.pop(UNKNOWN, ()):
        name = bench.fleet.nodes[host].compute.host.name
        found.setdefault(name, []).append(host)
    return found


def zone_of(bench: Workbench, by: str, hosts: Iterable[int]) -> str | None:
    """The zone that a request names to get this part, if it is a zone."""
    if by not in (ZONE, 'availability_zone'):
        return None
    return bench.fleet.nodes[min(hosts)].host(False).zone


def known_whole(bench: Workbench, by: str) -> set[str]:
    """The parts that no host of a cell that is down can be in."""
    roots = [providers[0] for providers in bench.blind.unseen]
    found = set(parts(bench, by)) if roots else set()
    for root in roots:
        its = [
            each
            for each in bench.cloud.aggregates
            if each.uuid in root.aggregates or root.name in each.hosts
        ]
        found.difference_update(_names(bench, by, its))
    return found


def _names(
    bench: Workbench, by: str, aggregates: Sequence[Any], flag: str = '--by'
) -> list[str]:
    levels = bench.scheduler.levels
    lower = [level.lower() for level in levels]
    by = by.strip().lower()
    if by in lower:
        path = domain_rules.domain(
            locations.path_of(aggregates, levels), lower.index(by) + 1
        )
        return [domain_rules.name(path) if path else UNKNOWN]
    if by == ZONE:
        [zone] = locations.path_of(aggregates, ['availability_zone'])
        return [zone or UNKNOWN]
    if by == AGGREGATE:
        return [each.name for each in aggregates] or [UNKNOWN]
    raise exceptions.Error(
        f'{flag}: '
        + exceptions.no_such('level', by, [ZONE, AGGREGATE, *levels])
        + ' (levels come from resource_provider_topology_levels)'
    )
