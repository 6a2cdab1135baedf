"""What a request to explain leaves open: its image and its project."""

from collections.abc import Iterator

from rp_weigher.cloud.data import Cloud, Provider, Server
from rp_weigher.conf import options
from rp_weigher.explain import removals
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox.gaps import NOTHING
from rp_weigher.sandbox.gaps import REMOVES
from rp_weigher.sandbox.gaps import REORDERS
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.placement import shortfalls

CONF = local_scheduler.CONF


def leave_out(
    blind: blind_spots.BlindSpots, server: Server, cloud: Cloud, is_real: bool
) -> Iterator[gaps.Gap]:
    if is_real:
        yield from blind.of_server(server)
    elif server.ports:
        yield from _turn_off(blind_spots.ROUTED, gaps.SEGMENTS, REMOVES)
    if not server.boots_from_volume:
        cause = gaps.IMAGE if is_real else gaps.NO_IMAGE
        yield from _image(blind, server, cloud, cause)
    if not server.project_id:
        yield from _project(blind, cloud)


def image_could_help(miss: removals.Miss, root: Provider) -> bool:
    """It can pin or divide the guest, and bring the traits of an aggregate."""
    if miss.by_filter in ('NUMATopologyFilter', 'PciPassthroughFilter'):
        return True
    return bool(miss.faults) and all(
        (fault.name == 'VCPU' and 'PCPU' in root.inventories)
        or fault.kind is shortfalls.ShortfallKind.FORBIDDEN_AGGREGATE
        for fault in miss.faults
    )


def _image(
    blind: blind_spots.BlindSpots,
    server: Server,
    cloud: Cloud,
    cause: gaps.Cause,
) -> Iterator[gaps.Gap]:
    if not server.image_id:
        sway = REMOVES if CONF.filter_scheduler.isolated_hosts else NOTHING
        yield from blind.leave_out(cause, ['IsolatedHostsFilter'], sway)
    if not server.disk_format:
        supported = {
            frozenset(
                trait
                for trait in cloud.providers[host.uuid].traits
                if trait.startswith('COMPUTE_IMAGE_TYPE_')
            )
            for host in cloud.hosts
        }
        sway = REMOVES if len(supported) > 1 else NOTHING
        option = 'query_placement_for_image_type_support'
        yield from _turn_off(option, cause, sway)


def _project(
    blind: blind_spots.BlindSpots, cloud: Cloud
) -> Iterator[gaps.Gap]:
    cause = gaps.NO_PROJECT
    keys = {key for each in cloud.aggregates for key in each.metadata}
    if options.PREFIX + options.PREFERRED_PROJECTS in keys:
        yield gaps.Gap(cause, 'which hosts are kept for its project', REORDERS)
    is_divided = any(key.startswith('filter_tenant_id') for key in keys)
    sway = REMOVES if is_divided else NOTHING
    yield from blind.leave_out(cause, ['AggregateMultiTenancyIsolation'], sway)
    yield from _turn_off('limit_tenants_to_placement_aggregate', cause, sway)


def _turn_off(
    prefilter: str, cause: gaps.Cause, sway: float
) -> Iterator[gaps.Gap]:
    if CONF.scheduler[prefilter]:
        CONF.set_override(prefilter, False, 'scheduler')
        yield gaps.Gap(cause, f'[scheduler] {prefilter}', sway)
