"""Keeps the last good policy across SIGHUP."""

from collections.abc import Iterable
import contextlib
import dataclasses
from typing import Any

from nova.scheduler import host_manager
from nova.scheduler.weights import metrics
from oslo_config import cfg
from oslo_log import log as logging

from rp_weigher import exceptions
from rp_weigher.conf import aggregates
from rp_weigher.conf import nova_weighers
from rp_weigher.conf import options
from rp_weigher.conf import policies
from rp_weigher.nova_plugin.compat import declarations
from rp_weigher.scoring.policy import Policy

LOG = logging.getLogger(__name__)


class PolicySource:
    def __init__(
        self, conf: cfg.ConfigOpts, rule_names: Iterable[str]
    ) -> None:
        """Raises ConfigError, so that a bad option stops the service."""
        self._conf = conf
        self._rule_names = list(rule_names)
        policies.register_opts(conf, self._rule_names)
        self._seen: object = policies.read(conf, self._rule_names)
        self._policy = policies.to_policy(self._seen)
        self._beside: tuple[object, Policy] = None, self._policy
        # A process has one scheduler, so an earlier source serves no one.
        _LATEST[:] = [self]
        conf.register_mutate_hook(_on_sighup)

    def current(self) -> Policy:
        seen: object = None
        try:
            seen = values = policies.read(self._conf, self._rule_names)
            if seen != self._seen:
                self._policy = policies.to_policy(values)
        except exceptions.ConfigError as error:
            if seen != self._seen:
                LOG.error('Keeping the last good policy. %s', error)
        self._seen = seen
        return self._policy

    def beside(self, hosts: host_manager.HostManager) -> Policy:
        """The current policy, with what Nova's own options say."""
        weighers = hosts.weighers
        classes = {type(each) for each in weighers}
        loaded = {base.__name__ for each in classes for base in each.__mro__}
        multipliers = {
            name: self._conf[options.GROUP][option.dest] or 0.0
            for name, option in nova_weighers.options(loaded)
        } | _multipliers(weighers)
        aliases, has_others = list(self._conf.pci.alias), len(classes) > 1
        given = self.current(), multipliers, aliases, has_others
        limits = self._limits(hosts.enabled_filters)
        # The same object while nothing changes, so that its caches serve.
        was_given, policy = self._beside
        if (given, limits) != was_given:
            policy = policies.beside_nova(*given)
            policy = dataclasses.replace(policy, **limits)
            self._beside = (given, limits), policy
        return policy

    def _limits(self, loaded: Iterable[object]) -> dict[str, Any]:
        """The fields of a Policy that say how Nova narrows the hosts."""
        filters = self._conf[options.GROUP].enabled_filters
        most = self._conf[options.GROUP].max_instances_per_host
        confined_by = frozenset(
            name
            for name in aggregates.CONFINING
            if name in filters or getattr(self._conf.scheduler, name, False)
        )
        # Another package's filter may read any metadata, as this one does.
        if not all(map(declarations.is_known, loaded)):
            confined_by |= {aggregates.BY_SPECS}
        limits: dict[str, Any] = {'confined_by': confined_by}
        if 'NumInstancesFilter' in filters:
            limits['max_servers'] = most
        if 'AggregateNumInstancesFilter' in filters:
            limits['max_servers_unless_set'] = most
        return limits


def _multipliers(weighers: Iterable[Any]) -> dict[str, float]:
    """Of ``MetricsWeigher``, and of the weighers of other packages."""
    found, blank = {}, host_manager.HostState('', '', None)
    for weigher in weighers:
        kind = type(weigher)
        if isinstance(weigher, metrics.MetricsWeigher):
            name = 'metrics' if weigher.setting else ''
        elif hasattr(weigher, 'start_session') or any(
            base.__name__ in nova_weighers.CLASS_NAMES for base in kind.__mro__
        ):
            name = ''
        else:
            name = kind.__name__
        if name:
            # One that needs a real host to tell is taken to be left at 1.
            with contextlib.suppress(Exception):
                found[name] = float(weigher.weight_multiplier(blank))
    return found


_LATEST: list[PolicySource] = []


def _on_sighup(*_: Any) -> None:
    """The parent process serves no request, but new workers fork from it."""
    for source in _LATEST:
        source.current()
