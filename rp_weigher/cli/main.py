"""The entry point. cliff prints a command's error as one line."""

from collections.abc import Sequence
import gc
from importlib import metadata
import logging
import sys
import warnings

from cliff import app
from cliff import commandmanager

from rp_weigher.cli import nova_warnings
from rp_weigher.sandbox import progress

# A cloud is millions of objects that last. By default the garbage collector
# looks through them so often that it takes a quarter of the time.
_GC_THRESHOLDS = 100_000, 20, 100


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
        with nova_warnings.hushed():
            return super().run_subcommand(argv)


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(*_GC_THRESHOLDS)
    arguments = list(sys.argv[1:] if argv is None else argv)
    return App().run(arguments or ['--help'])
