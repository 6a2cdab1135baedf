"""Finds running servers that break a hard rule, or overfill a host."""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence

from oslo_config import cfg

from rp_weigher.check import finding
from rp_weigher.check import flavor_requests
from rp_weigher.check import held_devices
from rp_weigher.check import host_aggregates
from rp_weigher.cloud import leftovers
from rp_weigher.cloud.data import Cloud, Server, ServerGroup
from rp_weigher.conf import aggregates
from rp_weigher.conf import nova_conf
from rp_weigher.scoring import model
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.policy import MEASURED_TRAITS, Policy
from rp_weigher.scoring.specs import extra_specs
from rp_weigher.scoring.specs import hints

_MIGRATE = '"openstack server migrate --live-migration SERVER"'


def check(
    conf: nova_conf.NovaConf, cloud: Cloud, policy: Policy
) -> finding.Findings:
    option = cfg.StrOpt('default_availability_zone', default='nova')
    audit = _Audit(cloud, policy, conf.get('DEFAULT', option))
    aliases = flavor_requests.read_aliases(conf)
    members = collections.defaultdict[str | None, list[Server]](list)
    for server in cloud.servers.values():
        yield from audit.of_server(server)
        if server.host:
            members[server.group].append(server)
            for rule in held_devices.broken(cloud, server, aliases):
                yield finding.error(
                    f'server {server.name}',
                    f'its devices are against {rule}: run "openstack server '
                    f'migrate SERVER", which gives it others',
                )
            for provider in held_devices.unused(cloud, server):
                yield finding.warning(
                    f'server {server.name}',
                    f'it has an allocation on {provider.name}, but none of '
                    f'its devices: run "openstack resource provider '
                    f'allocation unset --provider {provider.uuid} '
                    f'{server.uuid}"',
                )
    for group in cloud.server_groups.values():
        yield from audit.of_group(group, members[group.uuid])
    for host, what, remedy in leftovers.find(cloud):
        yield finding.warning(f'host {host.name}', f'{what}: {remedy}')


def overuse(cloud: Cloud) -> finding.Findings:
    """The providers that have handed out more than their capacity."""
    hosts = {host.uuid: host.name for host in cloud.hosts}
    for uuid, provider in cloud.providers.items():
        subject = f'provider {provider.name}'
        for name, stock in provider.inventories.items():
            # Nova reserves all of a node or a device that must be cleaned.
            if stock.used > stock.capacity and stock.reserved < stock.total:
                yield finding.warning(
                    f'host {hosts[uuid]}' if uuid in hosts else subject,
                    f'{stock.used} {name} are in use, of a capacity of '
                    f'{stock.capacity} ({stock.total} less {stock.reserved} '
                    f'reserved, times {stock.allocation_ratio:g}), so '
                    f'Placement refuses every new claim of {name} there: '
                    f'raise the ratio, or move servers away',
                )


