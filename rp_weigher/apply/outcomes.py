"""What can become of a step. Decisions read these, and never their text."""

import enum


class Result(enum.Enum):
    """As the column ``Result`` has it."""

    LEFT = 'left'
    STARTED = 'started'
    WAITING = 'waiting'
    DONE = 'done'
    SKIPPED = 'skipped'
    FAILED = 'failed'


@enum.unique
class Outcome(enum.Enum):
    """The journal holds their names, so never rename one.

    Version 1 has only the six that are named as their results are.
    """

    def __init__(self, result: Result, text: str) -> None:
        self.result, self.text = result, text

    LEFT = Result.LEFT, ''
    DONE = Result.DONE, ''

    # Written before a request, so it may or may not have been sent.
    STARTED = Result.STARTED, ''
    ACCEPTED = Result.STARTED, 'Nova has accepted it'
    UNANSWERED = Result.STARTED, 'Nova may have the request: {}'
    TURNED_AWAY = Result.STARTED, 'Nova is unlikely to have the request: {}'
    JOINED = Result.STARTED, 'an evacuation was under way already'
    ABORTING = Result.STARTED, 'aborting it after {} seconds'

    SKIPPED = Result.SKIPPED, ''
    DELETED = Result.SKIPPED, 'it was deleted'
    NOT_NEEDED = Result.SKIPPED, 'it is {} already'
    NOT_STOPPED = Result.SKIPPED, 'apply did not stop it'
    ELSEWHERE = Result.SKIPPED, 'it is on {}'
    OTHER_STATE = Result.SKIPPED, 'it is {} now'
    RESIZED = Result.SKIPPED, 'it was resized'
    BUSY = Result.SKIPPED, 'it is busy: {}'
    LOCKED = Result.SKIPPED, 'it is locked'
    HAZARD = Result.SKIPPED, 'it has {}, which the plan did not allow for'
    HOST_UNAVAILABLE = Result.SKIPPED, '{} is down or disabled'
    NOT_BEGUN = Result.SKIPPED, 'Nova did not start it'

    FAILED = Result.FAILED, 'Nova did not complete it: {}'
    REFUSED = Result.FAILED, '{}'
    TARGET_REFUSED = Result.FAILED, 'Nova refused the target: {}'
    IN_ERROR = Result.FAILED, 'it is in ERROR: {}'
    ABORTED = Result.FAILED, 'it took longer than --timeout, and was aborted'

    # The rest are of a host's service.
    WAITING = Result.WAITING, 'service it now'
    BY_HAND = Result.STARTED, 'serviced by hand'
    CHECKING = Result.STARTED, 'it is back, and its check is running'
    NOT_EMPTY = Result.FAILED, 'it is no longer empty: move its servers off it'
    COMMAND_FAILED = Result.FAILED, 'its command exited with {}: read {}'
    COMMAND_RUNNING = Result.FAILED, 'its {} is still running after {} seconds'
    COMMAND_LOST = (
        Result.FAILED,
        'the end of its command was not recorded: read {}, finish the work by '
        'hand, and run again with --serviced {}',
    )
    NOT_BACK = (
        Result.FAILED,
        'its compute service is not back after {} seconds',
    )
    NOT_RESTARTED = (
        Result.FAILED,
        'nothing shows that it has restarted, after {} seconds: if it need '
        'not, run again with --check COMMAND, or with --serviced {}',
    )
    CHECK_FAILED = (
        Result.FAILED,
        'its check has not passed: read {}, and run again with --check, or '
        'with --serviced {}',
    )
