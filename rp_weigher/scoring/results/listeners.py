"""Who hears of decisions, refusals and faults. None can change one."""

from collections.abc import Callable, Mapping, Sequence
import contextlib
import enum
from typing import NamedTuple

from rp_weigher.scoring.results import decision
from rp_weigher.scoring.results.refusal import Refusal


class Effort(NamedTuple):
    """What one request took, whether or not it got its hosts."""

    # By stage: placement, load, filter, weigh and claim.
    seconds: Mapping[str, float]
    failed_claims: int


class Where(enum.Enum):
    # The request goes on without the part that is at fault.
    SOFT_SPEC = 'soft_spec'
    UNKNOWN_KEY = 'unknown_key'
    AGGREGATE = 'aggregate'
    RULE = 'rule'
    LISTENER = 'listener'
    LOOKUP = 'lookup'
    # The request goes on with what Nova knows of its server group.
    GROUP_MEMBERS = 'group_members'
    # A claim could not be released, so the request is refused.
    RELEASE = 'release'
    # The request is tried again as stock Nova would place it.
    MULTI_CREATE = 'multi_create'
    # Nova's loop has been changed, so the request has the weigher alone.
    CHANGED_NOVA = 'changed_nova'
    # The request is refused.
    HARD_SPEC = 'hard_spec'
    # The request is left to Nova, or refused if it has a hard rule.
    PLUGIN = 'plugin'


class Fault(NamedTuple):
    request_id: str | None
    where: Where
    what: str
    error: BaseException | None = None


class Listener:
    """Override what you want to hear."""

    def hosts_wanted(self) -> int | None:
        """How many of the best hosts a Decision should list; None for all."""
        return None

    def decided(self, made: decision.Decision) -> None:
        """Once for each server, when the whole request has been placed."""

    def refused(self, refusal: Refusal) -> None:
        """Once for the request."""

    def faulted(self, fault: Fault) -> None:
        """Once for each fault, however many hosts it concerns."""

    def finished(self, effort: Effort) -> None:
        """Last of all, for each request that the scheduler serves."""


class Notifier:
    """The listeners of one request. Nothing that they raise gets out."""

    def __init__(
        self, request_id: str | None, listeners: Sequence[Listener]
    ) -> None:
        self.request_id = request_id
        self._listeners = listeners
        self._faults: set[str] = set()

    def hosts_wanted(self) -> int | None:
        wanted: list[int | None] = [2]
        self._tell(lambda listener: wanted.append(listener.hosts_wanted()))
        return None if None in wanted else max(filter(None, wanted))

    def decided(self, made: decision.Decision) -> None:
        self._tell(lambda listener: listener.decided(made))

    def refused(self, refusal: Refusal) -> None:
        self._tell(lambda listener: listener.refused(refusal))

    def finished(self, effort: Effort) -> None:
        self._tell(lambda listener: listener.finished(effort))

    def faulted(
        self, where: Where, what: str, error: BaseException | None = None
    ) -> None:
        if what not in self._faults:
            self._faults.add(what)
            for listener in self._listeners:
                with contextlib.suppress(Exception):
                    listener.faulted(
                        Fault(self.request_id, where, what, error)
                    )

    def _tell(self, call: Callable[[Listener], None]) -> None:
        for listener in self._listeners:
            try:
                call(listener)
            except Exception as error:
                name = type(listener).__name__
                what = f'the listener {name}, which failed: {error!r}'
                self.faulted(Where.LISTENER, what, error)
