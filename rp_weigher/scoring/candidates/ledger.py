"""What the hosts have free, as claims are made and released."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.policy import Policy

# Placement's provider summaries, by provider.
Summaries = Mapping[str, Mapping[str, Any]]


class Computes(Protocol):
    """What Placement does not know of a compute node, by its UUID."""

    def name(self, uuid: str) -> str: ...

    def policy(self, uuid: str) -> Policy:
        """With the overrides of its aggregates."""

    def provider_names(self, uuid: str) -> Mapping[str, str]:
        """Of its tree, by UUID. It may cost a call to Placement."""

    def most_servers(self, uuid: str, wanted: int) -> int:
        """How many of so many more servers Nova's filters would pass."""

    def host(
        self, uuid: str, summaries: Summaries, with_numa: bool
    ) -> model.Host: ...


class Ledger:
    """A host is known by the UUID of its root provider."""

    def __init__(self, computes: Computes) -> None:
        self.computes = computes
        self._summaries: dict[str, Mapping[str, Any]] = {}
        # By host: its tree, and the sharing providers that it draws on.
        self._reach: dict[str, dict[str, Mapping[str, Any]]] = {}
        # By sharing provider: the hosts that draw on it.
        self._sharers: dict[str, set[str]] = {}
        # Without and with their NUMA nodes.
        self._hosts: tuple[dict[str, model.Host], ...] = {}, {}

    def load(self, summaries: Summaries) -> set[str]:
        """Adds or replaces providers. Returns the hosts that this changes."""
        self._summaries.update(summaries)
        changed = set()
        for uuid, summary in summaries.items():
            root = summary['root_provider_uuid']
            self._reach.setdefault(root, {})[uuid] = summary
            changed.add(root)
        for uuid in self._sharers.keys() & summaries.keys():
            for root in self._sharers[uuid]:
                self._reach[root][uuid] = summaries[uuid]
                changed.add(root)
        for hosts in filter(None, self._hosts):
            for root in changed:
                hosts.pop(root, None)
        return changed

    def reach(self, host: str, providers: Iterable[str]) -> None:
        """Says that the host draws on these, which may be sharing ones."""
        reach = self._reach[host]
        for uuid in providers:
            if uuid not in reach:
                reach[uuid] = self._summaries[uuid]
                self._sharers.setdefault(uuid, set()).add(host)

    def summaries(self, host: str) -> Summaries:
        """It stays up to date."""
        return self._reach[host]

    def host(self, uuid: str, with_numa: bool) -> model.Host:
        host = self._hosts[with_numa].get(uuid)
        if host is None:
            host = self.computes.host(uuid, self._reach[uuid], with_numa)
            self._hosts[with_numa][uuid] = host
        return host

    def fits(self, candidate: AllocationRequest) -> bool:
        return all(
            (held := self._summaries[uuid]['resources'][name])['capacity']
            >= held['used'] + amount
            for uuid, allocation in candidate['allocations'].items()
            for name, amount in allocation['resources'].items()
        )

    def claim(self, claim: AllocationRequest) -> set[str]:
        """Returns the hosts that it changes, as ``release`` does."""
        return self._count(claim, 1)

    def release(self, claim: AllocationRequest) -> set[str]:
        return self._count(claim, -1)

    def _count(self, claim: AllocationRequest, sign: int) -> set[str]:
        """In new summaries, since other requests may share the old ones."""
        changed, taken = {}, claim['allocations']
        for uuid in taken.keys() & self._summaries.keys():
            resources = dict(self._summaries[uuid]['resources'])
            for name, amount in taken[uuid]['resources'].items():
                if held := resources.get(name):
                    used = held['used'] + sign * amount
                    resources[name] = held | {'used': used}
            changed[uuid] = {**self._summaries[uuid], 'resources': resources}
        return self.load(changed)
