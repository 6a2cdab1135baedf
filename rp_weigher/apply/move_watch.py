"""Follows one move to its end.

The server's host, state and task decide. A record of a migration only adds
to that, since Nova may carry on an old record in place of the new one.
"""

from collections.abc import Callable, Sequence
import itertools

from rp_weigher.apply import timing
from rp_weigher.apply.nova_api import HOST
from rp_weigher.apply.nova_api import STATE
from rp_weigher.apply.nova_api import TASK
from rp_weigher.apply.outcomes import Outcome
from rp_weigher.apply.progress import Entry
from rp_weigher.apply.run import Run
from rp_weigher.apply.run import where_to_look
from rp_weigher.clients import service
from rp_weigher.clients.service import Json
from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import EVACUATE
from rp_weigher.planner.plan import LIVE

# Seconds for which a request to evacuate may still be waiting for a worker.
# Nova would take a second one too, and spawn the server on two hosts.
EVACUATION_SILENCE = 600
# Seconds before a confirmation, a stop or an abort is asked for again.
_REPEAT_AFTER = 10

_TYPES = {LIVE: 'live-migration', COLD: 'migration', EVACUATE: 'evacuation'}
_SUCCEEDED = 'completed', 'confirmed', 'done'
_ENDED = *_SUCCEEDED, 'error', 'failed', 'cancelled', 'reverted'
_ABORTABLE = 'queued', 'preparing', 'running'
_KNOWN_TO_NOVA = Outcome.ACCEPTED, Outcome.JOINED, Outcome.ABORTING


