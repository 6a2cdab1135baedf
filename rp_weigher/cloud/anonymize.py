"""Replaces a cloud's names and UUIDs, and keeps how it schedules."""

from collections.abc import Callable, Collection, Iterator, Mapping
import dataclasses
import re

from rp_weigher.cloud import aliases
from rp_weigher.cloud import anonymize_traits
from rp_weigher.cloud.data import (
    Aggregate,
    Cloud,
    Flavor,
    Host,
    Migration,
    PciPool,
    Port,
    Provider,
    Server,
)
from rp_weigher.conf import aggregates
from rp_weigher.conf import options
from rp_weigher.scoring.specs import extra_specs
from rp_weigher.scoring.specs import hints

DEFAULT_ZONE = 'nova'
# Taken for topology levels even if nothing says that they are.
USUAL_LEVELS = ('site', 'room', 'pod', 'row', 'rack', 'switch', 'chassis')

_AGGREGATE_SCOPE = 'aggregate_instance_extra_specs:'
_OPERATOR = re.compile(r'<or>|<in>|<all-in>|s?[<>=!]=?')
_WORD = re.compile(r'\w(?:[\w.-]*\w)?')
# Their values have a grammar, in which a host named "gpu" is not meant.
_NOT_NAMES = re.compile(
    r'(hw\w*|os|accel|pci_passthrough|quota|rp_weigher):'
    r'|(resources|trait)[\w-]*:|group_policy$'
)
# ComputeCapabilitiesFilter reads these from the host, some with no scope.
_CAPABILITY = re.compile(
    r'capabilities:|(host|nodename|host_ip|uuid|cpu_info|stats|vcpus_(total|used)'
    r'|hypervisor_(type|version|hostname)|supported_instances|failed_builds'
    r'|(free|total_usable)_(ram|disk)_[mg]b|disk_mb_used'
    r'|num_(instances|io_ops)|(cpu|ram|disk)_allocation_ratio)$'
)
_NOT_PRIVATE = re.compile(r'true|false|[0-9]+(\.[0-9]+)?', re.I)
_LEVEL_IN_RULE = re.compile(r'(?:together|apart)\s*\(\s*([^\s)]+)', re.I)
# At the end of a provider's name: it shows which functions share a card.
_PCI_ADDRESS = re.compile(
    r'(_pci)?_[0-9a-f]{4,8}[:_][0-9a-f]{2}[:_][0-9a-f]{2}[._][0-7]$', re.I
)
_HINTS_OF_UUIDS = ('group', 'same_host', 'different_host')
_PROJECT_COUNT = 'num_proj_'


def cloud(
    real: Cloud,
    levels: Collection[str] = (),
    default_zone: str = DEFAULT_ZONE,
) -> Cloud:
    """``levels`` and ``default_zone`` are those of its nova.conf."""
    anonymizer = _Anonymizer(real, levels, default_zone)
    anonymizer.cloud()
    anonymizer.settle()
    hidden = anonymizer.cloud()
    return anonymize_traits.hide(real, hidden, anonymizer.physnets)


