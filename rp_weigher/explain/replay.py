"""Runs Nova's real scheduler on a private copy of the cloud."""

from collections.abc import Iterable, Mapping, Sequence
import dataclasses
import math
from typing import Any

from rp_weigher import exceptions
from rp_weigher.cloud import emptied
from rp_weigher.cloud.data import Cloud, Server
from rp_weigher.conf import nova_conf
from rp_weigher.explain import conductor
from rp_weigher.explain import joining
from rp_weigher.explain import operations
from rp_weigher.explain import refusal
from rp_weigher.explain import removals
from rp_weigher.explain import request
from rp_weigher.explain import result
from rp_weigher.explain import standings
from rp_weigher.explain import tenant
from rp_weigher.explain import unknowns
from rp_weigher.nova_plugin.compat import convert_hosts
from rp_weigher.records import decision_records
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox import fleet
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox import reasons
from rp_weigher.sandbox.filters.causes import why_no_host
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import seating
from rp_weigher.sandbox.nova import setup
from rp_weigher.sandbox.nova.watch import Watch
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring import mixes

CONF = local_scheduler.CONF

_FITS_NOW = (
    'A request can also fail on a compute node, or because it named a host. '
    "For what happened then, see the server's fault and events, or give "
    '--request-id and --records.'
)
_STOCK = (
    'rp-weigher is not in [filter_scheduler] weight_classes, so this is stock '
    "Nova's choice."
)
_OF_OTHER_SERVERS = 'group', 'same_host', 'different_host'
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
    for_tenant: bool = False,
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
            notes += joining.introduce(scheduler, server, names)
        run = _Run(scheduler, server, asking, names, of_conf)
        offered = run.find_alternatives() if for_tenant else None
        notes += run.send(mix) + complaints
        explanation = run.explanation(wanted, notes, offered)
    explanation.operation = server.operation
    if existing := server.existing:
        explanation.instance = existing.uuid
        if server.operation and any(row.rank for row in explanation.rows):
            explanation.notes.append(_FITS_NOW)
    return explanation


