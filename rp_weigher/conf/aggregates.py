"""The policy of a host: the options, with its aggregates' overrides."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

from rp_weigher.conf import nova_weighers
from rp_weigher.conf import options
from rp_weigher.conf import policies
from rp_weigher.scoring import model
from rp_weigher.scoring.policy import Policy

ZONE = 'availability_zone'


class AggregateSettings(Protocol):
    @property
    def metadata(self) -> Mapping[str, str]: ...


def overrides(aggregate: AggregateSettings) -> list[tuple[str, str]]:
    """Ours, and the multipliers of Nova's weighers."""
    return [
        (key, value)
        for key, value in aggregate.metadata.items()
        if key.startswith(options.PREFIX) or key.endswith(nova_weighers.SUFFIX)
    ]


def zone(aggregates: Iterable[AggregateSettings]) -> str | None:
    """Nova lets a host be in only one."""
    for aggregate in aggregates:
        if name := aggregate.metadata.get(ZONE):
            return name
    return None


def domain_values(
    aggregates: Iterable[AggregateSettings],
    levels: Sequence[str],
    default_zone: str,
) -> list[set[str]]:
    """By level: the values that a host's aggregates give it."""
    found: list[set[str]] = [set() for _ in levels]
    for aggregate in aggregates:
        metadata = aggregate.metadata
        for values, level in zip(found, levels, strict=True):
            if value := metadata.get(level, '').strip():
                values.add(value)
    if ZONE in levels and not found[levels.index(ZONE)]:
        found[levels.index(ZONE)].add(default_zone)
    return found


def path(
    aggregates: Iterable[AggregateSettings],
    levels: Sequence[str],
    default_zone: str,
) -> model.Path:
    found = domain_values(aggregates, levels, default_zone)
    return tuple([min(each) if len(each) == 1 else None for each in found])


class Policies:
    """Hosts with the same overrides get the same Policy object.

    It remembers each aggregate, so it must not outlive a change to one.
    """

    def __init__(self, policy: Policy, warn: Callable[[str], None]) -> None:
        self._policy = policy
        self._warn = warn
        self._overrides: dict[int, list[tuple[str, str]]] = {}
        self._policies = {frozenset[tuple[str, str]](): policy}

    def of(self, aggregates: Iterable[AggregateSettings]) -> Policy:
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
