"""The scheduling loop's steps, done with Nova's own helpers.

Where this does what Nova's ``_schedule`` does itself, it logs the same lines.
"""

from collections.abc import Iterator, Sequence
import functools
import operator
import random
from typing import Any

from nova import exception as nova_exception
import nova.conf
from nova.scheduler import manager
from nova.scheduler import utils

from rp_weigher import exceptions
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.hosts import funnel
from rp_weigher.nova_plugin.hosts import host_cache
from rp_weigher.nova_plugin.hosts import weight_cache
from rp_weigher.nova_plugin.hosts.candidate_source import Answer
from rp_weigher.nova_plugin.request.attempt import Attempt
from rp_weigher.nova_plugin.request.attempt import LoadedHosts
from rp_weigher.nova_plugin.request.session import Session
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.cycle import loop
from rp_weigher.scoring.cycle import order
from rp_weigher.scoring.cycle import overtaking
from rp_weigher.scoring.cycle.backend import Backend
from rp_weigher.scoring.cycle.backend import Retry
from rp_weigher.scoring.cycle.scheduling_cycle import SchedulingCycle
from rp_weigher.scoring.domains.members import Location
from rp_weigher.scoring.results.refusal import Cause

# Nova draws from the module's own generator too, so one seed settles both.
CHANCE: random.Random = random  # type: ignore[assignment]
_WEIGHT = operator.attrgetter('weight')


