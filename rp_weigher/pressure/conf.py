"""The agent's options."""

import copy
import re
import socket

from keystoneauth1 import loading as ks_loading
from oslo_config import cfg
from oslo_config import types

from rp_weigher import exceptions
from rp_weigher.pressure import source
from rp_weigher.pressure import thresholds

# Without one, a service that hangs would stop the agent for good.
_DEFAULT_TIMEOUT = 30
_DAY = 24 * 60 * 60
_SERVICE_TYPES = {'placement': 'placement', 'prometheus': 'metric-storage'}

# What each measure is, with its raise and clear thresholds.
_THRESHOLDS = {
    'cpu': ('time in which a task waited for a CPU', 40.0, 20.0),
    'memory': ('time in which a task waited for memory', 10.0, 2.0),
    'disk': ('time in which a task waited for I/O', 30.0, 15.0),
    'network': ('the busiest link in use, in either direction', 85.0, 65.0),
    'network_drops': ('packets dropped on the worst link', 2.0, 0.5),
}


def _rate(metric: str) -> str:
    selector = '{device=~"$devices"}' if metric.startswith('network') else ''
    return f'rate(node_{metric}_total{selector}[$rate_window])'


_RECEIVED = _rate('network_receive_bytes')
_SENT = _rate('network_transmit_bytes')
_DROPS = f'{_rate("network_receive_drop")} + {_rate("network_transmit_drop")}'
_IO_WAIT = f'100 * {_rate("pressure_io_waiting_seconds")}'
_DISK_BUSY = (
    f'100 * max by (instance) ({_rate("disk_io_time_seconds")} '
    f'or {source.NFS_CALL_SECONDS} * {_rate("nfs_rpcs")})'
)
_QUERIES = {
    'cpu': f'100 * {_rate("pressure_cpu_waiting_seconds")}',
    'memory': f'100 * {_rate("pressure_memory_waiting_seconds")}',
    # The lower of the two.
    'disk': (
        f'0 * {_IO_WAIT} + on (instance) group_left () {_DISK_BUSY} '
        f'< {_IO_WAIT} or {_IO_WAIT}'
    ),
    'network': (
        f'100 * ({_RECEIVED} > {_SENT} or {_SENT}) '
        f'/ (node_network_speed_bytes > 0)'
    ),
    'network_drops': (
        f'100 * ({_DROPS}) / clamp_min({_rate("network_receive_packets")} + '
        f'{_rate("network_transmit_packets")} + {_DROPS}, '
        f'{source.PACKET_RATE_FLOOR})'
    ),
}
_SERVER_LOAD = (
    'rate(libvirt_domain_info_cpu_time_seconds_total[$rate_window]) * on '
    '(instance, domain) group_left (instance_id) '
    'libvirt_domain_openstack_info or rate(ceilometer_cpu[$rate_window]) / 1e9'
)


def load_query(window: str, selector: str = '') -> str:
    # With rate(), a host whose series are new would seem to be fully busy.
    return (
        f'100 - 100 * avg without (cpu) (sum without (mode) (irate('
        f'node_cpu_seconds_total{{mode=~"idle|iowait"{selector}}}[{window}])))'
    )


COMPUTE_OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        'cpu_shared_set',
        help='As in nova.conf: the CPUs that unpinned guests run on, such as '
        '4-31,^8. Only these count towards the load. With the prometheus '
        'source, it is for the hosts that also have dedicated CPUs.',
    ),
]

DEFAULT_OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        'host',
        default=socket.gethostname(),
        sample_default='<the host name>',
        help="The name of this compute node's resource provider, as a short "
        'name or an FQDN. The prometheus source does not use it.',
    ),
]

PRESSURE_OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        'source',
        default='psi',
        help='Where measurements come from: psi, on each compute node; '
        'prometheus, once for the whole fleet; or another plugin in '
        'rp_weigher.pressure_sources.',
    ),
    cfg.FloatOpt(
        'interval',
        default=15,
        min=0.1,
        max=_DAY,
        help='Seconds from the start of one cycle to the start of the next.',
    ),
    cfg.FloatOpt(
        'raise_after',
        default=60,
        min=0,
        max=_DAY,
        help='Seconds that a measure must stay at or above its raise '
        'threshold before the trait is set. 0 sets it at once.',
    ),
    cfg.FloatOpt(
        'clear_after',
        default=300,
        min=0,
        max=_DAY,
        help='Seconds that a measure must stay at or below its clear '
        'threshold before the trait is cleared. 0 clears it at once.',
    ),
    cfg.FloatOpt(
        'stale_after',
        default=180,
        min=0,
        max=_DAY,
        help='Seconds without a measurement before the trait is cleared.',
    ),
    cfg.BoolOpt(
        'publish_load',
        default=True,
        help='Give each host one of the traits CUSTOM_LOAD_CPU_0 to '
        'CUSTOM_LOAD_CPU_100.',
    ),
    cfg.FloatOpt(
        'load_interval',
        default=60,
        min=0.1,
        max=_DAY,
        help='The least seconds between two measurements of the load.',
    ),
    cfg.IntOpt(
        'load_window',
        default=3600,
        min=1,
        max=_DAY,
        help='The load is the mean over this many seconds.',
    ),
    *(
        cfg.FloatOpt(
            f'{measure}_{verb}_threshold',
            default=default,
            min=0,
            help=f'Percentage of {meaning}, at or {side} which to {verb} '
            f'{source.MEASURES[measure]}.',
        )
        for measure, (meaning, high, low) in _THRESHOLDS.items()
        for verb, side, default in (
            ('raise', 'above', high),
            ('clear', 'below', low),
        )
    ),
    cfg.StrOpt(
        'psi_path',
        default='/proc/pressure',
        help='For psi: the directory that holds cpu, memory and io. The one '
        'above it holds stat and diskstats.',
    ),
    cfg.StrOpt(
        'psi_window',
        default='60',
        choices=['10', '60', '300'],
        help="For psi: which of the kernel's averages to read, in seconds.",
    ),
    cfg.StrOpt(
        'network_path',
        default='/sys/class/net',
        help='For psi: the directory that holds the network interfaces.',
    ),
    cfg.ListOpt(
        'network_interfaces',
        default=[],
        help='For psi: the interfaces to watch, with globs. By default, '
        'those backed by a device, so no taps or bridges.',
    ),
]