class _Anonymizer:
    def __init__(
        self, real: Cloud, levels: Collection[str], default_zone: str
    ) -> None:
        self._real, self._default_zone = real, default_zone
        self._uuid = aliases.uuids()
        self._kinds: dict[str, aliases.Aliases] = {}
        servers = [*real.servers.values(), *real.deleted]
        flavors = [*real.flavors.values(), *(s.flavor for s in servers)]
        specs = {item for f in flavors for item in f.extra_specs.items()}
        # The metadata keys that an image or a flavor may have to match.
        self._of_images = {
            k for s in servers for k in s.image_properties or ()
        }
        self._matched = self._of_images | {
            key.removeprefix(_AGGREGATE_SCOPE) for key, _ in specs
        }
        rules = [v for k, v in specs if k.startswith(extra_specs.NAMESPACE)]
        rules += [rule for server in servers for rule in _hinted_rules(server)]
        levels = {
            *USUAL_LEVELS,
            *levels,
            *_LEVEL_IN_RULE.findall(';'.join(rules)),
        }
        project = self._names('project')
        # The metadata keys whose values are names.
        self._named: dict[str, Callable[[str], str]] = {
            **dict.fromkeys(levels, self._domain),
            aggregates.ZONE: self._zone,
            'instance_type': self._names('flavor'),
            'filter_tenant_id': project,
            'img_owner_id': project,
            options.PREFIX + options.PREFERRED_PROJECTS: project,
        }
        # A node takes its host's name, unless the host has several.
        one_node = {host.name: host.uuid for host in real.hosts}
        self._host_of_node = {uuid: name for name, uuid in one_node.items()}
        self._in_text: dict[str, str] = {}
        # The new name of each physical network.
        self.physnets: dict[str, str] = {}

    def settle(self) -> None:
        for each in (self._uuid, *self._kinds.values()):
            each.settle()
        real = self._real
        hosts = [host.name for host in real.hosts]
        hosts += [name for each in real.aggregates for name in each.hosts]
        known = {
            real.providers[host.uuid].name: self._provider_name(host.uuid)
            for host in real.hosts
        } | {name: self._names('host')(name) for name in hosts}
        short = {name.partition('.')[0]: new for name, new in known.items()}
        # A name in the wrong case matched nothing, and must not start to.
        self._in_text = {
            name.lower(): new.upper() for name, new in (short | known).items()
        } | (short | known)

    def cloud(self) -> Cloud:
        real, uuid = self._real, self._uuid
        providers = map(self._provider, real.providers.values())
        flavors = map(self._flavor, real.flavors.values())
        servers = map(self._server, real.servers.values())
        return dataclasses.replace(
            real,
            providers={provider.uuid: provider for provider in providers},
            hosts=list(map(self._host, real.hosts)),
            aggregates=list(map(self._aggregate, real.aggregates)),
            flavors={flavor.name: flavor for flavor in flavors},
            servers={server.uuid: server for server in servers},
            server_groups={
                uuid(key): dataclasses.replace(
                    group,
                    uuid=uuid(key),
                    name=self._names('group')(group.name),
                )
                for key, group in real.server_groups.items()
            },
            flavor_access=None,
            down_cells=list(map(self._names('cell'), real.down_cells)),
            deleted=list(map(self._server, real.deleted)),
            migrations=[
                Migration(
                    uuid(each.uuid),
                    uuid(each.server),
                    uuid.or_none(each.source),
                    uuid.or_none(each.target),
                    each.status,
                )
                for each in real.migrations
            ],
            other_allocations={
                uuid(consumer): {uuid(key): held[key] for key in held}
                for consumer, held in real.other_allocations.items()
            },
        )

    def _names(self, kind: str) -> aliases.Aliases:
        if kind not in self._kinds:
            self._kinds[kind] = aliases.names(kind)
        return self._kinds[kind]

    def _zone(self, name: str) -> str:
        """nova.conf puts every host that has no zone in the default one."""
        is_default = name == self._default_zone
        return name if is_default else self._names('zone')(name)

    def _domain(self, name: str) -> str:
        return name if name.isdecimal() else self._names('domain')(name)

    def _physnet(self, name: str) -> str:
        """Nova matches a device's network whatever its case."""
        self.physnets[name] = self._names('physnet')(name.lower())
        return self.physnets[name]

    def _device_tags(self, tags: Mapping[str, str]) -> dict[str, str]:
        hide: dict[str, Callable[[str], str]] = {
            'rp_uuid': self._uuid,
            'physical_network': self._physnet,
        }
        return {
            key: hide[key](value) if key in hide and value else value
            for key, value in tags.items()
        }

    def _text(self, text: str, other: Callable[[str], str] = str) -> str:
        """Replaces the names of hosts, and known projects and UUIDs.

        ``other`` replaces the other words.
        """

        def replace(match: re.Match[str]) -> str:
            word = match[0]
            for known in (self._uuid, self._names('project')):
                if word in known:
                    return known(word)
            if word.isdecimal():
                return word
            other_case = self._in_text.get(word.lower(), '').upper()
            return self._in_text.get(word) or other_case or other(word)

        return _WORD.sub(replace, text)

    def _free_text(self, text: str) -> str:
        """Word by word, so that Nova's operators give the same answers."""

        def hide(word: str) -> str:
            is_kept = _NOT_PRIVATE.fullmatch(word)
            return word if is_kept else self._names('word')(word)

        return ' '.join(
            part if _OPERATOR.fullmatch(part) else self._text(part, hide)
            for part in text.split(' ')
        )

    def _provider_name(self, uuid: str) -> str:
        if uuid in self._host_of_node:
            return self._names('host')(self._host_of_node[uuid])
        name = self._real.providers[uuid].name
        address = _PCI_ADDRESS.search(name)
        return self._names('provider')(name) + (address[0] if address else '')

    def _provider(self, provider: Provider) -> Provider:
        return dataclasses.replace(
            provider,
            uuid=self._uuid(provider.uuid),
            name=self._provider_name(provider.uuid),
            parent=self._uuid.or_none(provider.parent),
            aggregates=set(map(self._uuid, provider.aggregates)),
        )

    def _host(self, host: Host) -> Host:
        stats = {}
        for key, value in host.stats.items():
            if key.startswith(_PROJECT_COUNT):
                project = key.removeprefix(_PROJECT_COUNT)
                key = _PROJECT_COUNT + self._names('project')(project)
            stats[key] = self._text(value)
        return dataclasses.replace(
            host,
            uuid=self._uuid(host.uuid),
            name=self._names('host')(host.name),
            pci_pools=list(map(self._pool, host.pci_pools)),
            numa_nodes=[
                dataclasses.replace(
                    node, physnets=list(map(self._physnet, node.physnets))
                )
                for node in host.numa_nodes
            ],
            instances=list(map(self._uuid, host.instances)),
            cell=self._uuid.or_none(host.cell),
            stats=stats,
        )

    def _pool(self, pool: PciPool) -> PciPool:
        return dataclasses.replace(pool, tags=self._device_tags(pool.tags))

    def _aggregate(self, aggregate: Aggregate) -> Aggregate:
        return Aggregate(
            self._uuid(aggregate.uuid),
            self._names('aggregate')(aggregate.name),
            list(map(self._names('host'), aggregate.hosts)),
            self._metadata(aggregate.metadata),
        )

    def _metadata(self, metadata: Mapping[str, str]) -> dict[str, str]:
        """Only what bears on scheduling: the rest is free text."""
        kept: dict[str, str] = {}
        for key, value in metadata.items():
            is_tenants = key.startswith('filter_tenant_id')
            rename = self._named.get('filter_tenant_id' if is_tenants else key)
            if is_tenants and key != 'filter_tenant_id':
                # Operators put the project's name in the key's tail.
                key = f'filter_tenant_id{len(kept)}'
            if rename:
                kept[key] = ','.join(
                    rename(name.strip()) for name in value.split(',')
                )
            elif _is_setting(key):
                kept[key] = value
            elif key in self._matched:
                kept.update([self._pair(key, value)])
        return kept

    def _pair(self, key: str, value: str) -> tuple[str, str]:
        """An extra spec, or the metadata that it is matched with."""
        bare = key.removeprefix(_AGGREGATE_SCOPE)
        if rename := self._named.get(bare):
            return key, ' '.join(
                word if _OPERATOR.fullmatch(word) else rename(word)
                for word in value.split()
            )
        if _NOT_NAMES.match(bare) or _is_setting(bare):
            return key, value
        if _CAPABILITY.match(bare) or bare in self._of_images:
            return key, self._text(value)
        # A filter skips a key that has a scope, so the colons stay.
        hidden = ':'.join(map(self._names('key'), bare.split(':')))
        return key.removesuffix(bare) + hidden, self._free_text(value)

    def _flavor(self, flavor: Flavor) -> Flavor:
        return dataclasses.replace(
            flavor,
            name=self._names('flavor')(flavor.name),
            extra_specs=dict(
                self._pair(*item) for item in flavor.extra_specs.items()
            ),
        )

    def _server(self, server: Server) -> Server:
        uuid, image = self._uuid, server.image_properties
        return dataclasses.replace(
            server,
            uuid=uuid(server.uuid),
            name=self._names('server')(server.name),
            flavor=self._flavor(server.flavor),
            host=uuid.or_none(server.host),
            moved_from=uuid.or_none(server.moved_from),
            allocations=server.allocations
            and {uuid(key): held for key, held in server.allocations.items()},
            zone=server.zone and self._zone(server.zone),
            group=uuid.or_none(server.group),
            project_id=self._names('project').or_none(server.project_id),
            image_properties=image
            and image
            | dict(
                self._pair(k, v) for k, v in image.items() if k in self._named
            ),
            image_id=uuid.or_none(server.image_id),
            reservation_id=self._names('request').or_none(
                server.reservation_id
            ),
            tags=server.tags and list(map(self._names('tag'), server.tags)),
            hints=server.hints and self._hints(server.hints),
            ports=server.ports and list(map(self._port, server.ports)),
            devices=server.devices and list(map(self._pool, server.devices)),
            physnets=list(map(self._physnet, server.physnets)),
            alias_requests=server.alias_requests
            and [
                dataclasses.replace(
                    each, specs=list(map(self._device_tags, each.specs))
                )
                for each in server.alias_requests
            ],
        )

    def _hints(self, given: hints.Hints) -> dict[str, list[str]]:
        """Only those that a filter reads: the rest is tenants' free text."""
        kept = {}
        for key, values in given.items():
            if key in _HINTS_OF_UUIDS:
                kept[key] = list(map(self._uuid, values))
            elif key == 'query':  # JsonFilter's
                kept[key] = list(map(self._text, values))
            elif key.startswith((extra_specs.NAMESPACE, hints.TRAIT)):
                kept[key] = list(values)
        return kept

    def _port(self, port: Port) -> Port:
        return dataclasses.replace(
            port,
            uuid=self._uuid(port.uuid),
            device_spec=port.device_spec
            and self._device_tags(port.device_spec),
            groups=[
                dataclasses.replace(g, requester=self._uuid(g.requester))
                for g in port.groups
            ],
        )


def _is_setting(key: str) -> bool:
    """Whether a filter or a weigher reads this key of an aggregate."""
    return key.startswith(('trait:', options.PREFIX)) or key.endswith(
        ('_weight_multiplier', '_per_host')
    )


def _hinted_rules(server: Server) -> Iterator[str]:
    for key in (hints.REQUIRE, hints.PREFER):
        yield from (server.hints or {}).get(key, ())
