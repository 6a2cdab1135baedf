"""Reads hosts, aggregates, flavors and servers from Nova's REST API."""

from collections.abc import Iterator
import datetime
from http import HTTPStatus
from urllib import parse

from rp_weigher.clients import service
from rp_weigher.clients.service import Json

# From 2.61 flavors come with their extra specs. From 2.88 hypervisors lose
# their usage, and listing them asks every compute service for its uptime.
MICROVERSION = '2.61'
# Newest first. Servers gained their hints, their image's properties and the
# zone that they are held to; groups gained their rules.
SERVER_MICROVERSIONS = ('2.100', '2.98', '2.96', '2.64')


class Client(service.Service):
    name, roles = 'Nova', 'admin'
    microversion = f'compute {MICROVERSION}'

    def hosts(self) -> list[Json]:
        return list(self._paged('/os-hypervisors/detail', 'hypervisors'))

    def aggregates(self) -> list[Json]:
        return list(self.get('/os-aggregates')['aggregates'])

    def flavors(self) -> list[Json]:
        # 'None' asks for private flavors too.
        return list(
            self._paged('/flavors/detail', 'flavors', is_public='None')
        )

    def projects_of_flavor(self, flavor_id: str) -> list[str]:
        """Of a private one. None of them, if this user may not know."""
        path = f'/flavors/{parse.quote(flavor_id, safe="")}/os-flavor-access'
        try:
            listed = self.get(path)['flavor_access']
        except (service.NotFound, service.Refused):
            return []
        return sorted(each['tenant_id'] for each in listed)

    def actions(self, server: str) -> list[Json]:
        """The newest thousand."""
        path = f'/servers/{server}/os-instance-actions'
        return list(self.get(path)['instanceActions'])

    def servers(self, **filters: str) -> Iterator[Json]:
        """Of every project."""
        return self._newest()._paged(
            '/servers/detail', 'servers', all_tenants='true', **filters
        )

    def deleted_servers(self, since: datetime.datetime) -> Iterator[Json]:
        """Those that Nova has not yet archived, soft-deleted ones included."""
        start = since.isoformat(timespec='seconds')
        return self.servers(deleted='true', **{'changes-since': start})

    def migrations(self, server: str) -> list[Json]:
        """The newest first."""
        params = {'instance_uuid': server}
        return list(self.get('/os-migrations', params)['migrations'])

    def migrations_since(self, since: datetime.datetime) -> Iterator[Json]:
        """Of every server: those that have changed since then."""
        params = {'changes-since': since.isoformat(timespec='seconds')}
        return self._paged('/os-migrations', 'migrations', 'uuid', **params)

    def server_groups(self) -> list[Json]:
        client = self._at(SERVER_MICROVERSIONS[-1])
        groups: dict[str, Json] = {}
        while True:
            params = {'all_projects': 'true', 'offset': len(groups)}
            page = client.get('/os-server-groups', params)['server_groups']
            if all(group['id'] in groups for group in page):
                return list(groups.values())
            groups |= {group['id']: group for group in page}

    def _at(self, microversion: str) -> 'Client':
        client = Client(self._adapter, backoff=self._backoff)
        client.microversion = f'compute {microversion}'
        return client

    def _newest(self) -> 'Client':
        """At the first of SERVER_MICROVERSIONS that this Nova serves."""
        *newer, oldest = map(self._at, SERVER_MICROVERSIONS)
        for client in newer:
            try:
                client.get('/flavors', {'limit': 1})
            except service.RequestError as error:
                if error.status != HTTPStatus.NOT_ACCEPTABLE:
                    raise
            else:
                return client
        return oldest
