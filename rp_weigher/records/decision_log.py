"""What the scheduler's log says about a request."""

import collections
from collections.abc import Mapping

from oslo_log import log as logging

from rp_weigher.records import decision_records
from rp_weigher.records import mix_records
from rp_weigher.scoring import decision

# Operators' logging settings know it by this name.
LOG = logging.getLogger('rp_weigher.nova_plugin.decision_log')
# Its own name lets an operator send the records to a file of their own.
RECORDS = logging.getLogger('rp_weigher.decisions')


class Warnings:
    """Says each thing once a request, however many hosts it concerns."""

    def __init__(self, request_id: str | None) -> None:
        self._request_id = request_id
        self._said: set[str] = set()

    def __call__(self, skipped: str) -> None:
        if skipped not in self._said:
            self._said.add(skipped)
            LOG.warning('%s: skipping %s', self._request_id, skipped)


def wants_every_host() -> bool:
    return LOG.isEnabledFor(logging.DEBUG)


def decided(made: decision.Decision) -> None:
    if LOG.isEnabledFor(logging.INFO):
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
    if LOG.isEnabledFor(logging.DEBUG):
        rows = [
            f'{_with_weight(standing)}: '
            + ' '.join(f'{k}={v:.6g}' for k, v in standing.terms().items())
            for standing in made.standings
        ]
        rows += [f'{h}: removed: {why}' for h, why in made.removed.items()]
        LOG.debug('%s: all hosts:\n%s', made.request_id, '\n'.join(rows))


def record(made: decision_records.Record) -> None:
    RECORDS.info('%s', decision_records.to_line(made))


def record_mix(made: decision.Decision) -> None:
    mix = mix_records.behind(made)
    if mix and (line := mix_records.line_if_due(mix)):
        RECORDS.info('%s', line)


def no_valid_host(
    request_id: str | None,
    hard_specs: Mapping[str, str],
    removed: Mapping[str, str],
) -> None:
    facts = [
        f'{count} host(s) removed: {cause}'
        for cause, count in collections.Counter(removed.values()).most_common(
            5
        )
    ]
    if hard_specs:
        # Placement may have enforced them, and does not say which one bit.
        facts.append(f'the hard rules are {dict(hard_specs)!r}')
    if facts:
        LOG.warning('%s: no valid host; %s', request_id, '; '.join(facts))


def _with_weight(standing: decision.Standing) -> str:
    if standing.weight is None:
        return standing.host
    return f'{standing.host} ({standing.weight:.3f})'
