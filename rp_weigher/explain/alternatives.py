"""The other flavors and zones in which a tenant's request would fit now."""

from collections.abc import Iterable, Iterator
import dataclasses
import itertools
import math
from typing import NamedTuple

from rp_weigher.cloud.data import Cloud, Flavor, Server
from rp_weigher.explain import operations
from rp_weigher.explain import relaxations
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox import trials
from rp_weigher.sandbox.nova import local_scheduler

# Of each kind, so many are tried, and so many are offered.
MAX_TRIED, MAX_OFFERED = 24, 3


class Alternatives(NamedTuple):
    flavors: list[str]
    zones: list[str]


def find(
    scheduler: local_scheduler.LocalScheduler,
    blind: blind_spots.BlindSpots,
    server: Server,
    operation: operations.Operation,
    hosts: Iterable[str],
) -> Alternatives:
    """``server`` is as it asked. It leaves Placement changed."""
    cloud, kind = scheduler.cloud, operation.kind
    trial = trials.Trials(scheduler, blind, server, hosts)

    def fitting(options: Iterator[tuple[str, Server]]) -> list[str]:
        able = (
            name
            for name, changed in itertools.islice(options, MAX_TRIED)
            if trial.host_for(changed, operation.servers)
        )
        return list(itertools.islice(able, MAX_OFFERED))

    flavors, zones = _flavors(cloud, server, kind), _zones(cloud, server, kind)
    return Alternatives(
        fitting(
            (f.name, dataclasses.replace(server, flavor=f)) for f in flavors
        ),
        fitting((z, dataclasses.replace(server, zone=z)) for z in zones),
    )


def _flavors(cloud: Cloud, server: Server, kind: str) -> list[Flavor]:
    """Its project's, with the same kinds of device. The most alike first."""
    if kind not in (operations.BOOT, operations.RESIZE):
        return []
    wanted, has = server.flavor, cloud.servers.get(server.uuid, server).flavor
    devices = relaxations.device_kinds(wanted)
    found = [
        flavor
        for flavor in cloud.flavors_open_to(server.project_id)
        if flavor.name != wanted.name
        and relaxations.device_kinds(flavor) == devices
        # Its device profile is not known here.
        and 'accel:device_profile' not in flavor.extra_specs
    ]
    if kind == operations.RESIZE:
        # A resize cannot shrink a disk.
        found = [
            f for f in found if f.name != has.name and f.disk_gb >= has.disk_gb
        ]

    def distance(flavor: Flavor) -> tuple[int, float, str]:
        keys = flavor.extra_specs.keys() ^ wanted.extra_specs.keys()
        sizes = abs(math.log((flavor.vcpus + 1) / (wanted.vcpus + 1)))
        sizes += abs(math.log((flavor.ram_mb + 1) / (wanted.ram_mb + 1)))
        return len(keys), sizes, flavor.name

    return sorted(found, key=distance)


def _zones(cloud: Cloud, server: Server, kind: str) -> list[str]:
    if not server.zone or kind not in (operations.BOOT, operations.UNSHELVE):
        return []
    return sorted(cloud.zones() - {server.zone})
