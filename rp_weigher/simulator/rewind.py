"""Takes a cloud back to the start of its history."""

import collections
from collections.abc import Iterator
import dataclasses
import itertools

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud, Server
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.fleet import Seated
from rp_weigher.sandbox.nova import seating
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.simulator import prepared_requests
from rp_weigher.simulator import workload


def add_deleted(cloud: Cloud) -> None:
    """On no host, so that their groups know them and nothing counts them."""
    for server in cloud.deleted:
        cloud.servers[server.uuid] = dataclasses.replace(server, host=None)


class Rewind:
    """A server whose request cannot be made stays as the snapshot has it."""

    def __init__(
        self,
        history: workload.History,
        fleet: Fleet,
        made: prepared_requests.PreparedRequests,
    ) -> None:
        self._history = history
        self._fleet = fleet
        self._prepared_requests = made
        # How many servers each cause has left out.
        self._left_out: collections.Counter[str] = collections.Counter()
        self.boots = [
            boot
            for boot in sorted(history.listed, key=lambda boot: boot.time)
            if boot.server and self._prepared(boot.server)
        ]
        if not self.boots:
            raise exceptions.Error(
                f'no server of the history can be replayed, because '
                f'{next(iter(self._left_out))}'
            )

    def take_off_later_servers(self) -> Iterator[Seated]:
        for boot in self.boots:
            server = (
                boot.server and self._fleet.cloud.servers[boot.server.uuid]
            )
            if server and server.host:
                seated = self._fleet.seated(server)
                self._fleet.remove(seated)
                yield seated

    def put_back_deleted_servers(self) -> Iterator[tuple[Server, Placed]]:
        """Each on its last host, on the first devices that will do."""
        for server in self._history.leaving:
            if not (prepared := self._prepared(server)):
                continue
            if placed := self._seat(server, prepared):
                yield server, placed
            else:
                self._left_out[
                    'they do not fit on their last hosts at its start, '
                    'perhaps as others have since moved there'
                ] += 1

    def notes(self) -> list[str]:
        return [
            f'{count} server(s) of the history are left out: {cause}.'
            for cause, count in self._left_out.items()
        ]

    def _seat(
        self, server: Server, prepared: PreparedRequest
    ) -> Placed | None:
        node = self._fleet.by_uuid[server.host or '']
        claims = prepared.candidates(node.root, node.providers)
        for claim in itertools.islice(claims, seating.MAX_CANDIDATES):
            if placed := self._fleet.start(node, prepared, claim, server.uuid):
                return placed
        return None

    def _prepared(self, server: Server) -> PreparedRequest | None:
        try:
            return self._prepared_requests.without_group(server)
        except exceptions.Error as error:
            self._left_out[str(error)] += 1
            return None
