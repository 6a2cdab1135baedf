"""Runs Nova's real scheduler on a private copy of the cloud."""

from collections.abc import Iterable, Mapping, Sequence
import math
from typing import Any

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud, Server
from rp_weigher.conf import nova_conf
from rp_weigher.explain import joining
from rp_weigher.explain import refusal
from rp_weigher.explain import removals
from rp_weigher.explain import request
from rp_weigher.explain import result
from rp_weigher.explain import standings
from rp_weigher.explain import unknowns
from rp_weigher.nova_plugin import convert
from rp_weigher.records import decision_records
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox import fleet
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import seating
from rp_weigher.sandbox.nova import setup
from rp_weigher.sandbox.nova.watch import Watch
from rp_weigher.scoring import mixes
from rp_weigher.scoring.defragment import mix_learner

CONF = local_scheduler.CONF

_UNKNOWN_MIX = (
    'No API shows the mix that defragment has learned, so this is the choice '
    'of a scheduler that has just started. Give --mix and --records for that '
    'of a running one.'
)
_FITS_NOW = (
    'A boot can also fail on its compute node, or because it named a host or '
    'asked for several servers, which this leaves out. For what happened '
    "then, see the server's fault, or give --request-id and --records."
)
_CUT_OFF = (
    'Placement found more than [scheduler] max_placement_results candidates; '
    'the real one may cut off other hosts.'
)


def explain(
    cloud: Cloud,
    conf: nova_conf.NovaConf,
    server: request.ExplainedServer,
    asked_about: Sequence[str] = (),
    mix: mixes.Mix | None = None,
) -> result.Explanation:
    """Lists every host, or else those asked about after the chosen one."""
    names = _host_names(cloud)
    wanted = [_find_host(cloud, names, name) for name in asked_about]
    if conf.has_plugin():
        conf.policy()
    homes = [_find_host(cloud, names, name) for name in server.member_hosts]
    cloud, asking = joining.join(seating.own_copy(cloud), server, homes)
    overrides, notes = setup.overrides(conf)
    gaps = [note.rstrip('.') for note in setup.installed(conf)[1]]
    with (
        conf.scheduling_file() as path,
        setup.nova_errors(),
        setup.complaints() as complaints,
        local_scheduler.LocalScheduler(cloud, overrides, [path]) as scheduler,
    ):
        notes += setup.remove_chance()
        _check_zone(cloud, server.availability_zone)
        if server.existing:
            notes += _take_off_its_host(scheduler, server.existing, names)
        is_real = bool(server.existing) and cloud.is_snapshot
        run = _Run(scheduler, asking, names, is_real, mix)
        notes += complaints
        explanation = run.explanation(wanted, notes, gaps)
    if existing := server.existing:
        explanation.instance = existing.uuid
        has_failed = existing.state == 'error' and not existing.host
        if has_failed and any(row.rank for row in explanation.rows):
            explanation.notes.append(_FITS_NOW)
    return explanation


