"""What the scheduler's log says about a request."""

import collections

from oslo_log import log as logging

from rp_weigher.records import decision_records
from rp_weigher.records import mix_records
from rp_weigher.scoring import decision
from rp_weigher.scoring import listeners

# Operators' logging settings know them by these names.
LOG = logging.getLogger('rp_weigher.nova_plugin.decision_log')
ERRORS = logging.getLogger('rp_weigher.nova_plugin.session')
RECORDS = logging.getLogger('rp_weigher.decisions')

MAX_CAUSES = 5


class Log(listeners.Listener):
    def __init__(self, keeps_records: bool) -> None:
        self._keeps_records = keeps_records

    def hosts_wanted(self) -> int | None:
        if LOG.isEnabledFor(logging.DEBUG):
            return None
        return decision_records.MAX_HOSTS if self._keeps_records else 2

    def decided(self, made: decision.Decision) -> None:
        if LOG.isEnabledFor(logging.INFO):
            _log_winner(made)
        if LOG.isEnabledFor(logging.DEBUG):
            _log_every_host(made)
        if self._keeps_records:
            if made.mix and (line := mix_records.line_if_due(made.mix)):
                RECORDS.info('%s', line)
            _record(decision_records.of_decision(made))

    def refused(self, refusal: listeners.Refusal) -> None:
        request_id, removed, hard_specs = refusal
        causes = collections.Counter(removed.values()).most_common(MAX_CAUSES)
        facts = [f'{n} host(s) removed: {cause}' for cause, n in causes]
        if hard_specs:
            # Placement may have enforced them, and does not say which one bit.
            facts.append(f'the hard rules are {hard_specs!r}')
        if facts:
            LOG.warning('%s: no valid host; %s', request_id, '; '.join(facts))
        if self._keeps_records:
            _record(decision_records.of_refusal(request_id, removed))

    def faulted(self, fault: listeners.Fault) -> None:
        request_id, where, what, error = fault
        if where is listeners.Where.HARD_SPEC:
            ERRORS.error('Cannot enforce a hard rule of the flavor: %s', what)
        elif where is listeners.Where.PLUGIN:
            ERRORS.error('rp-weigher failed on this request', exc_info=error)
        else:
            LOG.warning('%s: skipping %s', request_id, what)


def _log_winner(made: decision.Decision) -> None:
    reason = made.reason()
    LOG.info(
        '%s: server %s goes to %s, runner-up %s, decided by %s%s',
        made.request_id,
        made.instance,
        _with_weight(made.winner),
        _with_weight(made.runner_up) if made.runner_up else 'none',
        made.decided_by(),
        f' ({reason})' if reason else '',
    )


def _log_every_host(made: decision.Decision) -> None:
    rows = [
        f'{_with_weight(standing)}: '
        + ' '.join(f'{k}={v:.6g}' for k, v in standing.terms().items())
        for standing in made.standings
    ]
    rows += [f'{h}: removed: {why}' for h, why in made.removed.items()]
    LOG.debug('%s: all hosts:\n%s', made.request_id, '\n'.join(rows))


def _record(record: decision_records.Record) -> None:
    RECORDS.info('%s', decision_records.to_line(record))


def _with_weight(standing: decision.Standing) -> str:
    if standing.weight is None:
        return standing.host
    return f'{standing.host} ({standing.weight:.3f})'
