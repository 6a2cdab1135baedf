"""Adds to a request its hints, its project and where its group's servers are.

It reads only what the HostManager holds in memory. That stands until the
members are read from the databases, or if they cannot be.
"""

from collections.abc import Collection, Iterator, Sequence
import dataclasses
from typing import Any

import nova.conf

from rp_weigher.conf import aggregates
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.compat import internals
from rp_weigher.scoring import model
from rp_weigher.scoring.domains.members import Location
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.specs import hints


def path_of(its_aggregates: Any, levels: Sequence[str]) -> model.Path:
    zone = nova.conf.CONF.default_availability_zone
    return aggregates.path(its_aggregates, levels, zone)


def location(host_manager: Any, levels: Sequence[str], host: str) -> Location:
    its_aggregates = internals.aggregates_of(host_manager, host)
    return Location(host, path_of(its_aggregates, levels))


def complete(
    request: model.Request,
    spec: Any,
    host_manager: Any,
    policy: Policy,
    placing: Collection[str] = (),
) -> model.Request:
    """``placing`` are the UUIDs of the servers that this request is for."""
    hints.add_to(request.specs, convert.hints_of(spec), policy)
    group = request.server_group
    if group and policy.topology_levels:
        placed = _placed(spec, host_manager, group.members.difference(placing))
        group = group._replace(
            placed=[
                model.MembersOnHost(
                    location(host_manager, policy.topology_levels, host).path,
                    least,
                    most,
                )
                for host, least, most in placed
            ]
        )
    return dataclasses.replace(
        request,
        server_group=group,
        project_id=convert.field(spec, 'project_id'),
        levels=policy.topology_levels,
    )


def _placed(
    spec: Any, host_manager: Any, others: frozenset[str]
) -> Iterator[tuple[str, int, int]]:
    """Each host, with the least and the most of ``others`` that it has.

    The group's hosts are fresh from the database, but come with no counts.
    The HostManager's lists have those, unless it does not track instances.
    """
    leaving = set(convert.field(spec, 'ignore_hosts') or ())
    hosts = set(convert.field(spec.instance_group, 'hosts') or ())
    members, unseen, unknown = (
        set(spec.instance_group.members),
        set(others),
        [],
    )
    # The list of a host that is down still has the servers that have left.
    for host in sorted(hosts, key=lambda name: (name in leaving, name)):
        listed = members.intersection(internals.servers_on(host_manager, host))
        if not listed:
            unknown.append(host)
        elif here := listed & unseen:
            unseen -= here
            yield host, len(here), len(here)
    # The host that a server leaves may have no other member.
    sure = [host for host in unknown if host not in leaving]
    spare = max(len(unseen) - len(sure), 0)
    for host in unknown:
        least = int(host in sure and bool(unseen))
        yield host, least, least + spare
