"""Runs Nova's real scheduler once, on a private copy of the cloud."""

from collections.abc import Sequence
import dataclasses
from typing import Any

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud, uuid_for
from rp_weigher.conf import nova_conf
from rp_weigher.conf import options
from rp_weigher.explain import removals
from rp_weigher.explain import request
from rp_weigher.explain import result
from rp_weigher.nova_plugin import convert
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox import local_scheduler
from rp_weigher.sandbox import request_specs
from rp_weigher.sandbox import setup
from rp_weigher.sandbox.watch import Watch
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring.defragment import mix_learner

CONF = local_scheduler.CONF

_SERVER = uuid_for('the server to explain')
_NO_IMAGE = 'No image is given'
_NO_PROJECT = 'No --project-id is given'
_IMAGE_FILTERS = (
    'ImagePropertiesFilter',
    'AggregateImagePropertiesIsolation',
    'IsolatedHostsFilter',
)
_UNKNOWN_MIX = (
    'No API shows the mix that defragment has learned, so this is the choice '
    'of a scheduler that has just started. Give --mix and --records for that '
    'of a running one.'
)


def explain(
    cloud: Cloud,
    conf: nova_conf.NovaConf,
    server: request.Server,
    asked_about: Sequence[str] = (),
    mix: mixes.Mix | None = None,
) -> result.Explanation:
    """Lists every host, or else those asked about after the chosen one."""
    names = _host_names(cloud)
    wanted = [_find_host(cloud, names, name) for name in asked_about]
    if conf.has_plugin():
        conf.policy()
    homes = [_find_host(cloud, names, name) for name in server.member_hosts]
    cloud = _with_members(_knowing(cloud, server), homes)
    overrides, notes = setup.overrides(conf)
    with (
        conf.scheduling_file() as path,
        setup.nova_errors(),
        setup.complaints() as complaints,
        local_scheduler.LocalScheduler(cloud, overrides, [path]) as scheduler,
    ):
        notes += setup.remove_chance()
        spec = _spec(scheduler, server)
        blind = blind_spots.BlindSpots(scheduler)
        rules = blind.fit(spec)
        _leave_out_what_is_not_given(blind, server, cloud)
        watch = Watch(scheduler)
        if weigher := scheduler.weigher:
            weigher.rules = dict(rules)
            if mix:
                weigher.learner = mix_learner.Learner(mix)
        scheduler.select(spec, [_SERVER])
        if not mix and any(made.mix for made in watch.heard.decisions):
            notes.append(_UNKNOWN_MIX)
        ranked = _ranked(cloud, names, watch)
        removed = removals.Removals(scheduler, watch, spec, names)
        rows = ranked | removed.rows(names.keys() - ranked.keys())
        for uuid in wanted:
            removed.look_closer(uuid, rows[uuid])
        if watch.is_cut_off:
            notes.append(
                'Placement found more than [scheduler] max_placement_results '
                'candidates; the real one may cut off other hosts.'
            )
    if not ranked:
        notes.insert(0, 'No valid host.')
    shown = dict.fromkeys([*list(ranked)[:1], *wanted]) if wanted else rows
    return result.Explanation(
        [rows[uuid] for uuid in shown], notes + complaints + blind.notes()
    )


def _leave_out_what_is_not_given(
    blind: blind_spots.BlindSpots, server: request.Server, cloud: Cloud
) -> None:
    key = options.PREFIX + options.PREFERRED_PROJECTS
    is_any_host_kept = any(key in each.metadata for each in cloud.aggregates)
    blind.leave_out(_NO_IMAGE, _IMAGE_FILTERS)
    prefilters = {'query_placement_for_image_type_support': _NO_IMAGE}
    if not server.project_id:
        if is_any_host_kept:
            blind.note(_NO_PROJECT, 'which hosts are kept for its project')
        blind.leave_out(_NO_PROJECT, ['AggregateMultiTenancyIsolation'])
        prefilters['limit_tenants_to_placement_aggregate'] = _NO_PROJECT
    for option, cause in prefilters.items():
        if CONF.scheduler[option]:
            CONF.set_override(option, False, 'scheduler')
            blind.note(cause, f'[scheduler] {option}')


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


def _knowing(cloud: Cloud, server: request.Server) -> Cloud:
    """The copy's Placement learns custom names from the cloud's flavors."""
    specs = dict(server.flavor.extra_specs)
    for group in server.device_groups:
        specs |= {f'resources:{name}': '' for name in group.resources}
        specs |= {f'trait:{t}': '' for t in group.required | group.forbidden}
    flavor = dataclasses.replace(server.flavor, extra_specs=specs)
    return dataclasses.replace(cloud, flavors={flavor.name: flavor})


def _member(number: int) -> str:
    return uuid_for(f'member {number} of the group')


def _with_members(cloud: Cloud, homes: Sequence[str]) -> Cloud:
    """Each takes the place of a server that the host has, if it has one."""
    hosts = []
    for host in cloud.hosts:
        own = [_member(n) for n, home in enumerate(homes) if home == host.uuid]
        instances = own + host.instances[len(own) :]
        hosts.append(dataclasses.replace(host, instances=instances))
    return dataclasses.replace(cloud, hosts=hosts)


def _spec(
    scheduler: local_scheduler.LocalScheduler, server: request.Server
) -> Any:
    zone = server.availability_zone
    zones = {
        aggregate.metadata.get('availability_zone', '')
        for aggregate in scheduler.cloud.aggregates
    }
    # The default zone needs no aggregate.
    zones.add(CONF.default_availability_zone)
    if zone and zone not in zones:
        raise exceptions.Error(
            exceptions.no_such(
                'aggregate for the availability zone', zone, zones - {''}
            )
        )
    members = [*map(_member, range(len(server.member_hosts))), _SERVER]
    policy = server.group_policy
    return scheduler.spec(
        server.flavor,
        groups=[
            request_specs.device_group(
                number,
                model.Group(
                    '',
                    group.resources,
                    frozenset(group.required),
                    frozenset(group.forbidden),
                ),
            )
            for number, group in enumerate(server.device_groups)
        ],
        availability_zone=zone,
        project_id=server.project_id or 'project',
        is_bfv=server.boots_from_volume,
        scheduler_hints=request_specs.hints(server.hints),
        instance_group=policy and scheduler.server_group(policy, members),
    )


def _ranked(
    cloud: Cloud, names: dict[str, str], watch: Watch
) -> dict[str, result.Row]:
    if watch.cannot_enforce:
        return {}
    scores = {
        standing.score.candidate.host.uuid: standing.score
        for made in watch.heard.decisions
        for standing in made.standings
    }
    rows = {}
    for weighed in watch.weighed:
        uuid, candidates = weighed.obj.uuid, weighed.obj.allocation_candidates
        if not candidates or names[uuid] in watch.removed:
            continue
        score = scores.get(uuid)
        reasons = score.reasons() if score else {}
        rows[uuid] = result.Row(
            names[uuid],
            weighed.weight if len(watch.weighed) > 1 else None,
            (score.by_rule() if score else {}) | watch.terms[uuid],
            {name: text for name, text in reasons.items() if text},
            dict(
                sorted(
                    (cloud.providers[provider].name, claim['resources'])
                    for provider, claim in candidates[0]['allocations'].items()
                    if provider != uuid
                )
            ),
        )
    result.rank(list(rows.values()))
    return rows
