"""Replaces a cloud's names and UUIDs, and keeps how it schedules."""

from collections.abc import Collection
import dataclasses

from rp_weigher.cloud import anonymize_traits
from rp_weigher.cloud import renaming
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
from rp_weigher.scoring.specs import extra_specs
from rp_weigher.scoring.specs import hints

DEFAULT_ZONE = 'nova'
_HINTS_OF_UUIDS = ('group', 'same_host', 'different_host')
_PROJECT_COUNT = 'num_proj_'


def cloud(
    real: Cloud,
    levels: Collection[str] = (),
    default_zone: str = DEFAULT_ZONE,
) -> Cloud:
    """``levels`` and ``default_zone`` are those of its nova.conf."""
    renamer = renaming.Renamer(real, levels, default_zone)
    anonymizer = _Anonymizer(real, renamer)
    anonymizer.cloud()
    renamer.settle()
    hidden = anonymizer.cloud()
    return anonymize_traits.hide(real, hidden, renamer.physnets)


class _Anonymizer:
    def __init__(self, real: Cloud, renamer: renaming.Renamer) -> None:
        self._real, self._new = real, renamer

    def cloud(self) -> Cloud:
        real, uuid = self._real, self._new.uuid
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
                    name=self._new.names('group')(group.name),
                )
                for key, group in real.server_groups.items()
            },
            flavor_access=None,
            down_cells=list(map(self._new.names('cell'), real.down_cells)),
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

    def _provider(self, provider: Provider) -> Provider:
        return dataclasses.replace(
            provider,
            uuid=self._new.uuid(provider.uuid),
            name=self._new.provider_name(provider.uuid),
            parent=self._new.uuid.or_none(provider.parent),
            aggregates=set(map(self._new.uuid, provider.aggregates)),
        )

    def _host(self, host: Host) -> Host:
        stats = {}
        for key, value in host.stats.items():
            if key.startswith(_PROJECT_COUNT):
                project = key.removeprefix(_PROJECT_COUNT)
                key = _PROJECT_COUNT + self._new.names('project')(project)
            stats[key] = self._new.text(value)
        return dataclasses.replace(
            host,
            uuid=self._new.uuid(host.uuid),
            name=self._new.names('host')(host.name),
            pci_pools=list(map(self._pool, host.pci_pools)),
            numa_nodes=[
                dataclasses.replace(
                    node, physnets=list(map(self._new.physnet, node.physnets))
                )
                for node in host.numa_nodes
            ],
            instances=list(map(self._new.uuid, host.instances)),
            cell=self._new.uuid.or_none(host.cell),
            stats=stats,
        )

    def _pool(self, pool: PciPool) -> PciPool:
        return dataclasses.replace(pool, tags=self._new.device_tags(pool.tags))

    def _aggregate(self, aggregate: Aggregate) -> Aggregate:
        return Aggregate(
            self._new.uuid(aggregate.uuid),
            self._new.names('aggregate')(aggregate.name),
            list(map(self._new.names('host'), aggregate.hosts)),
            self._new.metadata(aggregate.metadata),
        )

    def _flavor(self, flavor: Flavor) -> Flavor:
        return dataclasses.replace(
            flavor,
            name=self._new.names('flavor')(flavor.name),
            extra_specs=dict(
                self._new.pair(*item) for item in flavor.extra_specs.items()
            ),
        )

    def _server(self, server: Server) -> Server:
        uuid, image = self._new.uuid, server.image_properties
        return dataclasses.replace(
            server,
            uuid=uuid(server.uuid),
            name=self._new.names('server')(server.name),
            flavor=self._flavor(server.flavor),
            host=uuid.or_none(server.host),
            moved_from=uuid.or_none(server.moved_from),
            allocations=server.allocations
            and {uuid(key): held for key, held in server.allocations.items()},
            zone=server.zone and self._new.zone(server.zone),
            group=uuid.or_none(server.group),
            project_id=self._new.names('project').or_none(server.project_id),
            image_properties=image
            and image
            | dict(
                self._new.pair(k, v)
                for k, v in image.items()
                if k in self._new.named
            ),
            image_id=uuid.or_none(server.image_id),
            reservation_id=self._new.names('request').or_none(
                server.reservation_id
            ),
            tags=server.tags
            and list(map(self._new.names('tag'), server.tags)),
            hints=server.hints and self._hints(server.hints),
            ports=server.ports and list(map(self._port, server.ports)),
            devices=server.devices and list(map(self._pool, server.devices)),
            physnets=list(map(self._new.physnet, server.physnets)),
            alias_requests=server.alias_requests
            and [
                dataclasses.replace(
                    each, specs=list(map(self._new.device_tags, each.specs))
                )
                for each in server.alias_requests
            ],
        )

    def _hints(self, given: hints.Hints) -> dict[str, list[str]]:
        """Only those that a filter reads: the rest is tenants' free text."""
        kept = {}
        for key, values in given.items():
            if key in _HINTS_OF_UUIDS:
                kept[key] = list(map(self._new.uuid, values))
            elif key == 'query':  # JsonFilter's
                kept[key] = list(map(self._new.text, values))
            elif key.startswith((extra_specs.NAMESPACE, hints.TRAIT)):
                kept[key] = list(values)
        return kept

    def _port(self, port: Port) -> Port:
        return dataclasses.replace(
            port,
            uuid=self._new.uuid(port.uuid),
            device_spec=port.device_spec
            and self._new.device_tags(port.device_spec),
            groups=[
                dataclasses.replace(g, requester=self._new.uuid(g.requester))
                for g in port.groups
            ],
        )
