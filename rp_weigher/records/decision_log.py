"""What the scheduler's log says about a request."""

from collections.abc import Callable
import functools
import time

from oslo_log import log as logging

from rp_weigher import exceptions
from rp_weigher.records import decision_records
from rp_weigher.records import mix_records
from rp_weigher.scoring.results import decision
from rp_weigher.scoring.results import listeners
from rp_weigher.scoring.results import refusal as refusals
from rp_weigher.scoring.results.refusal import Refusal

LOG = logging.getLogger(__name__)
# Operators send the records to a file of their own by this name.
RECORDS = logging.getLogger('rp_weigher.decisions')

FAILED = 'rp-weigher failed on this request'
MAX_CAUSES = 5
# An unknown key of a flavor is the same on each of its requests.
REPEAT_SECONDS = 3600
MAX_REMEMBERED = 1000


class Warned:
    """What one worker has lately warned of."""

    def __init__(self) -> None:
        self._until: dict[str, float] = {}

    def is_due(self, text: str) -> bool:
        now = time.monotonic()
        if now < self._until.get(text, now):
            return False
        if len(self._until) >= MAX_REMEMBERED:
            self._until.clear()
        self._until[text] = now + REPEAT_SECONDS
        return True


class DecisionLogger(listeners.Listener):
    """For one request."""

    def __init__(
        self,
        keeps_records: bool,
        warned: Warned | None = None,
        describe: Callable[[], decision_records.Record] = dict,
    ) -> None:
        """``describe`` gives the keys that all its records have."""
        self._describe = describe
        self._warned = warned or Warned()
        self._keeps_records = keeps_records
        self._faults: list[listeners.Fault] = []

    def hosts_wanted(self) -> int | None:
        if LOG.isEnabledFor(logging.DEBUG):
            return None
        return decision_records.MAX_HOSTS if self._keeps_records else 2

    def decided(self, made: decision.Decision) -> None:
        self._log_faults()
        if LOG.isEnabledFor(logging.INFO):
            _log_winner(made)
        if LOG.isEnabledFor(logging.DEBUG):
            _log_every_host(made)
        if self._keeps_records:
            if made.mix and (line := mix_records.line_if_due(made.mix)):
                RECORDS.info('%s', line)
            _record(decision_records.of_decision(made) | self._subject)

    def refused(self, refusal: Refusal) -> None:
        self._log_faults()
        _log_refusal(refusal)
        if self._keeps_records:
            for record in decision_records.of_refusal(refusal):
                _record(record | self._subject)

    def faulted(self, fault: listeners.Fault) -> None:
        # For later: oslo.log ends a warning with the exception in hand.
        self._faults.append(fault)

    def finished(self, effort: listeners.Effort) -> None:
        self._log_faults()

    @functools.cached_property
    def _subject(self) -> decision_records.Record:
        now = time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())
        return {'time': now, **self._describe()}

    def _log_faults(self) -> None:
        faults, self._faults = self._faults, []
        for request_id, where, what, error in faults:
            text = _plain(what)
            if where is listeners.Where.HARD_SPEC:
                LOG.error('Cannot enforce a hard rule of the flavor: %s', text)
            elif where is listeners.Where.PLUGIN:
                LOG.error(FAILED, exc_info=error)
            elif where is listeners.Where.RELEASE:
                LOG.error('Placement did not release the claims for %s', text)
            elif where is listeners.Where.CHANGED_NOVA:
                pass  # It was logged at start.
            elif where is not listeners.Where.UNKNOWN_KEY or (
                self._warned.is_due(text)
            ):
                LOG.warning('%s: skipping %s', request_id, text)


def _log_refusal(refusal: Refusal) -> None:
    facts = [refusals.summary(refusal.stages, MAX_CAUSES)]
    if refusal.hard_specs:
        # Placement may have enforced them, and does not say which one bit.
        facts.append(f'the hard rules are {refusal.hard_specs!r}')
    if servers := refusal.instances:
        facts.append(f'server {refusal.instance}')
    if len(servers) > 1:
        facts[-1] += f', number {refusal.placed + 1} of {len(servers)}'
    # Nova's own refusals are INFO.
    is_ours = refusal.removed or refusal.hard_specs
    LOG.log(
        logging.WARNING if is_ours else logging.INFO,
        '%s: no valid host; %s',
        refusal.request_id,
        _plain('; '.join(facts)),
    )


def _log_winner(made: decision.Decision) -> None:
    LOG.info(
        '%s: server %s goes to %s',
        made.request_id,
        made.instance,
        _plain(_contest(made)),
    )
    if shadow := decision_records.of_shadow(made):
        LOG.info(
            '%s: shadow mode: for server %s, %s',
            made.request_id,
            made.instance,
            _plain(decision_records.shadow_in_words(shadow)),
        )


def _contest(made: decision.Decision) -> str:
    runner_up = _with_weight(made.runner_up) if made.runner_up else 'none'
    reason = made.reason()
    return (
        f'{_with_weight(made.winner)}, runner-up {runner_up}, '
        f'decided by {made.decided_by()}{f" ({reason})" if reason else ""}'
    )


def _log_every_host(made: decision.Decision) -> None:
    rows = [
        f'{_with_weight(standing)}: '
        + ' '.join(f'{k}={v:.6g}' for k, v in standing.named_terms().items())
        for standing in made.standings
    ]
    rows += [f'{h}: removed: {why}' for h, why in made.removed.items()]
    table = '\n'.join(map(_plain, rows))
    LOG.debug('%s: all hosts:\n%s', made.request_id, table)


def _plain(text: str) -> str:
    """Names and hints can neither split a line nor pass for a record."""
    marker = decision_records.MARKER
    return exceptions.printable(text).replace(marker, f'{marker[:-1]}\\x20')


def _record(record: decision_records.Record) -> None:
    RECORDS.info('%s', decision_records.to_line(record))


def _with_weight(standing: decision.Standing) -> str:
    if standing.weight is None:
        return standing.host
    return f'{standing.host} ({standing.weight:.3f})'
