"""Measures the host that the agent runs on."""

import pathlib
import re

from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.pressure import conf as options
from rp_weigher.pressure import counters
from rp_weigher.pressure import source

_FILES = {'cpu': 'cpu', 'memory': 'memory', 'disk': 'io'}


class PsiSource(source.Source):
    """Reads the kernel's pressure stall information, and its counters."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        super().__init__(conf)
        self._options = conf.pressure
        self._links = counters.LinkMonitor(
            pathlib.Path(self._options.network_path),
            self._options.network_interfaces,
        )
        proc = pathlib.Path(self._options.psi_path).parent
        shared = options.shared_cpus(conf)
        self._cpus = counters.CpuMonitor(proc, shared)
        self._load_measure = source.SHARED_LOAD if shared else source.LOAD
        self._disks = counters.DiskMonitor(proc)

    def read(self) -> source.Readings:
        readings = source.Readings()
        links = self._links.measure()
        for measure, value in links:
            readings.add(self.conf.host, measure, value)
        if not links:
            readings.warnings.append(
                f'no network pressure: no interface to watch in '
                f'{self._options.network_path}; check [pressure] '
                f'network_interfaces'
            )
        for measure, name in _FILES.items():
            path = pathlib.Path(self._options.psi_path, name)
            try:
                value = self._read_file(path)
                if measure == 'disk':
                    busy = self._disks.measure(is_needed=value > 0)
                    value = value if busy is None else min(value, busy)
                readings.add(self.conf.host, measure, value)
            except exceptions.Error as error:
                readings.warnings.append(
                    f'no {measure} pressure: {error}; the path comes from '
                    f'[pressure] psi_path, and the kernel needs psi=1'
                )
            except ValueError as error:
                readings.warnings.append(
                    f'no {measure} pressure: {path}: {error}'
                )
        return readings

    def read_load(self, seconds: float | None) -> source.Readings:
        readings = source.Readings()
        try:
            if (percent := self._cpus.measure()) is not None:
                readings.add(self.conf.host, self._load_measure, percent)
        except exceptions.Error as error:
            readings.warnings.append(f'no load: {error}')
        return readings

    def _read_file(self, path: pathlib.Path) -> float:
        text = files.read(str(path), max_mib=1)
        # "full" needs every task to stall, which a busy hypervisor never does.
        field = f'avg{self._options.psi_window}'
        found = re.search(
            rf'^\s*some\b.*\b{field}=(\d+(?:\.\d+)?)(?!\S)', text, re.MULTILINE
        )
        if not found:
            raise ValueError(f'it has no line like "some {field}=1.25"')
        return float(found[1])
