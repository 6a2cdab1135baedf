"""The policy of a host: the options, with its aggregates' overrides."""

from collections.abc import Callable, Iterable, Mapping, Sequence
import functools
import re
from typing import NamedTuple, Protocol

from rp_weigher.conf import nova_weighers
from rp_weigher.conf import options
from rp_weigher.conf import policies
from rp_weigher.scoring import model
from rp_weigher.scoring.policy import Policy

ZONE = 'availability_zone'
MAX_SERVERS = 'max_instances_per_host'
FLAVOR_KEY = 'instance_type'
SCOPE = 'aggregate_instance_extra_specs:'
# How Neutron names the aggregate that it makes for a segment.
_SEGMENT = 'Neutron segment id '

# The filters, and the options of [scheduler], that hold servers to aggregates.
BY_SPECS = 'AggregateInstanceExtraSpecsFilter'
BY_FLAVOR = 'AggregateTypeAffinityFilter'
BY_IMAGE = 'AggregateImagePropertiesIsolation'
BY_SEGMENT = 'query_placement_for_routed_network_aggregates'
BY_PROJECT = (
    'AggregateMultiTenancyIsolation',
    'limit_tenants_to_placement_aggregate',
)


class Readers(NamedTuple):
    """What can read some keys: a filter, or an option of [scheduler]."""

    # A regular expression.
    keys: str
    filter: str | None
    option: str | None = None
    # Whether the key is there to keep servers off the hosts.
    isolates: bool = True


_READERS = (
    Readers(f'{model.TENANT_KEY}.*', *BY_PROJECT),
    Readers('trait:.*', None, 'enable_isolated_aggregate_filtering'),
    Readers(FLAVOR_KEY, BY_FLAVOR),
    Readers('(hw|img|os)_.*', BY_IMAGE),
    Readers(MAX_SERVERS, 'AggregateNumInstancesFilter', isolates=False),
    Readers('max_io_ops_per_host', 'AggregateIoOpsFilter', isolates=False),
)
# Traits are left out, since requests and hosts show those themselves.
CONFINING = BY_SPECS, BY_FLAVOR, BY_IMAGE, BY_SEGMENT, *BY_PROJECT


class AggregateSettings(Protocol):
    @property
    def uuid(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def metadata(self) -> Mapping[str, str]: ...


def overrides(aggregate: AggregateSettings) -> list[tuple[str, str]]:
    """Ours, and the multipliers of Nova's weighers."""
    return [(k, v) for k, v in aggregate.metadata.items() if _is_override(k)]


def _is_override(key: str) -> bool:
    return key.startswith(options.PREFIX) or key.endswith(nova_weighers.SUFFIX)


def zone(aggregates: Iterable[AggregateSettings]) -> str | None:
    """Nova lets a host be in only one."""
    for aggregate in aggregates:
        if name := aggregate.metadata.get(ZONE):
            return name
    return None


def confining(
    aggregates: Iterable[AggregateSettings], policy: Policy
) -> frozenset[str]:
    """The metadata by which Nova may hold servers to a host, as key=value."""
    found, readers = set[str](), policy.confined_by
    for aggregate in aggregates if readers else ():
        if BY_SEGMENT in readers and aggregate.name.startswith(_SEGMENT):
            found.add(segment(aggregate.uuid))
        for key, values in aggregate.metadata.items():
            if _confines(key, readers):
                if key.startswith(model.TENANT_KEY):
                    key = model.TENANT_KEY
                found.update(f'{key}={v.strip()}' for v in values.split(','))
    return frozenset(found)


@functools.lru_cache(maxsize=1024)
def readers_of(key: str) -> Readers | None:
    """Besides BY_SPECS, which reads any key that a flavor names."""
    return next((r for r in _READERS if re.fullmatch(r.keys, key)), None)


def _confines(key: str, enabled: frozenset[str]) -> bool:
    if key == ZONE or _is_override(key):
        return False
    its = readers_of(key)
    if its and (its.filter in enabled or its.option in enabled):
        return True
    return BY_SPECS in enabled and not key.startswith(model.TENANT_KEY)


def segment(uuid: str) -> str:
    """Stands for the aggregate of a routed network's segment, as metadata."""
    return f'segment aggregate={uuid}'


def max_servers(
    aggregates: Iterable[AggregateSettings], policy: Policy
) -> int | None:
    """The most that Nova's filters let a host have, if they limit that."""
    limits = [policy.max_servers] if policy.max_servers else []
    if default := policy.max_servers_unless_set:
        values = (each.metadata.get(MAX_SERVERS) for each in aggregates)
        try:
            own = [int(n) for v in filter(None, values) for n in v.split(',')]
        # Nova itself warns of a bad value.
        except ValueError:
            own = []
        limits += own or [default]
    return min(limits, default=None)


def metadata_asked(extra_specs: Mapping[str, str]) -> frozenset[str]:
    """What AggregateInstanceExtraSpecsFilter may look for, in that form."""
    return frozenset(
        f'{key.removeprefix(SCOPE)}={word}'
        for key, value in extra_specs.items()
        if key.startswith(SCOPE) or ':' not in key
        # It may have operators, as in "<or> ssd <or> nvme".
        for word in (value, *value.split())
    )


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
