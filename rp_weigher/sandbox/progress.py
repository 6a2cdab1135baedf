"""Shows on a terminal what a long command is doing."""

from collections.abc import Callable, Collection, Iterator
import contextlib
import itertools
import threading
from typing import TypeVar

import tqdm

# In seconds: before anything is shown, and between updates.
DELAY, _INTERVAL = 1.5, 0.25

_Item = TypeVar('_Item')

# Set by --quiet.
is_quiet = False
# What is under way, the outermost first.
_stages: list[str] = []


@contextlib.contextmanager
def shown(doing: str) -> Iterator[None]:
    """One line on standard error, which is gone again at the end."""
    is_done, depth = threading.Event(), len(_stages)
    bar = tqdm.tqdm(
        bar_format='{desc} [{elapsed}]',
        delay=DELAY,
        miniters=0,
        leave=False,
        disable=is_quiet or None,
    )

    # Importing Nova takes seconds, and reports no steps.
    def tick() -> None:
        while not is_done.wait(_INTERVAL):
            bar.set_description_str(': '.join([doing, *_stages[:2]]), False)
            bar.update(0)

    ticker = threading.Thread(target=tick, daemon=True)
    if not bar.disable:
        ticker.start()
    try:
        yield
    finally:
        is_done.set()
        if not bar.disable:
            ticker.join()
        bar.close()
        del _stages[depth:]


def over(items: Collection[_Item], what: str) -> Iterator[_Item]:
    """Gives the items, and shows which of them is at hand."""
    depth = len(_stages)
    try:
        for number, item in enumerate(items, 1):
            _stages[depth:] = [f'{what} {number:,} of {len(items):,}']
            yield item
    finally:
        del _stages[depth:]


@contextlib.contextmanager
def counting(what: str) -> Iterator[Callable[[], None]]:
    """For work whose end is not known. Call what it gives for each step."""
    depth, numbers = len(_stages), itertools.count(1)

    def step() -> None:
        _stages[depth:] = [f'{next(numbers):,} {what}']

    try:
        yield step
    finally:
        del _stages[depth:]
