"""What the parts of one run of ``apply`` share."""

from collections.abc import Callable, Sequence
import dataclasses
import time

from rp_weigher import exceptions
from rp_weigher.apply import nova_api
from rp_weigher.apply.progress import Entry
from rp_weigher.apply.progress import Progress
from rp_weigher.clients import placement
from rp_weigher.planner.plan import SERVICE

POLL_SECONDS = 1.0
# So many looks are given to what should take a moment.
PATIENCE = 60


class Halt(exceptions.Error):
    """The run ends here, and another can go on from it."""


@dataclasses.dataclass
class Run:
    nova: nova_api.Client
    placement: placement.Client
    progress: Progress
    # Shows the operator a line.
    say: Callable[[str], None]
    parallel: int
    # Seconds for one move, one command, or one service to come back.
    timeout: int
    # Takes a host as its last argument.
    command: Sequence[str] = ()
    # The hosts that the operator has serviced by hand.
    serviced: Sequence[str] = ()

    def pause(self) -> None:
        time.sleep(POLL_SECONDS)

    def wait_a_while(self, is_over: Callable[[], bool]) -> None:
        for _ in range(PATIENCE):
            if is_over():
                return
            self.pause()

    def record(self, entry: Entry, result: str, detail: str = '') -> Entry:
        entry = self.progress.record(entry, result, detail)
        step, steps = entry.step, len(self.progress.plan.steps)
        what = f'{step.server}, {step.kind}, {step.source} to {step.target}'
        if step.kind == SERVICE:
            what = f'service of {step.source}'
        outcome = f'{result}: {detail}' if detail else result
        self.say(f'[{entry.number}/{steps}] {what}: {outcome}')
        return entry