class _Audit:
    def __init__(
        self, cloud: Cloud, policy: Policy, default_zone: str
    ) -> None:
        self._cloud, self._policy = cloud, policy
        self._names = {host.uuid: host.name for host in cloud.hosts}
        self._default_zone = default_zone
        self._zones = cloud.zones() | {default_zone}
        self._aggregates = host_aggregates.by_host(cloud)
        self._traits = {
            root: set().union(*(provider.traits for provider in tree))
            for root, tree in cloud.trees().items()
        }

    def of_server(self, server: Server) -> finding.Findings:
        subject = f'server {server.name}'
        for problem in self._rules(server)[1]:
            yield finding.warning(
                subject,
                f'a hard rule that is stored with it is not valid, so its '
                f'moves ignore it: {problem}',
            )
        if server.zone and server.zone not in self._zones:
            yield finding.error(
                subject,
                f'it is held to the zone {server.zone}, which no longer '
                f'exists, so a move can take it to any: restore the zone with '
                f'"openstack aggregate set --zone", or shelve it and run '
                f'"openstack server unshelve --no-availability-zone"',
            )
        elif server.zone and server.host:
            [zone] = self._path(server, [aggregates.ZONE])
            if zone != server.zone:
                yield finding.error(
                    subject,
                    f'it is held to the zone {server.zone}, but its host is '
                    f'in {zone or "several"}: run {_MIGRATE}',
                )
        for key in self._broken_traits(server) if server.host else ():
            yield finding.error(
                subject,
                f'its host does not meet {key}: correct the trait with '
                f'"openstack resource provider trait set", or run {_MIGRATE}',
            )

    def of_group(
        self, group: ServerGroup, members: list[Server]
    ) -> finding.Findings:
        subject = f'server group {group.name}'
        by_host = _by((self._names[s.host or ''], s) for s in members)
        if group.policy == 'affinity' and len(by_host) > 1:
            yield finding.error(
                subject,
                f'its members are on {finding.named(by_host)}, against its '
                f'affinity: run "openstack server migrate --live-migration '
                f'--host HOST SERVER"',
            )
        most = model.group_policy(group.policy).most_on_a_host(group.per_host)
        for host, here in by_host.items():
            if len(here) > most:
                yield finding.error(
                    subject,
                    f'{finding.named(here)} share the host {host}, against '
                    f'its anti-affinity: run {_MIGRATE}',
                )
        rules = (rule for each in members for rule in self._rules(each)[0])
        for rule in dict.fromkeys(rules):
            for problem in self._breaches(rule, members):
                yield finding.error(subject, problem)

    def _breaches(
        self, rule: domain_rules.DomainRule, members: Sequence[Server]
    ) -> Iterator[str]:
        levels = self._policy.topology_levels[: rule.depth]
        paths = [(self._path(server, levels), server) for server in members]
        by_domain = _by(
            (domain_rules.name(path), server)
            for path, server in paths
            if None not in path
        )
        if rule.is_together and len(by_domain) > 1:
            # The scheduler finds no host that is with all the others.
            yield (
                f'its members are in {finding.named(by_domain)}, against '
                f'{rule.text}: run {_MIGRATE} if one has strayed, or else '
                f'boot them anew'
            )
        for name, here in by_domain.items():
            if not rule.is_together and len(here) > rule.limit:
                yield (
                    f'{finding.named(here)} share the {levels[-1]} {name}, '
                    f'against {rule.text}: run {_MIGRATE}'
                )

    def _rules(
        self, server: Server
    ) -> tuple[list[domain_rules.DomainRule], list[str]]:
        """Its hard rules on domains, and what is wrong with the others."""
        specs = extra_specs.parse(server.flavor.extra_specs)
        hints.add_to(specs, server.hints or {}, self._policy)
        request = model.Request({}, specs, levels=self._policy.topology_levels)
        return flavor_requests.hard_rules(request, domain_rules.hard)

    def _broken_traits(self, server: Server) -> Iterator[str]:
        asked = {
            **(server.image_properties or {}),
            **server.flavor.extra_specs,
        }
        root = self._cloud.providers[server.host or '']
        # Shared storage may have the trait, and a device may be another's.
        reach = self._traits[root.uuid].union(
            *(self._traits.get(uuid, ()) for uuid in server.allocations or ())
        )
        # These come and go, and only keep new servers away.
        lasting = root.traits - MEASURED_TRAITS
        for key, value in asked.items():
            kind, _, trait = key.partition(':')
            if kind == 'trait' and (
                (value == 'required' and trait not in reach)
                or (value == 'forbidden' and trait in lasting)
            ):
                yield f'{key}={value}'

    def _path(self, server: Server, levels: Sequence[str]) -> model.Path:
        its = self._aggregates[self._names[server.host or '']]
        return aggregates.path(its, levels, self._default_zone)


def _by(pairs: Iterable[tuple[str, Server]]) -> Mapping[str, list[str]]:
    found = collections.defaultdict[str, list[str]](list)
    for key, server in pairs:
        found[key].append(server.name)
    return found
