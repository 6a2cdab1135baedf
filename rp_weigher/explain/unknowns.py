"""What a replay cannot know: the image, the project and the learnt mix."""

from collections.abc import Iterator
from typing import Any

from rp_weigher.cloud.data import Cloud, Provider, Server
from rp_weigher.conf import aggregates
from rp_weigher.conf import options
from rp_weigher.explain import removals
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox import demand
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.gaps import NOTHING
from rp_weigher.sandbox.gaps import REMOVES
from rp_weigher.sandbox.gaps import REORDERS
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.placement import shortfalls
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.results.decision import Decision

CONF = local_scheduler.CONF


def leave_out(
    blind: blind_spots.BlindSpots, server: Server, cloud: Cloud, is_real: bool
) -> Iterator[gaps.Gap]:
    if is_real:
        yield from blind.of_server(server)
    elif server.ports:
        yield from _turn_off(aggregates.BY_SEGMENT, gaps.SEGMENTS, REMOVES)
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
    is_divided = any(key.startswith(model.TENANT_KEY) for key in keys)
    sway = REMOVES if is_divided else NOTHING
    by_filter, by_option = aggregates.BY_PROJECT
    yield from blind.leave_out(cause, [by_filter], sway)
    yield from _turn_off(by_option, cause, sway)


def _turn_off(
    prefilter: str, cause: gaps.Cause, sway: float
) -> Iterator[gaps.Gap]:
    if CONF.scheduler[prefilter]:
        CONF.set_override(prefilter, False, 'scheduler')
        yield gaps.Gap(cause, f'[scheduler] {prefilter}', sway)


class LearntMix:
    """Gives the scheduler the recorded mix, or else an estimate of one."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        recorded: mixes.Mix | None,
    ) -> None:
        self._scheduler, self._is_recorded = scheduler, recorded is not None
        cloud, weigher = scheduler.cloud, scheduler.weigher
        self._fleet: Fleet | None = None
        # It has servers to have learnt from, but only counts them.
        self._is_unknown = (
            cloud.is_snapshot
            and not any(server.host for server in cloud.servers.values())
            and demand.may_matter(cloud)
        )
        if weigher and recorded:
            weigher.learner = mix_learner.Learner(recorded)
            # A scheduler records its mix only where it goes by one.
            weigher.learner.has_seen_devices = demand.is_for_devices(
                cloud, weigher.policies.current(), recorded
            )
        elif weigher and (estimate := demand.learner(scheduler)):
            weigher.learner = estimate
            self._fleet = Fleet(scheduler)

    def could_change(self, made: Decision, spec: Any, uuid: str) -> bool:
        """Whether the real mix might choose another host."""
        scheduler, weigher = self._scheduler, self._scheduler.weigher
        host, cloud = made.winner.score.candidate.host, scheduler.cloud
        if self._is_recorded or not weigher:
            return False
        if made.mix and self._fleet:
            # As a worker that had seen half of the requests.
            weigher.learner = demand.learner(scheduler, 2) or weigher.learner
            self._fleet.tell_learner()
            scheduler.placement.load(cloud)
            other = scheduler.select(spec.obj_clone(), [uuid])
            return not other or other[0][0].compute_node_uuid != host.uuid
        policy = weigher.policies.current()
        terms = made.winner.score.terms
        return any(term.rule.policy.defragments for term in terms) or bool(
            self._is_unknown and scarce.stock(host, policy)
        )

    def note(self, made: Decision, could_change: bool) -> str | None:
        may_matter = made.mix or could_change or self._is_unknown
        if self._is_recorded or not (may_matter and self._scheduler.weigher):
            return None
        past = 'just started'
        if self._fleet:
            past = "been asked for the cloud's servers"
        return (
            f'No API shows the mix that the scheduler has learned, so this is '
            f'the choice of one that has {past}. Give --mix and --records for '
            f'that of a running one.'
        )
