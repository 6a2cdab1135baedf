"""Replaces a cloud's names and UUIDs, and keeps how it schedules."""

from collections.abc import Iterable, Mapping
import dataclasses
from uuid import UUID

from rp_weigher.cloud.data import Aggregate, Cloud, Flavor, Host, Provider
from rp_weigher.conf import options

_AGGREGATE_SCOPE = 'aggregate_instance_extra_specs:'
_OPERATORS = ('<or>', '<in>', '<all-in>', 's==', 's!=')


class _Names(dict[str, str]):
    """Numbers each name when it is first asked for."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __missing__(self, name: str) -> str:
        self[name] = f'{self._kind}-{len(self) + 1}'
        return self[name]

    def of_list(self, text: str) -> str:
        return ','.join(self[name.strip()] for name in text.split(','))


def cloud(real: Cloud) -> Cloud:
    return _Anonymizer(real).cloud()


class _Anonymizer:
    def __init__(self, real: Cloud) -> None:
        self._real = real
        self._hosts, self._flavors = _Names('host'), _Names('flavor')
        self._projects = _Names('project')
        # The metadata keys whose values are names.
        self._named = {
            'availability_zone': _Names('zone'),
            'instance_type': self._flavors,
            'filter_tenant_id': self._projects,
            options.PREFIX + options.PREFERRED_PROJECTS: self._projects,
        }
        self._uuids = _renumber(
            [
                *real.providers,
                *(a for p in real.providers.values() for a in p.aggregates),
                *(aggregate.uuid for aggregate in real.aggregates),
            ]
        )
        self._matched = {
            key.removeprefix(_AGGREGATE_SCOPE)
            for flavor in real.flavors.values()
            for key in flavor.extra_specs
        }

    def cloud(self) -> Cloud:
        real, uuids = self._real, self._uuids
        hosts = [
            dataclasses.replace(
                host, uuid=uuids[host.uuid], name=self._hosts[host.name]
            )
            for host in real.hosts
        ]
        flavors = [self._flavor(flavor) for flavor in real.flavors.values()]
        aggregates = [
            Aggregate(
                uuids[aggregate.uuid],
                f'aggregate-{number}',
                [self._hosts[host] for host in aggregate.hosts],
                self._metadata(aggregate.metadata),
            )
            for number, aggregate in enumerate(real.aggregates, 1)
        ]
        return Cloud(
            self._providers(hosts),
            hosts,
            aggregates,
            {flavor.name: flavor for flavor in flavors},
            real.is_snapshot,
        )

    def _providers(self, hosts: Iterable[Host]) -> dict[str, Provider]:
        # A node takes its host's name, unless the host has several.
        one_node = {host.name: host.uuid for host in hosts}
        names = {uuid: name for name, uuid in one_node.items()}
        uuids, others = self._uuids, _Names('provider')
        return {
            uuids[uuid]: dataclasses.replace(
                provider,
                uuid=uuids[uuid],
                name=names.get(uuids[uuid]) or others[uuid],
                parent=provider.parent and uuids[provider.parent],
                aggregates={uuids[each] for each in provider.aggregates},
            )
            for uuid, provider in self._real.providers.items()
        }

    def _flavor(self, flavor: Flavor) -> Flavor:
        specs = dict(flavor.extra_specs)
        for key, value in specs.items():
            names = self._named.get(key.removeprefix(_AGGREGATE_SCOPE))
            if names is not None:
                specs[key] = ' '.join(
                    word if word in _OPERATORS else names[word]
                    for word in value.split()
                )
        return dataclasses.replace(
            flavor, name=self._flavors[flavor.name], extra_specs=specs
        )

    def _metadata(self, metadata: Mapping[str, str]) -> dict[str, str]:
        """Only what bears on scheduling: the rest is free text."""
        kept: dict[str, str] = {}
        for key, value in metadata.items():
            if key.startswith('filter_tenant_id'):
                # Operators put the project's name in the key's tail.
                tail = len(kept) if key != 'filter_tenant_id' else ''
                kept[f'filter_tenant_id{tail}'] = self._projects.of_list(value)
            elif key in self._named:
                kept[key] = self._named[key].of_list(value)
            elif (
                key in self._matched
                or key.startswith(('trait:', options.PREFIX))
                or key.endswith(('_weight_multiplier', '_per_host'))
            ):
                kept[key] = value
        return kept


def _renumber(uuids: Iterable[str]) -> dict[str, str]:
    """In the same order, because UUIDs settle ties between devices."""
    return {
        uuid: str(UUID(int=number, version=4))
        for number, uuid in enumerate(sorted(set(uuids)), 1)
    }
