"""A mix of requests for the scheduler to start learning from."""

import collections
from collections.abc import Container, Mapping
import logging

import numpy as np

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud, Server, sriov_ports, uuid_for
from rp_weigher.sandbox import prepared_request
from rp_weigher.scoring import mixes
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.simulator import configurations
from rp_weigher.simulator import workload

LOG = logging.getLogger(__name__)

ROUNDS = 100
# Less than this much of a server is the estimate's noise.
LEAST_SERVERS = 0.05

# A flavor's name, and the physical networks of the SR-IOV ports.
_Way = tuple[str, tuple[str, ...]]


def derive(
    cloud: Cloud,
    load: workload.Workload | None,
    configuration: configurations.Configuration,
) -> tuple[mixes.Mix, Mapping[str, float]]:
    """Also the servers by flavor: the workload's, or else the cloud's."""
    asked = _counted(load) if load else {}
    shapes = {}
    with configuration.open(Cloud()) as scheduler:
        for name, networks in asked or [(n, ()) for n in cloud.flavors]:
            flavor, ports = cloud.flavors[name], sriov_ports(name, networks)
            server = Server(uuid_for(name), name, flavor, ports=ports)
            try:
                request = prepared_request.PreparedRequest(
                    scheduler, flavor, None, server if ports else None
                ).request
            except exceptions.Error as error:
                if load:
                    raise
                LOG.error('Leaving out a flavor: %s', error)
            else:
                shapes[name, networks] = mix_learner.shape_of(request)
    if not load:
        plain = {name: shape for (name, _), shape in shapes.items()}
        found = _listed(cloud, plain) or estimate(cloud, plain)
        asked = {(name, ()): count for name, count in found.items()}
    if not asked:
        raise exceptions.Error(
            'no flavor matches what the cloud has in use: give a --workload '
            'to make the profile from'
        )
    counts: dict[mixes.Shape, float] = collections.defaultdict(float)
    servers: dict[str, float] = collections.defaultdict(float)
    for way, count in asked.items():
        counts[shapes[way]] += count
        servers[way[0]] += count
    return mixes.Mix.of(counts), servers


def _counted(load: workload.Workload) -> dict[_Way, float]:
    servers: dict[_Way, float] = collections.defaultdict(float)
    if isinstance(load, workload.FlavorMix):
        total = sum(share.weight for share in load.shares)
        for share in load.shares:
            servers[share.flavor, share.sriov_ports] += (
                load.requests * share.servers * share.weight / total
            )
    else:
        for event in load.listed:
            if isinstance(event, workload.Boot):
                servers[event.flavor, event.sriov_ports] += event.servers
    return dict(sorted(servers.items()))


def _listed(cloud: Cloud, flavors: Container[str]) -> dict[str, float]:
    names = (s.flavor.name for s in (*cloud.servers.values(), *cloud.deleted))
    return dict(collections.Counter(name for name in names if name in flavors))


def estimate(
    cloud: Cloud, shapes: Mapping[str, mixes.Shape]
) -> dict[str, float]:
    """Numbers of servers that would add up to each host's usage.

    For a snapshot that lists none. Where several answers fit, as when one
    flavor is twice another, this is a blend of them.
    """
    totals = {name: shape.totals() for name, shape in shapes.items()}
    for amounts in totals.values():
        amounts.pop('DISK_GB', None)  # it may be a volume, or shared
        amounts['servers'] = 1
    servers: dict[str, float] = collections.defaultdict(float)
    trees = cloud.trees()
    for host in cloud.hosts:
        tree = trees[host.uuid]
        traits = set().union(*(provider.traits for provider in tree))
        used: collections.Counter[str] = collections.Counter()
        for provider in tree:
            used.update({c: i.used for c, i in provider.inventories.items()})
        used['servers'] = len(host.instances)
        possible = [
            name
            for name, shape in shapes.items()
            if traits.issuperset(shape.required)
            and all(
                n <= used[c] for c, n in totals[name].items() if c != 'servers'
            )
        ]
        classes = sorted({c for n in possible for c in totals[n] if used[c]})
        if not classes:
            continue
        # What one server of each flavor would be of each class in use.
        parts = np.array(
            [
                [totals[n].get(c, 0) / used[c] for n in possible]
                for c in classes
            ]
        )
        sizes = np.maximum(parts.sum(axis=0), 1e-12)
        counts = 1 / sizes
        for _ in range(ROUNDS):  # Richardson-Lucy: a fit that stays positive
            counts *= (1 / (parts @ counts)) @ parts / sizes
        for name, count in zip(possible, counts.tolist(), strict=True):
            servers[name] += count
    return {name: n for name, n in servers.items() if n >= LEAST_SERVERS}
