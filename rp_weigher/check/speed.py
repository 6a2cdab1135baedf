"""Settings that would make a request quicker."""

from collections.abc import Iterator

from rp_weigher.check import finding
from rp_weigher.check import settings
from rp_weigher.conf import options
from rp_weigher.scoring.policy import Policy

# Below this, loading every host takes a fraction of a second.
LARGE_CLOUD = 300
SUGGESTED = 24


def unused(policy: Policy) -> Iterator[finding.Finding]:
    if policy.shortlist and not policy.accelerate:
        yield finding.warning(
            settings.subject('shortlist'),
            f'does nothing while {options.PREFIX}accelerate is false',
        )


def large_cloud(policy: Policy, hosts: int) -> Iterator[finding.Finding]:
    if hosts >= LARGE_CLOUD and policy.accelerate and not policy.shortlist:
        yield finding.warning(
            settings.subject('shortlist'),
            f'Nova loads and filters up to {hosts} hosts for each request. '
            f'With {SUGGESTED} it would load only the best; see "Speed" in '
            f'the manual for what that gives up',
        )