class _Run:
    """Sends one request to the open scheduler."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        server: Server,
        names: dict[str, str],
        is_real: bool,
        mix: mixes.Mix | None,
    ) -> None:
        self._scheduler, self._server, self._names = scheduler, server, names
        self._spec = spec = scheduler.spec_of(server)
        self._blind = blind = blind_spots.BlindSpots(scheduler)
        rules = blind.fit(spec)
        unknowns.leave_out(blind, server, scheduler.cloud, is_real)
        if weigher := scheduler.weigher:
            weigher.rules = dict(rules)
            if mix:
                weigher.learner = mix_learner.Learner(mix)
        self._watch = watch = Watch(scheduler)
        # The scheduler changes its copy, which it would get over RPC.
        self._selected = scheduler.select(spec.obj_clone(), [server.uuid])
        watch.stop()
        self._lacks_image = is_real and server.image_properties is None
        self._lacks_mix = not mix and any(d.mix for d in watch.heard.decisions)

    def explanation(
        self, wanted: Sequence[str], notes: Sequence[str], gaps: Sequence[str]
    ) -> result.Explanation:
        """``gaps`` are the parts of the configuration that are missing."""
        scheduler, watch, names = self._scheduler, self._watch, self._names
        ranked = {}
        if self._selected:
            ranked = standings.ranked(scheduler.cloud, names, watch)
        removed = removals.Removals(
            scheduler, watch, self._server, self._spec, names
        )
        misses = removed.misses(names.keys() - ranked.keys())
        rows = ranked | {
            uuid: removed.row(uuid, miss, not ranked or uuid in wanted)
            for uuid, miss in misses.items()
        }
        shown = dict.fromkeys([*list(ranked)[:1], *wanted]) if wanted else rows
        made = result.Explanation([rows[uuid] for uuid in shown])
        # Trials add to what the blind spots have noted.
        notes = [*notes, *self._blind.notes()]
        notes += [_UNKNOWN_MIX] * self._lacks_mix + [
            _CUT_OFF
        ] * watch.is_cut_off
        if ranked:
            self._finish_choice(list(ranked.values()), gaps)
            shadows = map(decision_records.of_shadow, watch.heard.decisions)
            made.notes += map(
                decision_records.shadow_note, filter(None, shadows)
            )
        else:
            made.notes.append(self._verdict_on_refusal(misses))
            refusal.RefusalAnalysis(
                scheduler, self._blind, self._server, misses, names
            ).add_to(made, self._spec, next(iter(removed.queries), None))
        made.notes += notes
        return made

    def _finish_choice(
        self, rows: Sequence[result.HostRow], gaps: Iterable[str]
    ) -> None:
        first, lead = rows[0], math.inf
        if len(rows) > 1:
            lead = (first.weight or 0.0) - (rows[1].weight or 0.0)
        doubts = [*self._blind.doubts(lead), *gaps]
        if self._lacks_mix and len(rows) > 1:
            doubts.append('The mix that defragment has learned is not known')
        if self._watch.is_cut_off:
            doubts.append('Placement may cut off other hosts')
        selection: Any = self._selected[0][0]
        if not standings.add_what_it_takes(
            first, self._scheduler, self._blind, self._spec, selection
        ):
            doubts.append(
                'Its compute node would refuse the server, and Nova would try '
                'the next host'
            )
        if doubts:
            first.result = result.CANNOT_TELL
            first.why = f'{". ".join(doubts)}. On what is known: {first.why}'

    def _verdict_on_refusal(self, misses: Mapping[str, removals.Miss]) -> str:
        """A filter or rule that was left out could only remove more hosts."""
        cloud = self._scheduler.cloud
        if self._watch.is_cut_off or cloud.down_cells:
            return 'Cannot tell: none of the hosts that were seen is valid.'
        if self._lacks_image and any(
            unknowns.image_could_help(miss, cloud.providers[uuid])
            for uuid, miss in misses.items()
        ):
            return 'Cannot tell: no host is valid, unless the image helps.'
        return 'No valid host.'


def _take_off_its_host(
    scheduler: local_scheduler.LocalScheduler,
    existing: Server,
    names: dict[str, str],
) -> list[str]:
    """So that it does not stand in its own way."""
    start = f'Server {existing.name} is in the state {existing.state}'
    seated = scheduler.cloud.servers.get(existing.uuid)
    if not seated or seated.host not in names:
        return [
            f'{start}, on no host. This is for the cloud as it is now, which '
            f'may have changed since the boot.'
        ]
    fleet.Fleet(scheduler).evict(seated)
    scheduler.placement.load(scheduler.cloud)
    return [
        f'{start}, on {names[seated.host]}. This is where it would go if it '
        f'were deleted and booted again now.'
    ]


def _host_names(cloud: Cloud) -> dict[str, str]:
    return {
        host.uuid: convert.host_name(
            host.name, cloud.providers[host.uuid].name
        )
        for host in cloud.hosts
    }


def _find_host(cloud: Cloud, names: dict[str, str], wanted: str) -> str:
    for host in cloud.hosts:
        node = cloud.providers[host.uuid].name
        known = (names[host.uuid], node, host.name, host.uuid)
        if wanted.lower() in map(str.lower, known):
            return host.uuid
    raise exceptions.Error(exceptions.no_such('host', wanted, names.values()))


def _check_zone(cloud: Cloud, zone: str | None) -> None:
    zones = {
        aggregate.metadata.get('availability_zone', '')
        for aggregate in cloud.aggregates
    }
    # The default zone needs no aggregate.
    zones.add(CONF.default_availability_zone)
    if zone and zone not in zones:
        raise exceptions.Error(
            exceptions.no_such(
                'aggregate for the availability zone', zone, zones - {''}
            )
        )
