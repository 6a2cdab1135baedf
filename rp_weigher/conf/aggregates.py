"""The policy of a host: the options, with its aggregates' overrides."""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from rp_weigher.conf import nova_weighers
from rp_weigher.conf import options
from rp_weigher.conf import policies
from rp_weigher.scoring.policy import Policy


class Aggregate(Protocol):
    @property
    def metadata(self) -> Mapping[str, str]: ...


def overrides(aggregate: Aggregate) -> list[tuple[str, str]]:
    """Ours, and the multipliers of Nova's weighers."""
    return [
        (key, value)
        for key, value in aggregate.metadata.items()
        if key.startswith(options.PREFIX) or key.endswith(nova_weighers.SUFFIX)
    ]


class Policies:
    """Hosts with the same overrides get the same Policy object.

    It remembers each aggregate, so it must not outlive a change to one.
    """

    def __init__(self, policy: Policy, warn: Callable[[str], None]) -> None:
        self._policy = policy
        self._warn = warn
        self._overrides: dict[int, list[tuple[str, str]]] = {}
        self._policies = {frozenset[tuple[str, str]](): policy}

    def of(self, aggregates: Iterable[Aggregate]) -> Policy:
        metadata: list[tuple[str, str]] = []
        for aggregate in aggregates:
            if id(aggregate) not in self._overrides:
                self._overrides[id(aggregate)] = overrides(aggregate)
            metadata += self._overrides[id(aggregate)]
        key = frozenset(metadata)
        if key not in self._policies:
            policy, problems = policies.with_overrides(self._policy, metadata)
            self._policies[key] = policy
            for problem in problems:
                self._warn(problem)
        return self._policies[key]
