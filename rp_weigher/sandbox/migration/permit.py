"""What the operator allows a plan to do to a server."""

from collections.abc import Collection, Mapping
import dataclasses

from rp_weigher.cloud.data import Server

ALL_PROJECTS = 'all'


@dataclasses.dataclass(frozen=True)
class Permit:
    allow_cold: bool = False
    # Cold moves, but only of servers that are stopped already.
    allow_stopped: bool = False
    allow_locked: bool = False
    # Whether an evacuation may leave a server's data on the dead host.
    allow_rebuild: bool = False
    # The projects whose secrets the operator can read, or ALL_PROJECTS.
    secrets_of: Collection[str] = ()
    # The PCI aliases whose devices hold no data.
    not_disks: Collection[str] = ()
    # The UUIDs of the servers that stay.
    excluded: Collection[str] = ()
    # Likewise, but since they have moved too lately.
    settling: Collection[str] = ()
    # The servers are rebuilt elsewhere, as after the loss of their host.
    is_evacuation: bool = False
    # That loss is only imagined, so no consent or passing task is in the way.
    is_hypothetical: bool = False
    # By server's UUID: the compute services that it has failed to reach.
    refused: Mapping[str, Collection[str]] = dataclasses.field(
        default_factory=dict
    )
    # If given, these narrow the options above to the servers that they list.
    may_stop: Collection[str] | None = None
    may_lose_disk: Collection[str] | None = None

    def allows_cold(self, server: Server) -> bool:
        if server.state == 'stopped':
            return self.allow_cold or self.allow_stopped
        return self.allow_cold and self.allows_stopping(server)

    def allows_stopping(self, server: Server) -> bool:
        return self.may_stop is None or server.uuid in self.may_stop

    def allows_rebuild(self, server: Server) -> bool:
        return self.allow_rebuild and (
            self.may_lose_disk is None or server.uuid in self.may_lose_disk
        )

    def respects_lock(self, server: Server) -> bool:
        """Nova lets an administrator through a lock, so we must hold back."""
        return bool(server.is_locked) and not self.allow_locked

    def reads_secrets(self, server: Server) -> bool:
        return bool({ALL_PROJECTS, server.project_id} & {*self.secrets_of})
