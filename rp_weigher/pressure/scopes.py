"""Which providers an agent looks after, and what Placement says of them."""

from collections.abc import Collection, Iterable, Mapping
import contextlib
import dataclasses
import math

from rp_weigher.clients import placement
from rp_weigher.clients import service
from rp_weigher.pressure import hosts
from rp_weigher.pressure import source

# Listing every provider is the one costly request, so the list is kept for
# this many seconds unless a new host turns up.
DIRECTORY_LIFETIME = 300
_MAX_NAMES_SHOWN = 20

# Those of the traits asked about that each provider has.
Holders = dict[placement.ProviderRecord, frozenset[str]]
# What is in use on each provider, for every class that it has.
Usages = dict[placement.ProviderRecord, Mapping[str, int]]
_Providers = Collection[placement.ProviderRecord]


@dataclasses.dataclass
class Survey:
    values: dict[placement.ProviderRecord, Mapping[str, float]]
    holders: Holders
    warnings: list[str] = dataclasses.field(default_factory=list)


def find_all_holders(
    client: placement.Client, traits: frozenset[str] = source.TRAITS
) -> Holders:
    """Take one request a trait, however large the cloud is."""
    holders: Holders = {}
    for trait in sorted(client.find_known_traits(traits)):
        for provider in client.list_providers(required=trait):
            holders[provider] = holders.get(provider, frozenset()) | {trait}
    return holders


def _ask_each(client: placement.Client, providers: _Providers) -> Usages:
    usages: Usages = {}
    for provider in providers:
        with contextlib.suppress(service.NotFound):
            usages[provider] = client.get_usages(provider.uuid)
    return usages


class OwnHost:
    def __init__(self, client: placement.Client, host: str) -> None:
        self._client = client
        self._host = host
        self._provider: placement.ProviderRecord | None = None

    def survey(
        self, readings: source.Readings, now: float, traits: frozenset[str]
    ) -> Survey:
        holders = self.find_holders(traits)
        values = readings.values.get(self._host, {})
        return Survey(dict.fromkeys(holders, values), holders)

    def find_holders(self, traits: frozenset[str]) -> Holders:
        if self._provider:
            try:
                return self._read_traits(self._provider, traits)
            except service.NotFound:
                self.forget_providers()
        self._provider = self._find_provider()
        return self._read_traits(self._provider, traits)

    def find_usages(self, providers: _Providers) -> Usages:
        return _ask_each(self._client, providers)

    def forget_providers(self) -> None:
        """Look names up again, because a provider has been deleted."""
        self._provider = None

    def _read_traits(
        self, provider: placement.ProviderRecord, traits: frozenset[str]
    ) -> Holders:
        return {provider: traits & self._client.get_traits(provider.uuid)}

    def _find_provider(self) -> placement.ProviderRecord:
        def find(**filters: str) -> list[placement.ProviderRecord]:
            providers = self._client.list_providers(**filters)
            return hosts.Directory(providers).find(self._host)

        found = find(name=self._host) or find()
        if len(found) == 1:
            return found[0]
        problem = (
            f'could be any of {list_names(p.name for p in found)}'
            if found
            else 'matches no root resource provider'
        )
        raise hosts.UnknownProvider(
            f'[DEFAULT] host is {self._host!r}, which {problem}: set it to '
            f'this node\'s name in "openstack resource provider list"'
        )


class RootProviders:
    """Every root provider, with metrics or without."""

    def __init__(self, client: placement.Client) -> None:
        self._client = client
        self._directory = hosts.Directory([])
        self._names_seen: set[str] = set()
        self._expires = -math.inf

    def survey(
        self, readings: source.Readings, now: float, traits: frozenset[str]
    ) -> Survey:
        self._refresh(readings.values, now)
        merged, unknown, ambiguous = self._directory.match(readings)
        survey = Survey({}, self.find_holders(traits))
        silent = []
        for provider in self._directory.roots:
            if provider.uuid in merged.values:
                survey.values[provider] = merged.values[provider.uuid]
            elif merged.values:
                silent.append(provider.name)
        for names, problem in (
            (unknown, 'host(s) in the metrics match no resource provider'),
            (ambiguous, 'host(s) in the metrics match several providers'),
            (silent, 'root provider(s) have no metrics'),
        ):
            if names:
                survey.warnings.append(
                    f'{len(names)} {problem}: {list_names(names)}'
                )
        return survey

    def find_holders(self, traits: frozenset[str]) -> Holders:
        holders = find_all_holders(self._client, traits)
        return {p: held for p, held in holders.items() if p.is_root}

    def find_usages(self, providers: _Providers) -> Usages:
        listed = self._client.list_usages() if providers else {}
        others = [p for p in providers if p.uuid not in listed]
        return _ask_each(self._client, others) | {
            p: listed[p.uuid] for p in providers if p.uuid in listed
        }

    def forget_providers(self) -> None:
        """Look names up again, because a provider has been deleted."""
        self._expires = -math.inf

    def _refresh(self, names: Collection[str], now: float) -> None:
        if now >= self._expires:
            self._names_seen.clear()
        elif self._names_seen.issuperset(names):
            return
        self._directory = hosts.Directory(self._client.list_providers())
        self._names_seen.update(names)
        self._expires = now + DIRECTORY_LIFETIME


Scope = OwnHost | RootProviders


def list_names(names: Iterable[str]) -> str:
    ordered = sorted(names)
    shown = ', '.join(map(repr, ordered[:_MAX_NAMES_SHOWN]))
    hidden = len(ordered) - _MAX_NAMES_SHOWN
    return f'{shown} and {hidden} more' if hidden > 0 else shown
