"""The entry point. cliff prints a command's error as one line."""

from collections.abc import Iterator, Sequence
import contextlib
import gc
from importlib import metadata
import logging
import sys
import warnings

from cliff import app
from cliff import commandmanager

from rp_weigher.sandbox import progress
from rp_weigher.scoring.specs import extra_specs

# A cloud is millions of objects that last. By default the garbage collector
# looks through them so often that it takes a quarter of the time.
_GC_THRESHOLDS = 100_000, 20, 100

_NOVA_LOGGERS = 'nova.objects.request_spec', 'nova.scheduler.utils'


class App(app.App):
    def __init__(self) -> None:
        super().__init__(
            description='Explain, check, simulate and plan Nova scheduling.',
            version=metadata.version('rp-weigher'),
            command_manager=commandmanager.CommandManager('rp_weigher.cli'),
            deferred_help=True,
        )

    def configure_logging(self) -> None:
        super().configure_logging()
        progress.is_quiet = not self.options.verbose_level
        # Nova and Placement narrate every request; -v shows that.
        if self.options.verbose_level <= 1:
            logging.getLogger().setLevel(logging.WARNING)
            warnings.simplefilter('ignore')

    def run_subcommand(self, argv: list[str]) -> int:
        if self.options.verbose_level > 1:
            return super().run_subcommand(argv)
        with _hushing_nova():
            return super().run_subcommand(argv)


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(*_GC_THRESHOLDS)
    arguments = list(sys.argv[1:] if argv is None else argv)
    return App().run(arguments or ['--help'])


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
def _hushing_nova() -> Iterator[None]:
    """Keeps off the terminal its warnings that tell the user nothing."""
    with contextlib.ExitStack() as stack:
        for log in map(logging.getLogger, _NOVA_LOGGERS):
            log.addFilter(_is_news)
            stack.callback(log.removeFilter, _is_news)
        for handler in logging.getLogger().handlers:
            handler.addFilter(once := _Once())
            stack.callback(handler.removeFilter, once)
        yield