class _Run:
    """Sends one request to the open scheduler."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        asked: request.ExplainedServer,
        server: Server,
        names: dict[str, str],
        of_conf: Iterable[gaps.Gap],
    ) -> None:
        self._scheduler, self._server, self._names = scheduler, server, names
        self._operation = operation = asked.operation
        self._is_failed_boot = bool(
            operation
            and operation.kind == operations.BOOT
            and asked.existing
            and asked.existing.flavor == server.flavor
        )
        self._spec = spec = scheduler.spec_of(server)
        self._barred: dict[str, reasons.Reason] = {}
        if asked.existing and operation and operation.kind in operations.MOVES:
            seated = scheduler.cloud.servers[asked.existing.uuid]
            self._barred = conductor.barred_hosts(
                scheduler, seated, operation, spec
            )
        self._blind = blind = blind_spots.BlindSpots(scheduler, of_conf)
        rules, self._gaps = blind.fit(spec)
        cloud = scheduler.cloud
        is_real = bool(asked.existing) and cloud.is_snapshot
        self._gaps += unknowns.leave_out(blind, server, cloud, is_real)
        self._lacks_image = is_real and server.image_properties is None
        if scheduler.weigher:
            scheduler.weigher.rules = dict(rules)

    def find_alternatives(self) -> tenant.Alternatives:
        """Call it before ``send``."""
        scheduler, found = self._scheduler, tenant.Alternatives([], [])
        if self._operation:
            hosts = [uuid for uuid in self._names if uuid not in self._barred]
            found = tenant.alternatives(
                scheduler, self._blind, self._server, self._operation, hosts
            )
            scheduler.placement.load(scheduler.cloud)
        return found

    def send(self, mix: mixes.Mix | None) -> list[str]:
        """Of a multi-create, for the first that does not fit. Gives notes."""
        scheduler, server, spec = self._scheduler, self._server, self._spec
        learnt = unknowns.LearntMix(scheduler, mix)
        if self._barred:
            spec.ignore_hosts = [
                scheduler.computes[u].host.name for u in self._barred
            ]
        notes = []
        if fellows := joining.fellows(self._operation):
            uuids = [*fellows, server.uuid]
            fit = conductor.place_all_that_fit(scheduler, spec, uuids)
            notes.append(
                f'The request was for {len(uuids)} servers, all or none, and '
                f'{fit} fit now. This is for server {fit % len(uuids) + 1}.'
            )
            if spec.instance_group:
                spec.instance_group = scheduler.spec_of(server).instance_group
        self._watch = watch = Watch(scheduler)
        # The scheduler changes its copy, which it would get over RPC.
        self._selected = scheduler.select(spec.obj_clone(), [server.uuid])
        watch.stop()
        self._lacks_mix = False
        if len(watch.weighed) > 1 and watch.heard.decisions:
            made = watch.heard.decisions[0]
            self._lacks_mix = learnt.could_change(made, spec, server.uuid)
            if note := learnt.note(made, self._lacks_mix):
                notes.append(note)
        return notes

    def explanation(
        self,
        wanted: Sequence[str],
        notes: Sequence[str],
        offered: tenant.Alternatives | None,
    ) -> result.Explanation:
        """With ``offered``, it has a paragraph for the tenant too."""
        scheduler, watch, names = self._scheduler, self._watch, self._names
        ranked = {}
        if self._selected:
            ranked = standings.ranked(scheduler.cloud, names, watch)
        removed = removals.Removals(
            scheduler, watch, self._server, self._spec, names, self._barred
        )
        misses = removed.misses(names.keys() - ranked.keys())
        rows = ranked | {
            uuid: removed.row(uuid, miss, not ranked or uuid in wanted)
            for uuid, miss in misses.items()
        }
        shown = dict.fromkeys([*list(ranked)[:1], *wanted]) if wanted else rows
        made = result.Explanation([rows[uuid] for uuid in shown])
        found = self._gaps + self._blind.of_queries(removed.queries)
        # Another flavor may need what the APIs do not show.
        cloud = scheduler.cloud
        is_partial = cloud.is_snapshot and not cloud.is_from_database
        is_sure = not (gaps.on_count(found) or is_partial)
        cause = None if ranked else tenant.cause(misses.values())
        if ranked:
            found = self._finish_choice(list(ranked.values()), found)
            shadows = map(decision_records.of_shadow, watch.heard.decisions)
            made.notes += map(
                decision_records.shadow_note, filter(None, shadows)
            )
        else:
            hiding = self._may_hide_hosts(found, misses)
            made.notes.append(self._verdict_on_refusal(hiding))
            is_in_doubt = bool(gaps.on_count(found))
            refusal.explain(made, removed, misses, self._blind, is_in_doubt)
            if not hiding and (never := self._why_never()):
                cause = tenant.NEVER
                made.notes.append(
                    f'No host could take it, even when empty: {never}.'
                )
            elif self._is_failed_boot:
                made.notes.append(
                    f'Moving other servers may make room: run "rp-weigher '
                    f'plan room-for --server {self._server.uuid}".'
                )
            # What could only remove hosts bears on the changes alone.
            found = hiding + gaps.on_fit(found) * bool(made.changes)
        if offered is not None:
            made.for_tenant = tenant.paragraph(
                self._operation, cause, self._server.zone, offered, is_sure
            )
        made.notes += [*notes, *gaps.notes(found)]
        made.notes += [_CUT_OFF] * watch.is_cut_off
        return made

    def _why_never(self) -> str | None:
        """It leaves the scheduler on the emptied cloud."""
        scheduler, server = self._scheduler, self._server
        # The devices that a move has claimed are in no pool and no server.
        if scheduler.cloud.migrations and self._spec.pci_requests.requests:
            return None
        hints = {
            key: values
            for key, values in (server.hints or {}).items()
            if key not in _OF_OTHER_SERVERS
        }
        alone = dataclasses.replace(server, group=None, hints=hints)
        scheduler.load(emptied.of(scheduler.cloud))
        try:
            prepared = PreparedRequest(
                scheduler, alone.flavor, self._blind, alone
            )
        except exceptions.Error:
            return None
        hosts = fleet.Fleet(scheduler)
        return why_no_host(hosts, Filtering(scheduler, hosts, prepared))

    def _finish_choice(
        self, rows: Sequence[result.HostRow], found: list[gaps.Gap]
    ) -> list[gaps.Gap]:
        """Returns those of the gaps that could change the choice."""
        first, lead = rows[0], math.inf
        if len(rows) > 1:
            lead = (first.weight or 0.0) - (rows[1].weight or 0.0)
        # If nothing asks for such hosts, they get a note but raise no doubt.
        unseen = [each for each in found if each.cause is gaps.SPECIAL_HOSTS]
        found = gaps.on_choice(found, lead)
        doubts = list(dict.fromkeys(gap.cause.text for gap in found))
        if self._lacks_mix and len(rows) > 1:
            doubts.append(
                'The mix that the scheduler has learned is not known'
            )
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
        return found + unseen if len(rows) > 1 else found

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


def _host_names(cloud: Cloud) -> dict[str, str]:
    return {
        host.uuid: convert_hosts.host_name(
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
    # The default zone needs no aggregate.
    zones = cloud.zones() | {CONF.default_availability_zone}
    if zone and zone not in zones:
        what = 'aggregate for the availability zone'
        raise exceptions.Error(exceptions.no_such(what, zone, zones))
