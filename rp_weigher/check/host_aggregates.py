"""Checks what aggregates give their hosts: policies, and domains."""

import collections
from collections.abc import Mapping

from rp_weigher.check import finding
from rp_weigher.check import weighers
from rp_weigher.cloud.data import Aggregate, Cloud
from rp_weigher.conf import aggregates
from rp_weigher.conf import options
from rp_weigher.conf import policies
from rp_weigher.scoring.policy import SHADOW, Policy

_MULTIPLIER = f'{options.PREFIX}weight_multiplier'


def by_host(cloud: Cloud) -> Mapping[str, list[Aggregate]]:
    found = collections.defaultdict[str, list[Aggregate]](list)
    for aggregate in cloud.aggregates:
        for name in aggregate.hosts:
            found[name].append(aggregate)
    return found


def overrides(cloud: Cloud, policy: Policy) -> finding.Findings:
    everywhere = set(weighers.balance(policy))
    said = set()
    for aggregate in cloud.aggregates:
        subject = f'aggregate {aggregate.name}'
        ours = aggregates.overrides(aggregate)
        own_policy, problems = policies.with_overrides(policy, ours)
        said.update(problems)
        yield from (finding.error(subject, problem) for problem in problems)
        for found in weighers.balance(own_policy):
            if found not in everywhere:
                key = found.subject.split()[-1]
                yield finding.warning(subject, f'{key}: {found.problem}')
    # What only the aggregates of one host show together.
    for host, its in by_host(cloud).items():
        metadata = [pair for a in its for pair in aggregates.overrides(a)]
        for problem in policies.with_overrides(policy, metadata)[1]:
            if problem not in said:
                said.add(problem)
                yield finding.error(f'host {host}', problem)


def domains(cloud: Cloud, levels: tuple[str, ...]) -> finding.Findings:
    """Hosts with no domain, or with two."""
    member_of = by_host(cloud)
    lacking: dict[str, list[str]] = {level: [] for level in levels}
    for name in sorted({host.name for host in cloud.hosts}):
        found = aggregates.domain_values(member_of[name], levels, 'default')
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
            yield finding.warning(
                f'topology level {level}',
                f'{len(names)} host(s) have no {level}, so they meet no rule '
                f'on it: {finding.named(names)}. Add them to an aggregate '
                f'with {level}=NAME',
            )


def canary(cloud: Cloud, policy: Policy) -> finding.Findings:
    """Scoring that an aggregate turns on, or off, for only some hosts."""
    of_host = aggregates.Policies(policy, lambda problem: None)
    member_of = by_host(cloud)
    scored = sum(
        bool(of_host.of(member_of[host.name]).weight_multiplier)
        for host in cloud.hosts
    )
    if scored in (0, len(cloud.hosts)):
        return
    for aggregate in cloud.aggregates:
        own, _ = policies.with_overrides(
            policy, aggregates.overrides(aggregate)
        )
        is_switch = _MULTIPLIER in aggregate.metadata and (
            not own.weight_multiplier or not policy.weight_multiplier
        )
        if aggregate.hosts and is_switch:
            yield finding.warning(
                f'aggregate {aggregate.name}',
                f'{_MULTIPLIER} leaves {scored} of {len(cloud.hosts)} hosts '
                f'scored and the rest at 0, and Nova compares the two. As a '
                f'canary this misleads: the scored hosts are starved wherever '
                f'a rule takes points away, as for idle devices or pressure, '
                f'and flooded elsewhere. Use {options.PREFIX}mode = {SHADOW} '
                f'with {options.PREFIX}active_flavors',
            )
