"""Finds hosts with no domain, or with two, and rules that name no level."""

import collections
from collections.abc import Iterator

from rp_weigher import exceptions
from rp_weigher.check import finding
from rp_weigher.check import flavors
from rp_weigher.cloud.data import Aggregate, Cloud
from rp_weigher.conf import aggregates
from rp_weigher.scoring import model
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.specs import extra_specs

MAX_NAMED = 8


def check(cloud: Cloud, policy: Policy) -> Iterator[finding.Finding]:
    yield from _hosts(cloud, policy.topology_levels)
    for flavor in cloud.flavors.values():
        specs = extra_specs.parse(flavor.extra_specs)
        request = model.Request({}, specs, levels=policy.topology_levels)
        subject = flavors.subject(flavor)
        try:
            domain_rules.hard(request)
        except exceptions.SpecError as error:
            yield finding.error(subject, f'cannot boot: {error}')
        for problem in domain_rules.soft(request)[1]:
            yield finding.error(subject, f'is skipped: {problem}')


def _hosts(cloud: Cloud, levels: tuple[str, ...]) -> Iterator[finding.Finding]:
    by_host = collections.defaultdict[str, list[Aggregate]](list)
    for aggregate in cloud.aggregates:
        for name in aggregate.hosts:
            by_host[name].append(aggregate)
    lacking: dict[str, list[str]] = {level: [] for level in levels}
    for name in sorted({host.name for host in cloud.hosts}):
        found = aggregates.domain_values(by_host[name], levels, 'default')
        for level, values in zip(levels, found, strict=True):
            if not values:
                lacking[level].append(name)
            elif len(values) > 1:
                yield finding.error(
                    f'host {name}',
                    f'its {level} is both {" and ".join(sorted(values))}, so '
                    f'it is in none: take it out of one aggregate',
                )
    for level, names in lacking.items():
        if names:
            shown = ', '.join(names[:MAX_NAMED]) + ', ...' * (
                len(names) > MAX_NAMED
            )
            yield finding.warning(
                f'topology level {level}',
                f'{len(names)} host(s) have no {level}, so they meet no rule '
                f'on it: {shown}. Add them to an aggregate with {level}=NAME',
            )