class MoveWatch:
    def __init__(self, run: Run, entry: Entry, is_new: bool) -> None:
        """``is_new`` unless an earlier run asked for it."""
        self._run, self._nova = run, run.nova
        self.entry, self._step, self._is_new = entry, entry.step, is_new
        self._deadline = timing.now() + run.timeout
        self._looked_at = 0.0
        self._idle_since: float | None = None
        self._last_request = 0.0
        # Whether Nova shows no sign of its request.
        self.is_silent = False

    @property
    def is_overdue(self) -> bool:
        """As of the last look, which has then had its chance to abort."""
        return self._looked_at > self._deadline

    def look(self) -> None:
        self._looked_at = timing.now()
        if self._is_plainly_moving():
            self._idle_since, self.is_silent = None, False
            return
        # In this order, the server is at least as new as its records.
        records = self._nova.migrations(self._step.uuid)
        server = self._nova.server(self._step.uuid)
        ours, self.is_silent = self._ours(records), False
        if not server:
            self._record(Outcome.DELETED)
        elif server[HOST] != self._step.source:
            self._look_at_target(server, ours, records)
        elif server[TASK]:
            self._go_on(ours)
        elif ours or self.entry.outcome in _KNOWN_TO_NOVA:
            self._look_at_source(server, ours, records)
        else:
            self._bear_silence()

    def _is_plainly_moving(self) -> bool:
        """Most looks end here, with one request."""
        if timing.now() - self.entry.began >= self._run.timeout:
            return False
        server = self._nova.server(self._step.uuid)
        return bool(
            server and server[TASK] and server[HOST] == self._step.source
        )

    def _ours(self, records: Sequence[Json]) -> Json:
        """The first of its type since the entry was written, or else empty."""
        newer = itertools.takewhile(
            lambda each: each['uuid'] != self.entry.since, records
        )
        kind = _TYPES[self._step.kind]
        return [{}, *(r for r in newer if r['migration_type'] == kind)][-1]

    def _go_on(self, ours: Json) -> None:
        self._idle_since, run = None, self._run
        if ours.get('status') not in _ABORTABLE or self._step.kind != LIVE:
            return
        if timing.now() - self.entry.began < run.timeout:
            return
        if self.entry.outcome is not Outcome.ABORTING:
            self._record(Outcome.ABORTING, run.timeout)
            self._deadline = timing.now() + max(run.timeout, timing.PATIENCE)
        self._ask(lambda uuid: self._nova.abort(uuid, ours['id']))

    def _look_at_target(
        self, server: Json, ours: Json, records: Sequence[Json]
    ) -> None:
        step, state = self._step, server[STATE]
        has_succeeded = ours.get('status') in _SUCCEEDED
        if finish := self._left_to_do(server):
            if not server[TASK]:
                self._ask(finish)
        elif server[TASK] and not has_succeeded:
            self._idle_since = None
        elif not self._is_settled(ours, records, step.kind == LIVE):
            return
        elif state == 'error':
            self._record(Outcome.IN_ERROR, where_to_look(step))
        elif (has_succeeded and ours['dest_compute'] == step.target) or (
            server[HOST] == step.target and state != 'resized'
        ):
            self._record(Outcome.DONE)
        else:
            self._record(Outcome.ELSEWHERE, server[HOST] or 'no host')

    def _left_to_do(self, server: Json) -> Callable[[str], None] | None:
        """The last action shows whether its owner has acted since."""
        step, nova = self._step, self._nova
        if (step.kind, step.target) == (COLD, server[HOST]) and (
            server[STATE] == 'resized'
            and nova.last_action(step.uuid, ('migrate', 'resize')) == 'migrate'
        ):
            return nova.confirm
        # A server that went through ERROR comes up running.
        if self.entry.ends_stopped and server[STATE] == 'active':
            among = 'evacuate', 'start', 'reboot'
            if nova.last_action(step.uuid, among) == 'evacuate':
                return nova.stop
        return None

    def _look_at_source(
        self, server: Json, ours: Json, records: Sequence[Json]
    ) -> None:
        step, status = self._step, ours.get('status')
        # An evacuated server has no task for a while before its host changes.
        if step.kind == EVACUATE and any(
            each['status'] == 'pre-migrating'
            and each['dest_compute'] in (step.target, ours.get('dest_compute'))
            for each in records
        ):
            self._idle_since = None
            return
        is_broken = server[STATE] == 'error' != step.state
        if not self._is_settled(ours, records, not is_broken):
            return
        if status in _SUCCEEDED:
            self._record(Outcome.ELSEWHERE, step.source)
        elif step.kind == EVACUATE and (
            status == 'error' or (is_broken and status != 'failed')
        ):
            self._record(Outcome.TARGET_REFUSED, where_to_look(step))
        elif is_broken:
            self._record(Outcome.IN_ERROR, where_to_look(step))
        elif self.entry.outcome is Outcome.ABORTING:
            self._record(Outcome.ABORTED)
        else:
            self._record(Outcome.FAILED, where_to_look(step))

    def _is_settled(
        self, ours: Json, records: Sequence[Json], needs_end: bool
    ) -> bool:
        """The next move may need the room that the migration still holds."""
        run, step = self._run, self._step
        self._idle_since = self._idle_since or timing.now()
        if timing.now() - self._idle_since > timing.PATIENCE:
            return True
        # This wait ends by itself, however short --timeout is.
        self._deadline = max(self._deadline, timing.now() + timing.PATIENCE)
        if needs_end and ours and ours['status'] not in _ENDED:
            return False
        holders = [r for r in records if r['source_compute'] == step.source]
        return not any(
            run.patiently(run.placement.holds_any, each['uuid'])
            for each in ([ours] if ours else holders)
        )

    def _bear_silence(self) -> None:
        """Nova shows nothing of a request that it may yet take."""
        self.is_silent, entry = True, self.entry
        waited = timing.now() - entry.began
        is_in_doubt = entry.outcome is not Outcome.TURNED_AWAY
        if self._step.kind == EVACUATE and is_in_doubt:
            if waited <= EVACUATION_SILENCE:
                return
            # Only the operator asks a second time, by running it again.
            if self._is_new:
                self._deadline = 0
                return
        elif waited <= timing.PATIENCE:
            self._deadline = max(
                self._deadline, timing.now() + timing.PATIENCE
            )
            return
        self._record(Outcome.NOT_BEGUN)

    def _ask(self, request: Callable[[str], None]) -> None:
        """For what Nova does only once. The next look shows the effect."""
        self._idle_since = None
        if timing.now() - self._last_request >= _REPEAT_AFTER:
            self._last_request = timing.now()
            try:
                request(self._step.uuid)
            except service.Refused:
                raise
            except service.RequestError:
                pass

    def _record(self, outcome: Outcome, *facts: object) -> None:
        self.entry = self._run.record(self.entry, outcome, *facts)
