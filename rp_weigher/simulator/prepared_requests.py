"""Prepares a run's requests. Those that are alike share the result."""

from collections.abc import Callable, Hashable, Sequence
import dataclasses

from rp_weigher.cloud.data import Flavor, Port, Server, sriov_ports, uuid_for
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox.gaps import Gap
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import request_specs
from rp_weigher.sandbox.prepared_request import PreparedRequest

# The engine keeps a score for each host with each.
MAX_KEPT = 500


class PreparedRequests:
    """``forget`` hears of each request that will not be given out again."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        blind: blind_spots.BlindSpots,
        forget: Callable[[PreparedRequest], None],
    ) -> None:
        self._scheduler = scheduler
        self._blind = blind
        self._forget = forget
        # Of every request so far.
        self.gaps: dict[Gap, None] = {}
        self._by_flavor: dict[str, PreparedRequest] = {}
        # The one that was used longest ago is first.
        self._by_likeness: dict[Hashable, PreparedRequest] = {}
        # By flavor's name: a server with nothing of its own but its devices.
        self._plain: dict[str, Server] = {}
        # By flavor's name: each set of SR-IOV ports that it has come with.
        self._ports: dict[str, dict[str, list[Port]]] = {}

    def of_flavor(self, name: str) -> PreparedRequest:
        """Where servers have come with a flavor of that name, the last's."""
        if name in self._plain:
            return self._shared(self._plain[name])
        if name not in self._by_flavor:
            flavor = self._scheduler.cloud.flavors[name]
            self._by_flavor[name] = self._prepare(flavor)
        return self._by_flavor[name]

    def of_boot(
        self, name: str, zone: str | None, physical_networks: Sequence[str]
    ) -> PreparedRequest:
        ports = sriov_ports(name, physical_networks)
        self._note_ports(name, ports)
        return self._with(name, ports, zone)

    def as_asked(self, name: str) -> list[PreparedRequest]:
        """One for each set of SR-IOV ports, in no zone."""
        every = self._ports.get(name, {'': []}).values()
        return [self._with(name, ports) for ports in every]

    def of_server(self, server: Server) -> PreparedRequest:
        """With its group as that lies now."""
        self.gaps.update(dict.fromkeys(self._blind.of_server(server)))
        self._note_ports(server.flavor.name, server.ports or ())
        self._plain[server.flavor.name] = Server(
            server.uuid,
            server.name,
            server.flavor,
            boots_from_volume=server.boots_from_volume,
            device_groups=server.device_groups,
        )
        if not server.group:
            return self._shared(server)
        if last := self._by_likeness.pop('in a group', None):
            self._forget(last)
        prepared = self._by_likeness['in a group'] = self._make(server)
        return prepared

    def without_group(self, server: Server) -> PreparedRequest:
        return self._shared(dataclasses.replace(server, group=None))

    def _note_ports(self, name: str, ports: Sequence[Port]) -> None:
        kept = [
            dataclasses.replace(port, groups=[])
            for port in ports
            if port.device_spec
        ]
        key = repr([port.device_spec for port in kept])
        self._ports.setdefault(name, {}).setdefault(key, kept)

    def _with(
        self, name: str, ports: list[Port], zone: str | None = None
    ) -> PreparedRequest:
        if not (ports or zone):
            return self.of_flavor(name)
        server = self._plain.get(name) or Server(
            uuid_for(name), name, self._scheduler.cloud.flavors[name]
        )
        return self._shared(
            dataclasses.replace(server, ports=ports, zone=zone)
        )

    def _shared(self, server: Server) -> PreparedRequest:
        kept, key = self._by_likeness, request_specs.likeness(server)
        prepared = kept[key] = (
            kept.pop(key) if key in kept else self._make(server)
        )
        if len(kept) > MAX_KEPT:
            self._forget(kept.pop(next(iter(kept))))
        return prepared

    def _make(self, server: Server) -> PreparedRequest:
        return self._prepare(server.flavor, server)

    def _prepare(
        self, flavor: Flavor, server: Server | None = None
    ) -> PreparedRequest:
        made = PreparedRequest(self._scheduler, flavor, self._blind, server)
        self.gaps.update(dict.fromkeys(made.gaps))
        return made
