"""The one file that every worker adds its counts to, for node_exporter.

The file itself holds the totals, so they outlive any worker, and no worker
leaves anything behind. prometheus_client's own way to add up processes maps a
file for each into memory: those pile up, and on a full disk the process gets
SIGBUS.
"""

from collections.abc import Iterator
import contextlib
import fcntl
import itertools
import os
import pathlib
import threading
import types
from typing import Any

from oslo_log import log as logging

from rp_weigher import exceptions
from rp_weigher.records import metrics

LOG = logging.getLogger(__name__)

NAME = 'rp_weigher.prom'
# Seconds from a count to its writing. A worker that is killed loses as much.
DELAY = 1.0
RETRY = 5.0
# A hundred times what we write. A larger file is not ours, and is replaced.
MAX_BYTES = 1024 * 1024


class MetricsFile:
    """One for each process. No request waits for the disk."""

    def __init__(self) -> None:
        # None stops the writing.
        self.directory: str | None = None
        self._lock = threading.Lock()
        self._pending: metrics.Counts = {}
        self._is_due = False
        self._problem = ''
        # What we wrote last, which needs no parsing if it is still there.
        self._written: tuple[bytes, metrics.Counts] = b'', {}

    def add(self, counts: metrics.Counts) -> None:
        with self._lock:
            metrics.add(self._pending, counts)
            if not self._is_due:
                self._write_after(DELAY)

    def write(self) -> float | None:
        """Never raises. If it fails, returns how soon to try again."""
        with self._lock:
            counts, self._pending = self._pending, {}
        if not (directory := self.directory):
            return None
        wait, problem = RETRY, self._problem
        try:
            with _locked(directory):
                self._add_to(pathlib.Path(directory, NAME), counts)
        except BlockingIOError:
            wait = DELAY
        except ImportError:
            problem = 'install rp-weigher[metrics] beside nova-scheduler'
        except Exception as error:
            problem = (
                f'{getattr(error, "strerror", None) or repr(error)}; see that '
                f'it exists, has room, and may be written by this user'
            )
        else:
            self._problem = ''
            return None
        if problem != self._problem:
            self._problem = problem
            LOG.warning(
                'Cannot write metrics in %s: %s. Boots are not affected.',
                exceptions.printable(directory),
                problem,
            )
        with self._lock:
            metrics.add(self._pending, counts)
        return wait

    def _write_after(self, seconds: float) -> None:
        timer = threading.Timer(seconds, self._write_when_due)
        timer.daemon = True
        timer.start()
        self._is_due = True

    def _write_when_due(self) -> None:
        wait = self.write()
        with self._lock:
            self._is_due = False
            if self._pending:
                self._write_after(wait or DELAY)

    def _add_to(self, path: pathlib.Path, counts: metrics.Counts) -> None:
        old = b''
        with contextlib.suppress(FileNotFoundError), path.open('rb') as file:
            old = file.read(MAX_BYTES + 1)
        totals = metrics.zeros()
        written, known = self._written
        totals |= known if old == written else _parsed(old)
        metrics.add(totals, counts)
        text = _text(totals)
        # Always this name, so that a worker killed here leaves one at most.
        draft = path.with_suffix('.part')
        try:
            draft.unlink(missing_ok=True)
            with draft.open('xb') as file:
                file.write(text)
                # node_exporter is another user.
                os.fchmod(file.fileno(), 0o644)
            draft.replace(path)
        except OSError:
            draft.unlink(missing_ok=True)
            raise
        self._written = text, totals


@contextlib.contextmanager
def _locked(directory: str) -> Iterator[None]:
    """Raises BlockingIOError: under eventlet, waiting would stop a worker."""
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _parsed(data: bytes) -> metrics.Counts:
    """A damaged file counts as empty, which Prometheus takes for a restart."""
    from prometheus_client import parser

    if len(data) > MAX_BYTES:
        return {}
    try:
        return {
            (
                sample.name,
                *itertools.chain(*sorted(sample.labels.items())),
            ): sample.value
            for family in parser.text_string_to_metric_families(data.decode())
            if (ours := metrics.FAMILIES.get(family.name))
            and family.type == ours.kind
            for sample in family.samples
        }
    except (ValueError, IndexError):
        return {}


def _text(totals: metrics.Counts) -> bytes:
    import prometheus_client

    families = {
        name: prometheus_client.Metric(name, family.help, family.kind)
        for name, family in metrics.FAMILIES.items()
    }
    for (name, *labels), value in totals.items():
        families[name.rpartition('_')[0]].add_sample(
            name, dict(zip(labels[::2], labels[1::2], strict=True)), value
        )
    collector: Any = types.SimpleNamespace(collect=families.values)
    return bytes(prometheus_client.generate_latest(collector))
