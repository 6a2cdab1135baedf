"""A mix of requests for the scheduler to start learning from."""

import collections
from collections.abc import Container, Mapping
import logging

import numpy as np

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud
from rp_weigher.sandbox import prepared_request
from rp_weigher.scoring import mixes
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.simulator import configurations
from rp_weigher.simulator import workload

LOG = logging.getLogger(__name__)

ROUNDS = 100
# Less than this much of a server is the estimate's noise.
LEAST_SERVERS = 0.05


def derive(
    cloud: Cloud,
    load: workload.Workload | None,
    configuration: configurations.Configuration,
) -> tuple[mixes.Mix, Mapping[str, float]]:
    """Also the servers by flavor: the workload's, or else the cloud's."""
    shapes = {}
    with configuration.open(Cloud()) as scheduler:
        for name in load.flavors if load else cloud.flavors:
            try:
                request = prepared_request.PreparedRequest(
                    scheduler, cloud.flavors[name]
                ).request
            except exceptions.Error as error:
                if load:
                    raise
                LOG.error('Leaving out a flavor: %s', error)
            else:
                shapes[name] = mix_learner.shape_of(request)
    if load:
        servers = _counted(load)
    else:
        servers = _listed(cloud, shapes) or estimate(cloud, shapes)
    if not servers:
        raise exceptions.Error(
            'no flavor matches what the cloud has in use: give a --workload '
            'to make the profile from'
        )
    counts: dict[mixes.Shape, float] = collections.defaultdict(float)
    for name, count in servers.items():
        counts[shapes[name]] += count
    return mixes.Mix.of(counts), servers


def _counted(load: workload.Workload) -> dict[str, float]:
    servers: dict[str, float] = collections.defaultdict(float)
    if isinstance(load, workload.FlavorMix):
        total = sum(share.weight for share in load.shares)
        for flavor, weight, count, *_ in load.shares:
            servers[flavor] += load.requests * count * weight / total
    else:
        for event in load.listed:
            if isinstance(event, workload.Boot):
                servers[event.flavor] += event.servers
    return servers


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
