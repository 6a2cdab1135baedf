"""How ``apply`` waits: for a change to show, and for an outage to end."""

from collections.abc import Callable
import time
from typing import Any, TypeVar

from rp_weigher.clients import service

# All in seconds.
POLL = 1.0
# For a change that normally shows at once.
PATIENCE = 60
# For an API that fails. One that has never answered may be a wrong address.
OUTAGE, FIRST_OUTAGE = 300, 15

_T = TypeVar('_T')


def now() -> float:
    """By the wall clock, since a later run reads it from the journal."""
    return time.time()


def pause() -> None:
    time.sleep(POLL)


def wait_for(is_over: Callable[[], bool], seconds: float = PATIENCE) -> bool:
    end = now() + seconds
    while not is_over():
        if now() > end:
            return False
        pause()
    return True


class Patiently:
    """Repeats a call while Nova, Placement or Keystone is failing."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._limit = say, FIRST_OUTAGE

    def __call__(
        self, call: Callable[..., _T], *args: Any, **kwargs: Any
    ) -> _T:
        end = None
        while True:
            try:
                result = call(*args, **kwargs)
            except service.Unavailable as error:
                if end is None:
                    end = now() + self._limit
                    self._say(f'Trying for {self._limit} s more: {error}.')
                if now() > end:
                    raise
                pause()
            else:
                self._limit = OUTAGE
                return result
