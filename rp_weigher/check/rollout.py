"""Checks a rollout that is under way: shadow mode, and canaries."""

from collections.abc import Iterator

from rp_weigher.check import finding
from rp_weigher.check import settings
from rp_weigher.cloud.data import Aggregate, Cloud
from rp_weigher.conf import aggregates
from rp_weigher.conf import options
from rp_weigher.conf import policies
from rp_weigher.scoring.policy import ACTIVE, SHADOW, Policy

_MULTIPLIER = f'{options.PREFIX}weight_multiplier'


def unused_flavors(policy: Policy) -> Iterator[finding.Finding]:
    if policy.mode == ACTIVE and policy.active_flavors:
        yield finding.warning(
            settings.subject('active_flavors'),
            f'limits nothing, since every flavor is active: set '
            f'{options.PREFIX}mode = {SHADOW}, or remove it',
        )


def check(cloud: Cloud, policy: Policy) -> Iterator[finding.Finding]:
    yield from _canary(cloud, policy)
    names = [flavor.name for flavor in cloud.flavors.values()]
    for glob in policy.active_flavors if names else ():
        alone = Policy(mode=SHADOW, active_flavors=(glob,))
        if all(map(alone.shadows, names)):
            yield finding.warning(
                settings.subject('active_flavors'),
                f'{glob!r} matches no flavor: check the spelling, and put '
                f'commas between the entries',
            )


def _canary(cloud: Cloud, policy: Policy) -> Iterator[finding.Finding]:
    """Scoring that an aggregate turns on, or off, for only some hosts."""
    of_host = aggregates.Policies(policy, lambda problem: None)
    member_of: dict[str, list[Aggregate]] = {}
    for aggregate in cloud.aggregates:
        for host in aggregate.hosts:
            member_of.setdefault(host, []).append(aggregate)
    scored = sum(
        bool(of_host.of(member_of.get(host.name, ())).weight_multiplier)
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
