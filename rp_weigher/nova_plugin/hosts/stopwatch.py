"""Shares a request's time among its stages."""

import collections
import time


class Stopwatch:
    def __init__(self) -> None:
        self._seconds = collections.defaultdict[str, float](float)
        self._stage = 'placement'
        self._since = time.monotonic()

    def begin(self, stage: str) -> None:
        """Ends the one before. A stage can come round again."""
        now = time.monotonic()
        self._seconds[self._stage] += now - self._since
        self._stage, self._since = stage, now

    def seconds(self) -> dict[str, float]:
        self.begin(self._stage)
        return dict(self._seconds)
