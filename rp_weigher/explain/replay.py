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
from rp_weigher.sandbox import gaps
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
_STOCK = (
    'rp-weigher is not in [filter_scheduler] weight_classes, so this is stock '
    "Nova's choice."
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
    overrides, of_conf = setup.installed(conf)
    notes = [] if conf.has_plugin() else [_STOCK]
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
        run = _Run(scheduler, asking, names, is_real, mix, of_conf)
        notes += complaints
        explanation = run.explanation(wanted, notes)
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
        of_conf: Iterable[gaps.Gap],
    ) -> None:
        self._scheduler, self._server, self._names = scheduler, server, names
        self._spec = spec = scheduler.spec_of(server)
        self._blind = blind = blind_spots.BlindSpots(scheduler, of_conf)
        rules, self._gaps = blind.fit(spec)
        cloud = scheduler.cloud
        self._gaps += unknowns.leave_out(blind, server, cloud, is_real)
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
        self, wanted: Sequence[str], notes: Sequence[str]
    ) -> result.Explanation:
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
        found = self._gaps + self._blind.of_queries(removed.queries)
        if ranked:
            found = self._finish_choice(list(ranked.values()), found)
            shadows = map(decision_records.of_shadow, watch.heard.decisions)
            made.notes += map(
                decision_records.shadow_note, filter(None, shadows)
            )
        else:
            hiding = self._may_hide_hosts(found, misses)
            made.notes.append(self._verdict_on_refusal(hiding))
            refusal.RefusalAnalysis(
                scheduler,
                self._blind,
                self._server,
                misses,
                names,
                bool(gaps.on_count(found)),
            ).add_to(made, self._spec, next(iter(removed.queries), None))
            # What could only remove hosts bears on the changes alone.
            found = hiding + gaps.on_fit(found) * bool(made.changes)
        made.notes += [*notes, *gaps.notes(found)]
        made.notes += [_UNKNOWN_MIX] * (self._lacks_mix and len(ranked) > 1)
        made.notes += [_CUT_OFF] * watch.is_cut_off
        return made

    def _finish_choice(
        self, rows: Sequence[result.HostRow], found: list[gaps.Gap]
    ) -> list[gaps.Gap]:
        """Returns those of the gaps that could change the choice."""
        first, lead = rows[0], math.inf
        if len(rows) > 1:
            lead = (first.weight or 0.0) - (rows[1].weight or 0.0)
        found = gaps.on_choice(found, lead)
        doubts = list(dict.fromkeys(gap.cause.text for gap in found))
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
        return found

    def _may_hide_hosts(
        self, found: list[gaps.Gap], misses: Mapping[str, removals.Miss]
    ) -> list[gaps.Gap]:
        """A filter or rule that was left out could only remove more hosts."""
        providers = self._scheduler.cloud.providers
        needs_image = self._lacks_image and any(
            unknowns.image_could_help(miss, providers[uuid])
            for uuid, miss in misses.items()
        )
        return [
            gap
            for gap in found
            if gap.hides_hosts or (needs_image and gap.cause == gaps.IMAGE)
        ]

    def _verdict_on_refusal(self, hiding: list[gaps.Gap]) -> str:
        causes = {gap.cause for gap in hiding}
        if self._watch.is_cut_off or causes - {gaps.IMAGE}:
            return 'Cannot tell: none of the hosts that were seen is valid.'
        if causes:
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
