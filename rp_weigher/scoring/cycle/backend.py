"""How the scheduling loop reaches the world: Nova's, or the simulator's."""

import abc
from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle import order
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.domains import topology_constraints

# Some hosts, in whatever form the backend filters and weighs them.
Hosts = TypeVar('Hosts')


class Retry(NamedTuple):
    """How an attempt differs from the one that failed."""

    # No rule scores, and Nova's order stands. Hard rules still hold.
    as_stock: bool = False
    retry_state: topology_constraints.RetryState | None = None
    # Nothing is claimed in Placement. It shows whether a plan would work.
    is_rehearsal: bool = False
    # Other members of the server group were scheduled at the same time.
    is_after_race: bool = False


class Attempted(abc.ABC):
    """What is asked of a loop once one of its attempts has failed."""

    @abc.abstractmethod
    def release(self) -> bool:
        """Gives back this attempt's claims. Returns whether that is sure."""

    def crowded_a_host(self) -> bool:
        """Whether it should be made again, as others have filled its host."""
        return False

    def lost_a_race(self) -> bool:
        """After ``release``: whether another attempt could now do better."""
        return False

    @abc.abstractmethod
    def offered(self) -> Iterable[str]:
        """The hosts on which other choices might have placed more."""

    def was_partial(self) -> bool:
        """Whether another attempt would be offered more than this one."""
        return False


class Backend(Attempted, Generic[Hosts]):
    """Serves one request. A host is known by its compute node's UUID.

    ``index`` is a server's place in the request.
    """

    @abc.abstractmethod
    def start(self, retry: Retry | None) -> SchedulingCycle | None:
        """Begins an attempt. Returns None if this is stock Nova."""

    @abc.abstractmethod
    def hosts(self, index: int) -> Hosts:
        """Those that are left for this server. The first call loads them."""

    @abc.abstractmethod
    def filter(self, hosts: Hosts, index: int) -> Hosts:
        """Those that pass Nova's filters."""

    @abc.abstractmethod
    def weigh(self, hosts: Hosts) -> order.Ranked:
        """The heaviest first; or, as stock Nova, in the order that it tries.

        The result is false if it is empty, and can be read many times.
        """

    @abc.abstractmethod
    def candidates(self, host: str) -> list[AllocationRequest]:
        """The host's own list, which the loop may reorder or shorten."""

    def expand(self, host: str, is_winner: bool) -> None:
        """Adds to the candidates, if only enough to rank were listed."""

    def refresh(self) -> None:
        """Drops the candidates that other requests have taken since."""

    @abc.abstractmethod
    def claim(self, index: int, host: str) -> bool:
        """Takes the host's first candidate, and counts it in the cycle."""

    def gave_way(self) -> bool:
        """Whether Placement had granted the claim that has just failed."""
        return False

    def confirm(self) -> bool:
        """Once every server has a claim: whether they may all be kept."""
        return True

    def reopen(self) -> Hosts | None:
        """Those to rank for alternates, if it adds any hosts."""
        return None

    def cell(self, host: str) -> str | None:
        """An alternate must be in the cell of the host that it replaces."""
        return None
