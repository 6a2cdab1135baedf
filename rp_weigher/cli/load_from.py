"""``--load-from``: each host's and each server's load, from Prometheus."""

import collections
import logging
import time

from rp_weigher import exceptions
from rp_weigher.cli import option
from rp_weigher.clients import placement
from rp_weigher.cloud.data import Cloud, Server
from rp_weigher.pressure import config_file
from rp_weigher.pressure import hosts
from rp_weigher.pressure import load
from rp_weigher.pressure import prometheus
from rp_weigher.pressure import source

LOG = logging.getLogger(__name__)


class Silent(exceptions.Error):
    """Prometheus does not answer, or knows the load of no host."""


def argument(required: bool = False) -> option.Option:
    return option.value(
        '--load-from FILE',
        "the pressure agent's configuration, to ask its Prometheus or Aetos "
        'how busy each host and each server is',
        required=required,
    )


def add_to(cloud: Cloud, path: str) -> None:
    """Raises Error."""
    conf = config_file.load(['--config-file', path])
    window = conf.pressure.load_window
    with exceptions.naming(path):
        meter = prometheus.PrometheusSource(conf)
    means = _by_host(cloud, meter.read_load(window))
    latest = _by_host(cloud, meter.read_load(None))
    try:
        uses = meter.read_servers(window) if cloud.servers else {}
    except exceptions.Error as error:
        raise Silent(f'[prometheus] server_load_query: {error}') from None
    on, left = (
        collections.defaultdict[str | None, list[Server]](list) for _ in '12'
    )
    for server in cloud.servers.values():
        if server.uuid in uses:
            share = uses[server.uuid] / max(server.flavor.vcpus, 1)
            server.load = round(min(max(share, 0), 1), 4)
        on[server.host].append(server)
        left[server.moved_from].append(server)
    if cloud.servers and cloud.servers.keys().isdisjoint(uses):
        LOG.warning(
            'No server has a series for [prometheus] server_load_query, so '
            "a host's load is shared out by vCPUs."
        )
    for host in cloud.hosts:
        if (uuid := host.uuid) in means:
            cpus = cloud.providers[uuid].inventories['VCPU'].total or 1
            loads = means[uuid], latest.get(uuid, means[uuid])
            found = _expected(*loads, cpus, on[uuid], left[uuid], window)
            host.load = round(found, 4)


def _by_host(cloud: Cloud, readings: source.Readings) -> dict[str, float]:
    roots = [cloud.providers[host.uuid] for host in cloud.hosts]
    merged, *_ = hosts.Directory(
        placement.ProviderRecord(root.uuid, root.name, True) for root in roots
    ).match(readings)
    found = {}
    for root in roots:
        values = merged.values.get(root.uuid, {})
        percent = load.of_shared_cpus(values, 'PCPU' in root.inventories)
        if percent is not None and 'VCPU' in root.inventories:
            found[root.uuid] = max(percent, 0) / 100
    if readings.errors or not found:
        causes = readings.errors or readings.warnings
        why = causes[0] if causes else 'check [prometheus] host_label'
        raise Silent(f'--load-from found the load of no host: {why}')
    return found


def _expected(
    mean: float,
    latest: float,
    cpus: int,
    here: list[Server],
    left: list[Server],
    window: float,
) -> float:
    """The mean, as if the servers that have moved had always been there."""

    def vcpus(server: Server) -> int:
        return server.shared_vcpus * server.is_running

    def before_move(server: Server) -> float:
        """That share of the window."""
        if not (server.moved_from and server.moved_at):
            return 0
        return min(max(1 - (time.time() - server.moved_at) / window, 0), 1)

    # By server: its vCPUs' part in the mean, and their part from now on.
    parts = [(s, vcpus(s) * (1 - before_move(s)), vcpus(s)) for s in here]
    parts += [(s, vcpus(s) * before_move(s), 0) for s in left]
    measured = sum((s.load or 0) * then for s, then, _ in parts)
    unmeasured = sum(then for s, then, _ in parts if s.load is None)
    each = min(max(mean * cpus - measured, 0) / max(unmeasured, 1), 1)
    change = sum(
        (each if s.load is None else s.load) * (now - then)
        for s, then, now in parts
    )
    least = sum((s.load or 0) * now for s, _, now in parts) / cpus
    expected = mean + change / cpus
    if parts and not unmeasured:
        # The mean may also hold servers that have been deleted.
        expected = min(expected, latest)
    return max(expected, least)