class NovaBackend(Backend[list[Any]]):
    """Its hosts are HostStates."""

    attempt: Attempt

    def __init__(
        self, session: Session, spec: Any, answer: Answer, version: str | None
    ) -> None:
        """``version`` is the microversion of Placement's answer."""
        self.spec = spec
        self.answer = answer
        # Nova's reason for the refusal, once an attempt has failed.
        self._reason = ''
        # By server, in this attempt.
        self.claimed: list[loop.Choice] = []
        # Placement's last answer lacks these, and it was not cut off.
        self.full: set[str] = set()
        # For the server being placed: the hosts that it may use, best first.
        self.ranked: list[Any] = []
        self._session = session
        self._manager, self._uuids = session.scheduler, session.uuids
        self._elevated = session.context.elevated()
        self._version = version
        self._unchanged_spec = spec
        # Closed to this server by a domain rule, but wanted for a later one.
        self._held_back: list[Any] = []
        self._retry = Retry()
        self._loaded = LoadedHosts()
        # Those that were ranked for the first server.
        self._choices: list[Any] = []
        # How many more claims this server may give up for others' builds.
        self._may_give_way = 0
        self._gave_way = self._is_last_chance = self._has_crowded = False
        self._restarts_left = overtaking.MAX_RESTARTS

    @property
    def _may_retry(self) -> bool:
        """After an attempt that has claimed."""
        has_group = self._session.group_check is not None
        return len(self._uuids) > 1 or has_group or self._has_crowded

    def schedule(self, wants_alternates: bool) -> list[list[Any]]:
        """As ``_schedule``: a list of Selections for each server."""
        alternates = nova.conf.CONF.scheduler.max_attempts - 1
        self._is_last_chance = not (wants_alternates and alternates)
        options = loop.Options(
            self._session.servers,
            alternates if wants_alternates else 0,
            convert.scatter(),
            CHANCE,
            self._is_last_chance,
        )
        chosen = loop.schedule(self, options)
        if not chosen:
            raise nova_exception.NoValidHost(reason=self._reason)
        return [self.selections(choices) for choices in chosen]

    def start(self, retry: Retry | None) -> SchedulingCycle:
        self._retry = retry or Retry()
        source = self._session.source
        if retry and source.was_cut:
            self.answer = source.ask_beyond_limit()
        elif self._has_crowded and not self._retry.as_stock:
            self.answer = source.ask_afresh() or self.answer
        self._restarts_left -= self._has_crowded
        self._has_crowded = False
        if self._retry.as_stock:
            self._loaded.reload_once()
        self.ranked, self._held_back = [], []
        self.attempt = self._session.start_attempt(
            self.spec, self.answer, retry
        )
        if self._session.may_remember:
            verdicts = self._session.caches.verdicts
            request = self.attempt.cycle.request
            self.attempt.watcher.cache = weight_cache.WeightCache(
                functools.partial(verdicts.filter_all, request),
                len(self._uuids),
            )
        return self.attempt.cycle

    def hosts(self, index: int) -> list[Any]:
        if index:
            states = [*self.ranked, *self._held_back]
            return list(filter(self.attempt.readmit, states))
        self._session.watcher.stopwatch.begin('load')
        load = self._manager._get_all_host_states
        return self._loaded.admitted(
            self.attempt, functools.partial(load, self._elevated, self.spec)
        )

    def filter(self, hosts: list[Any], index: int) -> list[Any]:
        # Nova's notifications and log lines name the server by this.
        self.spec.instance_uuid = self._uuids[index]
        self.spec.obj_reset_changes(['instance_uuid'])
        self.attempt.watcher.funnel.server = index
        # Given no host, Nova would log that its first filter left none.
        if not hosts:
            return []
        host_manager = self._session.host_manager
        passed = host_manager.get_filtered_hosts(hosts, self.spec, index)
        return list(passed or ())

    def weigh(self, hosts: list[Any]) -> order.Ranked:
        manager.LOG.debug('Filtered %(hosts)s', {'hosts': hosts})
        self.ranked, self._held_back = [], []
        if not hosts:
            return []
        host_manager = self._session.host_manager
        weighed = list(host_manager.get_weighed_hosts(hosts, self.spec))
        manager.LOG.debug('Weighed %(hosts)s', {'hosts': weighed})
        weighed = order.as_nova(weighed, convert.scatter(), CHANCE, _WEIGHT)
        # Nova calls no weigher for a lone host; its devices still matter.
        if len(hosts) == 1:
            self.attempt.rank(hosts)
        if not self.attempt.as_stock:
            weighed.sort(key=_WEIGHT, reverse=True)
            weighed = [w for w in weighed if w.obj.allocation_candidates]
        self._note_ranking(weighed)
        self._may_give_way = overtaking.MAX_TIMES * (len(self.ranked) > 1)
        if not self.claimed:
            self._choices = self.ranked
        self._session.watcher.stopwatch.begin('claim')
        return [(host.obj.uuid, host.weight) for host in weighed]

    def candidates(self, host: str) -> list[AllocationRequest]:
        state = self.attempt.states[host]
        held: list[AllocationRequest] = state.allocation_candidates
        return held

    def refresh(self) -> None:
        if any(state.allocation_candidates for state in self.ranked):
            self.reload()
            self.drop_taken_candidates()

    def reload(self) -> None:
        """Asks Placement again, for its newer summaries."""
        _, summaries, is_whole = self._session.source.ask_again()
        self.attempt.cycle.reload(summaries)
        # Every host has had its turn, so the next claim that works is kept.
        self._may_give_way = 0
        hosts = {state.uuid for state in self.ranked}
        self.full = hosts - summaries.keys() if is_whole else set()

    def drop_taken_candidates(self) -> None:
        fits = self.attempt.cycle.ledger.fits
        for state in self.ranked:
            held = state.allocation_candidates
            held[:] = () if state.uuid in self.full else filter(fits, held[:])

    def claim(self, index: int, host: str) -> bool:
        state, instance = self.attempt.states[host], self._uuids[index]
        self._gave_way = False
        if not state.allocation_candidates:
            manager.LOG.debug(
                'The nova scheduler removed every allocation candidate'
                'for host %s so this host was skipped.',
                state,
            )
            return False
        candidate = state.allocation_candidates[0]
        if not (self._retry.is_rehearsal or self._hold(instance, state)):
            return False
        # Placing a server changes the spec, and a retry needs it as it came.
        if self._may_retry and not self.claimed:
            self._unchanged_spec = self.spec.obj_clone()
        self.claimed.append(loop.Choice(host, candidate))
        if cache := self.attempt.watcher.cache:
            cache.forget(state)
        if self._may_retry:
            self._loaded.save(state)
        self.attempt.note_claim(state, instance, self.ranked)
        for group in self.spec.requested_resources:
            group.provider_uuids = candidate['mappings'][group.requester_id]
        host_cache.note_change(state)
        self._manager._consume_selected_host(
            state, self.spec, instance_uuid=instance
        )
        return True

    def gave_way(self) -> bool:
        return self._gave_way

    def crowded_a_host(self) -> bool:
        return self._has_crowded

    def confirm(self) -> bool:
        if self._has_crowded:
            return False
        group_check, states = self._session.group_check, self.attempt.states
        return not group_check or group_check.may_keep(
            [self._location(states[each.host]) for each in self.claimed],
            list(map(self._location, self._choices)),
            {each.host for each in self.claimed},
        )

    def release(self) -> bool:
        if self.ranked and len(self.claimed) < len(self._uuids):
            manager.LOG.debug('Unable to successfully claim against any host.')
        states = [self.attempt.states[each.host] for each in self.claimed]
        self.claimed = []
        held = () if self._retry.is_rehearsal else self._uuids[: len(states)]
        if held:
            manager.LOG.debug('Cleaning up allocations for %s', held)
        is_released = self._session.release(held)
        # The request has fitted, so it must not end as a refusal.
        if self._has_crowded and not is_released:
            raise exceptions.Error('a claim could not be released')
        try:
            # It must find too few, to give its reason.
            self._manager._ensure_sufficient_hosts(
                self._session.context,
                states[: len(self._uuids) - 1],
                len(self._uuids),
            )
        except nova_exception.NoValidHost as error:
            self._reason = error.kwargs['reason']
        if states:
            self.attempt.forget_servers()
            self.spec = self._unchanged_spec
        self._loaded.restore()
        return is_released

    def lost_a_race(self) -> bool:
        group_check, source = self._session.group_check, self._session.source
        filters = self._session.host_manager.enabled_filters
        blocks = functools.partial(self.attempt.may_block, filters, self.spec)
        if not (group_check and group_check.is_worth_retrying(blocks)):
            return False
        # Placement's answer may have counted claims that have been released.
        if not group_check.has_given_way and (fresh := source.ask_afresh()):
            self.answer = fresh
        return True

    def reopen(self) -> list[Any] | None:
        """If the group's host refuses them all, each needs alternates."""
        group_check, attempt = self._session.group_check, self.attempt
        if len(self._uuids) > 1 or not (
            group_check and group_check.follows_claims
        ):
            return None
        self.spec.instance_group.hosts = []
        return [
            s for host, s in attempt.states.items() if attempt.offered[host]
        ]

    def offered(self) -> Iterator[str]:
        filters = self._session.host_manager.enabled_filters
        return self.attempt.open_hosts(filters)

    def was_partial(self) -> bool:
        return self._session.source.was_cut

    def cell(self, host: str) -> str | None:
        cell: str | None = self.attempt.states[host].cell_uuid
        return cell

    def selections(self, choices: Sequence[loop.Choice]) -> list[Any]:
        """Nova's Selections for one server: its host, then its alternates."""
        (winner, claimed), *alternates = choices
        states = self.attempt.states
        for host, candidate in alternates:
            # Nova takes the first, and a later server may have reordered them.
            states[host].allocation_candidates.insert(0, candidate)
        [selections] = self._manager._get_alternate_hosts(
            [states[winner]],
            self.spec,
            [states[host] for host, _ in alternates],
            0,
            len(alternates),
            self.attempt.offered,
            self._version,
            [claimed],
        )
        return list(selections)

    def _hold(self, instance: str, state: Any) -> bool:
        """Claims in Placement, and gives way to builds that got in first."""
        session, candidate = self._session, state.allocation_candidates[0]
        if not utils.claim_resources(
            self._elevated,
            self._manager.placement_client,
            self.spec,
            instance,
            candidate,
            allocation_request_version=self._version,
        ):
            return False
        cycle, host = self.attempt.cycle, state.uuid
        if not self._may_give_way or not overtaking.has_grown(
            cycle, host, candidate, session.source.usages
        ):
            return True
        if not cycle.is_spoken_for(host, self._is_last_chance):
            if self._restarts_left and not self._has_crowded:
                self._has_crowded = overtaking.is_crowded(cycle, host)
            return True
        if not session.release([instance]):
            raise exceptions.Error('a claim could not be released')
        self._may_give_way -= 1
        self._gave_way = True
        return False

    def _location(self, state: Any) -> Location:
        return Location(state.host, self.attempt.cycle.path(state.uuid))

    def _note_ranking(self, weighed: Sequence[Any]) -> None:
        attempt, cycle = self.attempt, self.attempt.cycle
        ranked = []
        for host in weighed:
            state = host.obj
            if attempt.as_stock or state.uuid not in cycle.closed:
                self.ranked.append(state)
                ranked.append((state.uuid, host.weight))
                continue
            attempt.drop(state, funnel.DOMAINS, Cause.HARD_RULE)
            if cycle.domains.may_serve_later(cycle.path(state.uuid)):
                self._held_back.append(state)
        if not attempt.as_stock and len(self.claimed) < len(self._uuids):
            attempt.compare_with_nova(ranked)