PROMETHEUS_OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        'url',
        sample_default='http://prometheus.example.org:9090',
        help='The address of Prometheus itself. If unset, the agent asks '
        "Aetos, found in Keystone's catalog, with this section's credentials "
        'or else those of [placement].',
    ),
    cfg.ListOpt(
        'host_label',
        default=['fqdn', 'instance'],
        item_type=types.String(regex=r'^[a-zA-Z_][a-zA-Z0-9_]*$'),
        help='The label that names the host. Of several, the first that a '
        'series has is used. A port in its value is ignored.',
    ),
    cfg.StrOpt(
        'name_query',
        default='node_uname_info',
        help='PromQL for series whose nodename label names the host. It is '
        'asked if host_label holds an IP address, as with kolla-ansible. '
        'Empty turns it off.',
    ),
    cfg.StrOpt(
        'rate_window',
        default='2m',
        regex=r'^(\d+(ms|s|m|h))+$',
        help='The range of the default queries. Make it at least twice the '
        'scrape interval.',
    ),
    cfg.StrOpt(
        'devices',
        default='(en|eth|em|ib|p[0-9]).*',
        help='A regular expression for the interfaces that the default '
        "queries watch. Leave out guests' taps, whose speed is made up.",
    ),
    *(
        cfg.StrOpt(
            f'{measure}_query',
            default=query,
            help=f'PromQL for the percentage of {_THRESHOLDS[measure][0]}. '
            f"A host's highest series counts. Empty turns it off.",
        )
        for measure, query in _QUERIES.items()
    ),
    cfg.StrOpt(
        'load_query',
        default=load_query('$rate_window'),
        help="PromQL for the percentage of a host's CPUs that is busy. Empty "
        'turns it off.',
    ),
    cfg.StrOpt(
        'shared_load_query',
        help='The same for the shared CPUs of a host that also has dedicated '
        'ones. By default, those of [compute] cpu_shared_set.',
    ),
    cfg.StrOpt(
        'server_load_query',
        default=_SERVER_LOAD,
        help='For --load-from: PromQL for the number of CPUs that each server '
        'keeps busy, with its UUID in the label instance_id, resource or '
        'uuid. Empty turns it off.',
    ),
]


def _client_opts(group: str) -> list[cfg.Opt]:
    opts: list[cfg.Opt] = [
        *ks_loading.get_session_conf_options(),
        *ks_loading.get_adapter_conf_options(include_deprecated=False),
    ]
    cfg.set_defaults(
        opts,
        service_type=_SERVICE_TYPES[group],
        timeout=_DEFAULT_TIMEOUT,
        valid_interfaces=['internal', 'public'],
    )
    return opts


def register_opts(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(DEFAULT_OPTS)
    conf.register_opts(COMPUTE_OPTS, 'compute')
    conf.register_opts(PRESSURE_OPTS, 'pressure')
    conf.register_opts(PROMETHEUS_OPTS, 'prometheus')
    for group in _SERVICE_TYPES:
        conf.register_opts(_client_opts(group), group)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    auth = ks_loading.get_auth_common_conf_options()
    password = ks_loading.get_auth_plugin_conf_options('password')
    groups = {
        'DEFAULT': DEFAULT_OPTS,
        'compute': COMPUTE_OPTS,
        'pressure': PRESSURE_OPTS,
        'prometheus': [*PROMETHEUS_OPTS, *_client_opts('prometheus'), *auth],
        'placement': [*_client_opts('placement'), *auth, *password],
    }
    return copy.deepcopy(list(groups.items()))


def shared_cpus(conf: cfg.ConfigOpts) -> set[int]:
    """Empty if they are not given."""
    text = conf.compute.cpu_shared_set or ''
    listed, left_out = set[int](), set[int]()
    for item in filter(None, ''.join(text.split()).split(',')):
        found = re.fullmatch(r'(\^?)([0-9]{1,4})(?:-([0-9]{1,4}))?', item)
        cpus = found and range(int(found[2]), int(found[3] or found[2]) + 1)
        if not (found and cpus):
            raise exceptions.ConfigError(
                f'[compute] cpu_shared_set has {item!r}: write numbers and '
                f'ranges, such as 4-31,^8'
            )
        (left_out if found[1] else listed).update(cpus)
    return listed - left_out


def load_policy(conf: cfg.ConfigOpts) -> thresholds.ThresholdPolicy:
    options = conf.pressure
    limits = {}
    for measure in source.MEASURES:
        high = options[f'{measure}_raise_threshold']
        low = options[f'{measure}_clear_threshold']
        if not low < high:
            raise exceptions.ConfigError(
                f'[pressure] {measure}_clear_threshold is {low:g}: make it '
                f'lower than {measure}_raise_threshold, which is {high:g}'
            )
        limits[measure] = thresholds.Threshold(high, low)
    return thresholds.ThresholdPolicy(
        limits, options.raise_after, options.clear_after, options.stale_after
    )
