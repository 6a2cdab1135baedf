"""Link use and drops from sysfs, as the kernel has no PSI for the network."""

from collections.abc import Callable, Iterator, Sequence
import contextlib
import dataclasses
import fnmatch
import pathlib
import time

from rp_weigher.pressure import source

# The least time between the two samples that a rate needs.
MIN_SAMPLE_SECONDS = 1.0
_BYTES_PER_MEGABIT = 1_000_000 / 8


@dataclasses.dataclass(frozen=True)
class _Sample:
    received: int
    sent: int
    packets: int
    drops: int
    # Bytes a second each way; not positive if the driver does not say.
    speed: float


class LinkMonitor:
    def __init__(
        self,
        path: pathlib.Path,
        patterns: Sequence[str],
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._path = path
        self._patterns = patterns
        self._clock = clock
        self._sleep = sleep
        self._samples = self._sample_all()
        self._sampled_at = clock()

    def measure(self) -> list[tuple[str, float]]:
        """Return each link's measures since the last call."""
        if self._samples:
            waited = self._clock() - self._sampled_at
            self._sleep(max(0, MIN_SAMPLE_SECONDS - waited))
        before, self._samples = self._samples, self._sample_all()
        then, self._sampled_at = self._sampled_at, self._clock()
        return [
            measure
            for name, sample in self._samples.items()
            if name in before
            for measure in _compare(
                before[name], sample, self._sampled_at - then
            )
        ]

    def _sample_all(self) -> dict[str, _Sample]:
        samples = {}
        for link in self._path.glob('*'):
            # An interface can vanish while it is being read.
            with contextlib.suppress(OSError, ValueError):
                if self._is_watched(link):
                    samples[link.name] = _sample(link)
        return samples

    def _is_watched(self, link: pathlib.Path) -> bool:
        if self._patterns:
            return any(fnmatch.fnmatch(link.name, p) for p in self._patterns)
        return (link / 'device').exists()


def _sample(link: pathlib.Path) -> _Sample:
    def count(*names: str) -> int:
        return sum(int((link / 'statistics' / n).read_bytes()) for n in names)

    def optional(name: str) -> int:
        try:
            return int((link / name).read_bytes())
        except (OSError, ValueError):
            return 0

    return _Sample(
        received=count('rx_bytes'),
        sent=count('tx_bytes'),
        packets=count('rx_packets', 'tx_packets'),
        # A NIC whose ring overflows counts the packet as missed.
        drops=count('rx_dropped', 'tx_dropped')
        + optional('statistics/rx_missed_errors'),
        # Reading this fails while the link is down.
        speed=optional('speed') * _BYTES_PER_MEGABIT,
    )


def _compare(
    old: _Sample, new: _Sample, seconds: float
) -> Iterator[tuple[str, float]]:
    received, sent = new.received - old.received, new.sent - old.sent
    packets, drops = new.packets - old.packets, new.drops - old.drops
    if min(received, sent, packets, drops) < 0:
        return  # The driver was reloaded, and its counters began again.
    if new.speed > 0:
        yield 'network', 100 * max(received, sent) / (new.speed * seconds)
    offered = max(packets + drops, source.PACKET_RATE_FLOOR * seconds)
    yield 'network_drops', 100 * drops / offered
