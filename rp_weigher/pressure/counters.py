"""How busy the CPUs, disks and links have been, by the kernel's counters."""

from collections.abc import Callable, Collection, Iterator, Sequence
import contextlib
import dataclasses
import fnmatch
import pathlib
import re
import time

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.pressure import source

# Of a line of /proc/stat. The columns after these repeat guests' time.
_TIMES = 8
_IDLE, _IO_WAIT = 3, 4
# Of a line of /proc/diskstats.
_DISK_NAME, _BUSY_MILLISECONDS = 2, 12

# The least time between the two samples that a rate needs.
MIN_SAMPLE_SECONDS = 1.0
_BYTES_PER_MEGABIT = 1_000_000 / 8


class CpuMonitor:
    def __init__(self, proc: pathlib.Path, only: Collection[int]) -> None:
        """With no CPUs in ``only``, it counts them all."""
        self._path, self._only = proc / 'stat', only
        self._ticks: dict[int, tuple[int, int]] = {}

    def measure(self) -> float | None:
        """The percentage busy since the last call. Raises Error."""
        before, self._ticks = self._ticks, self._sample()
        idle = total = 0
        for cpu in before.keys() & self._ticks.keys():
            idle += self._ticks[cpu][0] - before[cpu][0]
            total += self._ticks[cpu][1] - before[cpu][1]
        # The count of I/O wait can fall.
        return (
            min(max(100 - 100 * idle / total, 0), 100) if total > 0 else None
        )

    def _sample(self) -> dict[int, tuple[int, int]]:
        ticks = {}
        for cpu, columns in re.findall(
            rf'^cpu(\d+)((?: +\d+){{{_TIMES}}})',
            files.read(str(self._path), max_mib=16),
            re.MULTILINE,
        ):
            if not self._only or int(cpu) in self._only:
                times = list(map(int, columns.split()))
                ticks[int(cpu)] = times[_IDLE] + times[_IO_WAIT], sum(times)
        if not ticks:
            which = ' of [compute] cpu_shared_set' * bool(self._only)
            raise exceptions.Error(f'{self._path} lists no CPU{which}')
        return ticks


class DiskMonitor:
    def __init__(self, proc: pathlib.Path) -> None:
        self._proc = proc
        self._busy, self._sampled_at = self._sample(), time.monotonic()

    def measure(self, is_needed: bool) -> float | None:
        """The busiest disk's percentage of the time since the last call."""
        if self._busy and is_needed:
            waited = time.monotonic() - self._sampled_at
            time.sleep(max(0, MIN_SAMPLE_SECONDS - waited))
        before, self._busy = self._busy, self._sample()
        then, self._sampled_at = self._sampled_at, time.monotonic()
        seconds = [
            self._busy[name] - before[name]
            for name in before.keys() & self._busy.keys()
        ]
        if not seconds or min(seconds) < 0:
            return None
        return 100 * max(seconds) / (self._sampled_at - then)

    def _sample(self) -> dict[str, float]:
        """By disk: the seconds for which it has been busy."""
        busy = {}
        with contextlib.suppress(OSError, ValueError, IndexError):
            for line in (self._proc / 'diskstats').read_text().splitlines():
                cells = line.split()
                busy[cells[_DISK_NAME]] = int(cells[_BUSY_MILLISECONDS]) / 1000
            text = (self._proc / 'net/rpc/nfs').read_text()
            for calls in re.findall(r'^rpc (\d+)', text, re.MULTILINE):
                busy['NFS'] = int(calls) * source.NFS_CALL_SECONDS
        return busy


@dataclasses.dataclass(frozen=True)
class _LinkSample:
    received: int
    sent: int
    packets: int
    drops: int
    # Bytes a second each way; not positive if the driver does not say.
    speed: float


class LinkMonitor:
    """From sysfs, as the kernel has no PSI for the network."""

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

    def _sample_all(self) -> dict[str, _LinkSample]:
        samples = {}
        for link in self._path.glob('*'):
            # An interface can vanish while it is being read.
            with contextlib.suppress(OSError, ValueError):
                if self._is_watched(link):
                    samples[link.name] = _sample_link(link)
        return samples

    def _is_watched(self, link: pathlib.Path) -> bool:
        if self._patterns:
            return any(fnmatch.fnmatch(link.name, p) for p in self._patterns)
        return (link / 'device').exists()


def _sample_link(link: pathlib.Path) -> _LinkSample:
    def count(*names: str) -> int:
        return sum(int((link / 'statistics' / n).read_bytes()) for n in names)

    def optional(name: str) -> int:
        try:
            return int((link / name).read_bytes())
        except (OSError, ValueError):
            return 0

    return _LinkSample(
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
    old: _LinkSample, new: _LinkSample, seconds: float
) -> Iterator[tuple[str, float]]:
    received, sent = new.received - old.received, new.sent - old.sent
    packets, drops = new.packets - old.packets, new.drops - old.drops
    if min(received, sent, packets, drops) < 0:
        return  # The driver was reloaded, and its counters began again.
    if new.speed > 0:
        yield 'network', 100 * max(received, sent) / (new.speed * seconds)
    offered = max(packets + drops, source.PACKET_RATE_FLOOR * seconds)
    yield 'network_drops', 100 * drops / offered
