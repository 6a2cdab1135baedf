"""Gives a cloud's names new ones, in free text and metadata too."""

from collections.abc import Callable, Collection, Iterator, Mapping
import re

from rp_weigher.cloud import aliases
from rp_weigher.cloud.data import Cloud, Server
from rp_weigher.conf import aggregates
from rp_weigher.conf import options
from rp_weigher.scoring.specs import extra_specs
from rp_weigher.scoring.specs import hints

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


class Renamer:
    """Call ``settle`` once it has seen every name."""

    def __init__(
        self, real: Cloud, levels: Collection[str], default_zone: str
    ) -> None:
        self._real, self._default_zone = real, default_zone
        self.uuid = aliases.uuids()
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
        project = self.names('project')
        # The metadata keys whose values are names.
        self.named: dict[str, Callable[[str], str]] = {
            **dict.fromkeys(levels, self._domain),
            aggregates.ZONE: self.zone,
            'instance_type': self.names('flavor'),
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
        for each in (self.uuid, *self._kinds.values()):
            each.settle()
        real = self._real
        hosts = [host.name for host in real.hosts]
        hosts += [name for each in real.aggregates for name in each.hosts]
        known = {
            real.providers[host.uuid].name: self.provider_name(host.uuid)
            for host in real.hosts
        } | {name: self.names('host')(name) for name in hosts}
        short = {name.partition('.')[0]: new for name, new in known.items()}
        # A name in the wrong case matched nothing, and must not start to.
        self._in_text = {
            name.lower(): new.upper() for name, new in (short | known).items()
        } | (short | known)

    def names(self, kind: str) -> aliases.Aliases:
        if kind not in self._kinds:
            self._kinds[kind] = aliases.names(kind)
        return self._kinds[kind]

    def zone(self, name: str) -> str:
        """nova.conf puts every host that has no zone in the default one."""
        is_default = name == self._default_zone
        return name if is_default else self.names('zone')(name)

    def _domain(self, name: str) -> str:
        return name if name.isdecimal() else self.names('domain')(name)

    def physnet(self, name: str) -> str:
        """Nova matches a device's network whatever its case."""
        self.physnets[name] = self.names('physnet')(name.lower())
        return self.physnets[name]

    def device_tags(self, tags: Mapping[str, str]) -> dict[str, str]:
        hide: dict[str, Callable[[str], str]] = {
            'rp_uuid': self.uuid,
            'physical_network': self.physnet,
        }
        return {
            key: hide[key](value) if key in hide and value else value
            for key, value in tags.items()
        }

    def text(self, text: str, other: Callable[[str], str] = str) -> str:
        """Replaces the names of hosts, and known projects and UUIDs.

        ``other`` replaces the other words.
        """

        def replace(match: re.Match[str]) -> str:
            word = match[0]
            for known in (self.uuid, self.names('project')):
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
            return word if is_kept else self.names('word')(word)

        return ' '.join(
            part if _OPERATOR.fullmatch(part) else self.text(part, hide)
            for part in text.split(' ')
        )

    def provider_name(self, uuid: str) -> str:
        if uuid in self._host_of_node:
            return self.names('host')(self._host_of_node[uuid])
        name = self._real.providers[uuid].name
        address = _PCI_ADDRESS.search(name)
        return self.names('provider')(name) + (address[0] if address else '')

    def metadata(self, metadata: Mapping[str, str]) -> dict[str, str]:
        """Only what bears on scheduling: the rest is free text."""
        kept: dict[str, str] = {}
        for key, value in metadata.items():
            is_tenants = key.startswith('filter_tenant_id')
            rename = self.named.get('filter_tenant_id' if is_tenants else key)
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
                kept.update([self.pair(key, value)])
        return kept

    def pair(self, key: str, value: str) -> tuple[str, str]:
        """An extra spec, or the metadata that it is matched with."""
        bare = key.removeprefix(_AGGREGATE_SCOPE)
        if rename := self.named.get(bare):
            return key, ' '.join(
                word if _OPERATOR.fullmatch(word) else rename(word)
                for word in value.split()
            )
        if _NOT_NAMES.match(bare) or _is_setting(bare):
            return key, value
        if _CAPABILITY.match(bare) or bare in self._of_images:
            return key, self.text(value)
        # A filter skips a key that has a scope, so the colons stay.
        hidden = ':'.join(map(self.names('key'), bare.split(':')))
        return key.removesuffix(bare) + hidden, self._free_text(value)


def _is_setting(key: str) -> bool:
    """Whether a filter or a weigher reads this key of an aggregate."""
    return key.startswith(('trait:', options.PREFIX)) or key.endswith(
        ('_weight_multiplier', '_per_host')
    )


def _hinted_rules(server: Server) -> Iterator[str]:
    for key in (hints.REQUIRE, hints.PREFER):
        yield from (server.hints or {}).get(key, ())
