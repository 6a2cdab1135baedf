"""How busy the CPUs and the disks have been, from the kernel's counters."""

from collections.abc import Collection
import contextlib
import pathlib
import re
import time

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.pressure import network
from rp_weigher.pressure import source

# Of a line of /proc/stat. The columns after these repeat guests' time.
_TIMES = 8
_IDLE, _IO_WAIT = 3, 4
# Of a line of /proc/diskstats.
_DISK_NAME, _BUSY_MILLISECONDS = 2, 12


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
            time.sleep(max(0, network.MIN_SAMPLE_SECONDS - waited))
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
