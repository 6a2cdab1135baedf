"""What the parts of one run of ``apply`` share."""

from collections.abc import Callable, Collection, Sequence
import dataclasses
from http import HTTPStatus

from rp_weigher import exceptions
from rp_weigher.apply import nova_api
from rp_weigher.apply import timing
from rp_weigher.apply.outcomes import Outcome
from rp_weigher.apply.progress import Entry
from rp_weigher.apply.progress import Progress
from rp_weigher.clients import placement
from rp_weigher.clients import service
from rp_weigher.clients.service import Json
from rp_weigher.cloud import residents
from rp_weigher.planner.plan import EVACUATE
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import Step

# With these, a proxy says that it has not passed the request on.
_NOT_PASSED_ON = HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.TOO_MANY_REQUESTS
# These tell the operator nothing new.
_QUIET = Outcome.LEFT, Outcome.ACCEPTED


class Halt(exceptions.Error):
    """The run ends here, and another can go on from it."""


@dataclasses.dataclass
class Run:
    nova: nova_api.Client
    placement: placement.Client
    patiently: timing.Patiently
    progress: Progress
    # Shows the operator a line.
    say: Callable[[str], None]
    parallel: int
    # Seconds for one move, one command, or one service to come back.
    timeout: int
    # Each takes a host as its last argument.
    command: Sequence[str] = ()
    check: Sequence[str] = ()
    # The end of the window, in seconds since the epoch.
    until: float | None = None
    # The hosts that the operator has serviced by hand.
    serviced: Collection[str] = ()
    # The hosts that the operator has confirmed as fenced, for this run.
    fenced: Collection[str] = ()

    @property
    def is_late(self) -> bool:
        return self.until is not None and timing.now() >= self.until

    def record(self, entry: Entry, outcome: Outcome, *facts: object) -> Entry:
        detail = outcome.text.format(*facts)
        entry = dataclasses.replace(entry, outcome=outcome, detail=detail)
        self.progress.record(entry)
        if outcome not in _QUIET:
            place = f'{entry.number}/{len(self.progress.plan.steps)}'
            if entry.plan_id != self.progress.plan.id:
                place = 'earlier plan'
            result = ': '.join(filter(None, [entry.result.value, detail]))
            self.say(f'[{place}] {_describe(entry.step)}: {result}')
        return entry

    def obstacle(
        self, step: Step, server: Json | None
    ) -> tuple[Outcome, str] | None:
        """Why the server is no longer the one that the step was planned for.

        With the fact that the outcome's text names.
        """
        goal = self.progress.approved.goal
        if not server:
            return Outcome.DELETED, ''
        task = server[nova_api.TASK]
        if server[nova_api.HOST] != step.source:
            return Outcome.ELSEWHERE, server[nova_api.HOST] or 'no host'
        may_lapse = step.kind == EVACUATE and residents.allows_evacuation(task)
        if task and not may_lapse:
            return Outcome.BUSY, task
        if server[nova_api.STATE] != step.state:
            return Outcome.OTHER_STATE, server[nova_api.STATE]
        if server['flavor']['ram'] != step.memory_mb:
            return Outcome.RESIZED, ''
        # Nova lets an administrator through a lock.
        if server['locked'] and not (
            goal.allow_locked or step.kind == EVACUATE
        ):
            return Outcome.LOCKED, ''
        return None

    def request(self, entry: Entry) -> Entry:
        """Asks Nova for a step, once. It is LEFT if nothing was sent."""
        entry = dataclasses.replace(entry, began=timing.now())
        entry = self.record(entry, Outcome.STARTED)
        try:
            self.nova.begin(entry.step)
        except service.Unavailable as error:
            if not error.may_have_arrived:
                return self.record(entry, Outcome.LEFT)
            if error.status in _NOT_PASSED_ON:
                return self.record(entry, Outcome.TURNED_AWAY, error)
            return self.record(entry, Outcome.UNANSWERED, error)
        except service.Refused:
            self.record(entry, Outcome.LEFT)
            raise
        except service.RequestError as error:
            return self.record(entry, Outcome.REFUSED, error)
        return self.record(entry, Outcome.ACCEPTED)


def where_to_look(step: Step) -> str:
    return f'see "openstack server event list {step.uuid}"'


def _describe(step: Step) -> str:
    if step.kind == SERVICE:
        return f'service of {step.source}'
    if step.kind in MOVES:
        return f'{step.server}, {step.kind}, {step.source} to {step.target}'
    return f'{step.server}, {step.kind}, on {step.source}'
