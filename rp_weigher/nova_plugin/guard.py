"""Keeps a fault of ours from failing a boot that Nova could place."""

from collections.abc import Mapping
from types import TracebackType

from rp_weigher import exceptions
from rp_weigher.scoring import listeners


class Guard:
    """A context manager that reports an exception, and lets none out."""

    def __init__(
        self, audience: listeners.Audience, hard_specs: Mapping[str, str]
    ) -> None:
        self.hard_specs = hard_specs
        self.has_failed = False
        # What is wrong with a hard rule, in words for the tenant.
        self.cause = ''
        self._audience = audience

    @property
    def refuses(self) -> bool:
        """Whether leaving the request to Nova could break a hard rule."""
        return self.has_failed and bool(self.hard_specs)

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
        self.has_failed = True
        if isinstance(error, exceptions.SpecError):
            self.cause = str(error)
            self._audience.faulted(listeners.Where.HARD_SPEC, str(error))
        else:
            self._audience.faulted(listeners.Where.PLUGIN, repr(error), error)
        return True
