"""Keeps Nova's warnings off the terminal where they tell the user nothing."""

from collections.abc import Iterator
import contextlib
import logging

from rp_weigher.scoring.specs import extra_specs

_LOGGERS = 'nova.objects.request_spec', 'nova.scheduler.utils'


class _Once(logging.Filter):
    """Nova warns for every request, and a tool makes thousands."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith('nova.'):
            return True
        # A filter warns of each host that it removes, as the answer does.
        if record.name.startswith('nova.scheduler.filters'):
            return False
        text = record.getMessage()
        is_new = text not in self._said
        self._said.add(text)
        return is_new


def _is_news(record: logging.LogRecord) -> bool:
    text = record.getMessage()
    # Nova then sets a group_policy itself, or else Placement says the same.
    if text.startswith('There is more than one numbered request group'):
        return False
    return not any(
        text.endswith(f"traits are supported. Received '{value}'.")
        for value in extra_specs.SOFT_VALUES
    )


@contextlib.contextmanager
def hushed() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for log in map(logging.getLogger, _LOGGERS):
            log.addFilter(_is_news)
            stack.callback(log.removeFilter, _is_news)
        for handler in logging.getLogger().handlers:
            handler.addFilter(once := _Once())
            stack.callback(handler.removeFilter, once)
        yield
