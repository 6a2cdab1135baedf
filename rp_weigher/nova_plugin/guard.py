"""Keeps a fault of ours from failing a boot that Nova could place."""

from collections.abc import Iterator, Mapping
import contextlib
from types import TracebackType

from rp_weigher import exceptions
from rp_weigher.scoring.results import listeners


class _Stopped(Exception):
    """Leaves the loop, after a fault that has been reported."""


class Guard:
    """A context manager that reports our exceptions, and lets none out."""

    def __init__(
        self, notifier: listeners.Notifier, hard_specs: Mapping[str, str]
    ) -> None:
        self.hard_specs = hard_specs
        self.has_failed = False
        # What is wrong with a hard rule, in words for the tenant.
        self.cause = ''
        self._notifier = notifier
        self._id_of_novas_error: int | None = None

    @property
    def refuses(self) -> bool:
        """Whether leaving the request to Nova could break a hard rule."""
        return self.has_failed and bool(self.hard_specs)

    def stop_if_failed(self) -> None:
        if self.has_failed:
            raise _Stopped

    @contextlib.contextmanager
    def calling_nova(self) -> Iterator[None]:
        """What Nova's own code raises gets out, as it would without us."""
        try:
            yield
        except Exception as error:
            # Not the error, whose traceback would keep every HostState.
            self._id_of_novas_error = id(error)
            raise

    def __enter__(self) -> None:
        pass

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if not isinstance(error, Exception):
            return False
        if id(error) == self._id_of_novas_error:
            return False
        if isinstance(error, _Stopped):
            return True
        self.has_failed = True
        if isinstance(error, exceptions.SpecError):
            self.cause = str(error)
            self._notifier.faulted(listeners.Where.HARD_SPEC, str(error))
        else:
            self._notifier.faulted(listeners.Where.PLUGIN, repr(error), error)
        return True
