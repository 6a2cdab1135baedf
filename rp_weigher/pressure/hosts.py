"""Finds the resource provider that a host name means."""

import collections
from collections.abc import Iterable

from oslo_utils import netutils

from rp_weigher import exceptions
from rp_weigher.clients import placement
from rp_weigher.pressure import source


class UnknownProvider(exceptions.ConfigError):
    """A name means no provider, or more than one."""


class Directory:
    """The root providers, by name."""

    def __init__(self, providers: Iterable[placement.ProviderRecord]) -> None:
        self.roots = [provider for provider in providers if provider.is_root]
        self._by_short_name = collections.defaultdict(list)
        for provider in self.roots:
            self._by_short_name[_shorten(provider.name)].append(provider)

    def find(self, name: str) -> list[placement.ProviderRecord]:
        """Return the best matches. More than one means it is ambiguous.

        A short name matches an FQDN either way round. Two FQDNs in different
        domains are different hosts.
        """
        short, full = _shorten(name), _normalize(name)
        near = self._by_short_name.get(short, [])
        return (
            [p for p in near if p.name == name]
            or [p for p in near if _normalize(p.name) == full]
            or [p for p in near if short in (full, _normalize(p.name))]
        )

    def match(
        self, readings: source.Readings
    ) -> tuple[source.Readings, list[str], list[str]]:
        """The values by UUID; then the unknown names, and the ambiguous."""
        merged = source.Readings()
        unknown: list[str] = []
        ambiguous: list[str] = []
        for name, values in readings.values.items():
            found = self.find(name)
            if not found and name in readings.other_names:
                name = readings.other_names[name]
                found = self.find(name)
            if len(found) == 1:
                for measure, value in values.items():
                    merged.add(found[0].uuid, measure, value)
            else:
                (ambiguous if found else unknown).append(name)
        return merged, unknown, ambiguous


def _normalize(name: str) -> str:
    return name.strip().rstrip('.').lower()


def _shorten(name: str) -> str:
    name = _normalize(name)
    is_address = name[:1].isdigit() and netutils.is_valid_ipv4(name)
    return name if is_address else name.partition('.')[0]
