"""Measures every host, by asking Prometheus or Aetos."""

from collections.abc import Mapping, Sequence
import math
import re

from oslo_config import cfg
from oslo_utils import netutils

from rp_weigher import exceptions
from rp_weigher.clients import service
from rp_weigher.pressure import conf as agent_conf
from rp_weigher.pressure import connect
from rp_weigher.pressure import source

_WITH_PORT = re.compile(r'\[(.+)\](?::\d+)?|([^:]+):\d+')
_NODE_NAME = 'nodename'
# Those of the libvirt exporters, and Ceilometer's.
_SERVER_LABELS = 'instance_id', 'uuid', 'resource'


class PrometheusSource(source.Source):
    covers_fleet = has_history = True

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        super().__init__(conf)
        options = conf.prometheus
        self._labels: list[str] = options.host_label
        if not self._labels:
            raise exceptions.ConfigError(
                '[prometheus] host_label is empty: name the label that holds '
                'the host name, such as fqdn'
            )
        self._queries = {
            measure: _with_escapes(query, options.devices)
            for measure in source.MEASURES
            if (query := options[f'{measure}_query'].strip())
        }
        shared = (options.shared_load_query or '').strip()
        if not shared and (cpus := sorted(agent_conf.shared_cpus(conf))):
            selector = f', cpu=~"{"|".join(map(str, cpus))}"'
            shared = agent_conf.load_query(options.rate_window, selector)
        self._load_queries = {
            source.LOAD: options.load_query.strip(),
            source.SHARED_LOAD: shared,
        }
        self._name_query: str = options.name_query.strip()
        # By address. They are kept through a query that fails.
        self._host_names: dict[str, str] = {}
        self._service = service.Service(connect.to_prometheus(conf))
        self._service.name = 'Prometheus' if options.url else 'Aetos'

    def read(self) -> source.Readings:
        return self._read(self._queries)

    def read_load(self, seconds: float | None) -> source.Readings:
        return self._read(
            {
                measure: self._mean(query, seconds) if seconds else query
                for measure, query in self._load_queries.items()
                if query
            }
        )

    def read_servers(self, seconds: float) -> dict[str, float]:
        """By UUID: the mean of the CPUs kept busy. Raises RequestError."""
        query = self.conf.prometheus.server_load_query.strip()
        if not query:
            return {}
        # A server that has moved has a series from each of its hosts.
        each = f'sum by ({", ".join(_SERVER_LABELS)}) ({query}\n)'
        return {
            uuid: cpus
            for labels, cpus in self._ask(
                self._mean(each, seconds), _SERVER_LABELS
            )
            if (uuid := _first(labels, _SERVER_LABELS)) and math.isfinite(cpus)
        }

    def _mean(self, query: str, seconds: float) -> str:
        """Of the series that are still there, however new they are."""
        now, step = f'({query}\n)', self.conf.prometheus.rate_window
        mean = f'avg_over_time({now}[{seconds:.0f}s:{step}])'
        return f'{mean} and {now} or {now}'

    def _read(self, queries: Mapping[str, str]) -> source.Readings:
        readings = source.Readings()
        failed: dict[str, list[str]] = {}
        for measure, query in queries.items():
            try:
                self._read_measure(measure, query, readings)
            except service.RequestError as error:
                if not _concerns_one_query(error):
                    readings.errors.append(str(error))
                    break
                failed.setdefault(str(error), []).append(f'{measure}_query')
        readings.errors += [
            f'[prometheus] {", ".join(options)}: {message}'
            for message, options in failed.items()
        ]
        if self._name_query and any(map(_is_address, readings.values)):
            try:
                self._host_names = self._read_names()
            except service.RequestError as error:
                readings.errors.append(f'[prometheus] name_query: {error}')
            readings.other_names = self._host_names
        return readings

    def _read_names(self) -> dict[str, str]:
        return {
            host: labels[_NODE_NAME]
            for labels, _ in self._ask(self._name_query, [_NODE_NAME])
            if (host := self._host(labels)) and labels.get(_NODE_NAME)
        }

    def _host(self, labels: Mapping[str, str]) -> str | None:
        host = _first(labels, self._labels)
        return host and strip_port(host)

    def _read_measure(
        self, measure: str, query: str, readings: source.Readings
    ) -> None:
        results = self._ask(query)
        if not results:
            what = (
                f'{measure} pressure' if measure in self._queries else 'load'
            )
            fix = 'check the query and the exporters'
            if self._service.name == 'Aetos':
                fix = (
                    f'Aetos shows a user only the series of its own project, '
                    f'unless it has the admin or service role: give it one, '
                    f'or else {fix}'
                )
            readings.warnings.append(
                f'no {what}: [prometheus] {measure}_query matches no series; '
                f'{fix}'
            )
        for labels, value in results:
            if not (host := self._host(labels)):
                readings.warnings.append(
                    f'[prometheus] {measure}_query has series with no '
                    f'{" or ".join(self._labels)} label; check host_label'
                )
            else:
                readings.add(host, measure, value)

    def _ask(
        self, query: str, more_labels: Sequence[str] = ()
    ) -> list[tuple[Mapping[str, str], float]]:
        # One series a host keeps the answer small however many links there
        # are. The line break ends any comment in the query.
        labels = ', '.join([*self._labels, *more_labels])
        grouped = f'max by ({labels}) ({query}\n)'
        body = self._service.get('/api/v1/query', {'query': grouped})
        try:
            return [
                (dict(series['metric']), float(series['value'][1]))
                for series in body['data']['result']
            ]
        except (LookupError, TypeError, ValueError):
            raise service.RequestError(
                f'the answer is not a query result: check that [prometheus] '
                f'has the address of {self._service.name}'
            ) from None


def strip_port(address: str) -> str:
    found = _WITH_PORT.fullmatch(address)
    return (found[1] or found[2]) if found else address


def _first(labels: Mapping[str, str], names: Sequence[str]) -> str | None:
    return next(filter(None, map(labels.get, names)), None)


def _is_address(host: str) -> bool:
    return bool(netutils.is_valid_ip(host))


def _with_escapes(query: str, devices: str) -> str:
    """oslo.config has put ``devices`` into the query's strings as it is.

    No interface has a backslash in its name, so a doubled one is taken as
    escaped already. A string in backticks needs no escapes.
    """
    escaped = re.sub(r'\\\\?', r'\\\\', devices).replace('"', r'\"')
    return re.sub(f'(?<!`){re.escape(devices)}', lambda _: escaped, query)


def _concerns_one_query(error: service.RequestError) -> bool:
    """Whether it was wrong, too big or too slow, so others may yet work."""
    is_slow = isinstance(error, service.TimedOut)
    return is_slow or error.status in (400, 422, 500, 503)
