"""Which providers an agent looks after, and what Placement says of them."""

from collections.abc import Collection, Iterable, Mapping
import dataclasses
import math
from typing import Protocol

from rp_weigher.clients import placement
from rp_weigher.clients import service
from rp_weigher.pressure import hosts
from rp_weigher.pressure import source

# Listing every provider is the one costly request, so the list is kept for
# this many seconds unless a new host turns up.
DIRECTORY_LIFETIME = 300
_MAX_NAMES_SHOWN = 20

# The pressure traits that each provider has.
Holders = dict[placement.ProviderRecord, frozenset[str]]


@dataclasses.dataclass
class Survey:
    values: dict[placement.ProviderRecord, Mapping[str, float]]
    holders: Holders
    warnings: list[str] = dataclasses.field(default_factory=list)


class Scope(Protocol):
    def survey(self, readings: source.Readings, now: float) -> Survey: ...

    def find_holders(self) -> Holders: ...

    def forget_providers(self) -> None:
        """Look names up again, because a provider has been deleted."""


def find_all_holders(client: placement.Client) -> Holders:
    """Take five requests, however large the cloud is."""
    holders: Holders = {}
    for trait in sorted(client.find_known_traits(source.TRAITS)):
        for provider in client.list_providers(required=trait):
            holders[provider] = holders.get(provider, frozenset()) | {trait}
    return holders


class OwnHost:
    def __init__(self, client: placement.Client, host: str) -> None:
        self._client = client
        self._host = host
        self._provider: placement.ProviderRecord | None = None

    def survey(self, readings: source.Readings, now: float) -> Survey:
        holders = self.find_holders()
        values = readings.values.get(self._host, {})
        return Survey(dict.fromkeys(holders, values), holders)

    def find_holders(self) -> Holders:
        if self._provider:
            try:
                return self._read_traits(self._provider)
            except service.NotFound:
                self.forget_providers()
        self._provider = self._find_provider()
        return self._read_traits(self._provider)

    def forget_providers(self) -> None:
        self._provider = None

    def _read_traits(self, provider: placement.ProviderRecord) -> Holders:
        traits = self._client.get_traits(provider.uuid)
        return {provider: traits & source.TRAITS}

    def _find_provider(self) -> placement.ProviderRecord:
        def find(**filters: str) -> list[placement.ProviderRecord]:
            providers = self._client.list_providers(**filters)
            return hosts.Directory(providers).find(self._host)

        found = find(name=self._host) or find()
        if len(found) == 1:
            return found[0]
        problem = (
            f'could be any of {_list_names(p.name for p in found)}'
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

    def survey(self, readings: source.Readings, now: float) -> Survey:
        self._refresh(readings.values, now)
        # Two names may mean one provider, so merge them by its UUID.
        merged = source.Readings()
        unknown: list[str] = []
        ambiguous: list[str] = []
        for name, values in readings.values.items():
            found = self._directory.find(name)
            if not found and name in readings.other_names:
                name = readings.other_names[name]
                found = self._directory.find(name)
            if len(found) == 1:
                for measure, value in values.items():
                    merged.add(found[0].uuid, measure, value)
            else:
                (ambiguous if found else unknown).append(name)

        survey = Survey({}, self.find_holders())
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
                    f'{len(names)} {problem}: {_list_names(names)}'
                )
        return survey

    def find_holders(self) -> Holders:
        holders = find_all_holders(self._client)
        return {p: traits for p, traits in holders.items() if p.is_root}

    def forget_providers(self) -> None:
        self._expires = -math.inf

    def _refresh(self, names: Collection[str], now: float) -> None:
        if now >= self._expires:
            self._names_seen.clear()
        elif self._names_seen.issuperset(names):
            return
        self._directory = hosts.Directory(self._client.list_providers())
        self._names_seen.update(names)
        self._expires = now + DIRECTORY_LIFETIME


def _list_names(names: Iterable[str]) -> str:
    ordered = sorted(names)
    shown = ', '.join(map(repr, ordered[:_MAX_NAMES_SHOWN]))
    hidden = len(ordered) - _MAX_NAMES_SHOWN
    return f'{shown} and {hidden} more' if hidden > 0 else shown
