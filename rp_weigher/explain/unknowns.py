"""Leaves out of a replay what is not known of the server, and says so."""

from rp_weigher.cloud.data import Cloud, Provider, Server
from rp_weigher.conf import options
from rp_weigher.explain import removals
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox.blind_spots import NOTHING
from rp_weigher.sandbox.blind_spots import REMOVES
from rp_weigher.sandbox.blind_spots import REORDERS
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.placement import shortfalls

CONF = local_scheduler.CONF

_NO_IMAGE = 'No image is given'
_NO_PROJECT = 'No --project-id is given'
_IMAGE = "The server's image is not known"
_HINTS = "The server's scheduler hints are not known"
_PORTS = "The server's ports are not known"
_SEGMENTS = 'The segments of routed networks are not known'


def leave_out(
    blind: blind_spots.BlindSpots, server: Server, cloud: Cloud, is_real: bool
) -> None:
    """What is not said of a described server, it does not have."""
    if is_real:
        for cause, known, lost in (
            (_IMAGE, server.image_properties, "the image's properties"),
            (_HINTS, server.hints, 'any hints'),
            (_PORTS, server.ports, 'SR-IOV devices and bandwidth'),
        ):
            if known is None:
                blind.note(cause, lost)
        # Nova's API shows neither this nor the traits.
        if server.image_id and not (
            server.disk_format or cloud.is_from_database
        ):
            blind.note(_IMAGE, 'the traits that it requires')
    if is_real or server.ports:
        _turn_off(blind, blind_spots.ROUTED, _SEGMENTS, REMOVES)
    _image(blind, server, cloud, _IMAGE if is_real else _NO_IMAGE)
    if not server.project_id:
        _project(blind, cloud)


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
    blind: blind_spots.BlindSpots, server: Server, cloud: Cloud, cause: str
) -> None:
    if server.image_properties is None:
        filters = 'ImagePropertiesFilter', 'AggregateImagePropertiesIsolation'
        blind.leave_out(cause, filters, NOTHING)
    if server.boots_from_volume:
        return
    if not server.image_id:
        sway = REMOVES if CONF.filter_scheduler.isolated_hosts else NOTHING
        blind.leave_out(cause, ['IsolatedHostsFilter'], sway)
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
        _turn_off(blind, 'query_placement_for_image_type_support', cause, sway)


def _project(blind: blind_spots.BlindSpots, cloud: Cloud) -> None:
    keys = {key for each in cloud.aggregates for key in each.metadata}
    if options.PREFIX + options.PREFERRED_PROJECTS in keys:
        lost = 'which hosts are kept for its project'
        blind.note(_NO_PROJECT, lost, sway=REORDERS)
    is_divided = any(key.startswith('filter_tenant_id') for key in keys)
    sway = REMOVES if is_divided else NOTHING
    blind.leave_out(_NO_PROJECT, ['AggregateMultiTenancyIsolation'], sway)
    _turn_off(blind, 'limit_tenants_to_placement_aggregate', _NO_PROJECT, sway)


def _turn_off(
    blind: blind_spots.BlindSpots, prefilter: str, cause: str, sway: float
) -> None:
    if CONF.scheduler[prefilter]:
        CONF.set_override(prefilter, False, 'scheduler')
        blind.note(cause, f'[scheduler] {prefilter}', sway=sway)
