"""Writes the agent's traits to Placement."""

from collections.abc import Iterator, Sequence
import contextlib
import dataclasses
import itertools
import signal

from oslo_log import log as logging

from rp_weigher.clients import placement
from rp_weigher.clients import service
from rp_weigher.pressure import scopes

LOG = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# After this many failures in a row it is Placement, not the providers.
_MAX_FAILURES = 10
# Each failure takes seconds, so providers that failed before get fewer.
_MAX_REPEATED_FAILURES = 3


@dataclasses.dataclass(frozen=True)
class TraitChange:
    provider: placement.ProviderRecord
    add: frozenset[str]
    remove: frozenset[str]
    reason: str = dataclasses.field(compare=False)

    def __str__(self) -> str:
        actions = ' and '.join(
            f'{verb} {", ".join(sorted(traits))}'
            for verb, traits in (('set', self.add), ('clear', self.remove))
            if traits
        )
        return f'{actions} on {self.provider.name!r} ({self.reason})'


@dataclasses.dataclass
class WriteOutcome:
    done: set[placement.ProviderRecord] = dataclasses.field(
        default_factory=set
    )
    errors: list[str] = dataclasses.field(default_factory=list)
    provider_vanished: bool = False


class Writer:
    def __init__(
        self, client: placement.Client, dry_run: bool, traits: frozenset[str]
    ) -> None:
        """``traits`` are those that it may have to set."""
        self._traits = traits
        self._client = client
        self._dry_run = dry_run
        self._traits_created = False
        self._announced: set[TraitChange] = set()
        # The providers that could not be written, each with its turn to be
        # tried again.
        self._failed: dict[placement.ProviderRecord, int] = {}
        self._turns = itertools.count(1)

    def create_traits(self) -> None:
        """Let flavors forbid the traits before any host has one."""
        if not self._dry_run and not self._traits_created:
            self._client.ensure_traits(self._traits)
            self._traits_created = True

    def clear(self, holders: scopes.Holders, reason: str) -> WriteOutcome:
        return self.apply(
            [
                TraitChange(provider, frozenset(), traits, reason)
                for provider, traits in holders.items()
                if traits
            ]
        )

    def apply(self, changes: Sequence[TraitChange]) -> WriteOutcome:
        """Providers that cannot be written go last, and take turns."""
        outcome = WriteOutcome()
        if self._dry_run:
            for change in changes:
                if change not in self._announced:
                    LOG.info('Dry run: would %s', change)
            self._announced = set(changes)
            return outcome

        if any(change.add for change in changes):
            # A trait that no provider has can be deleted at any time.
            self._client.ensure_traits(self._traits)
        failed = self._failed = {
            each.provider: self._failed[each.provider]
            for each in changes
            if each.provider in self._failed
        }
        failures = 0
        queue = sorted(changes, key=lambda each: failed.get(each.provider, 0))
        for tried, change in enumerate(queue, 1):
            limit = _MAX_FAILURES
            if failed.pop(change.provider, None):
                limit = _MAX_REPEATED_FAILURES
            try:
                self._write(change)
            except service.NotFound:
                outcome.provider_vanished = True
            except service.RequestError as error:
                failed[change.provider] = next(self._turns)
                if not _concerns_one_provider(error):
                    raise
                failures += 1
                outcome.errors.append(
                    f'cannot update {change.provider.name!r}: {error}'
                )
                if failures >= limit and tried < len(queue):
                    outcome.errors.append(
                        f'{len(queue) - tried} more provider(s) were not '
                        f'tried, after so many failures in a row'
                    )
                    break
            else:
                failures = 0
                outcome.done.add(change.provider)
        return outcome

    def _write(self, change: TraitChange) -> None:
        with _stop_deferred():
            self._client.change_traits(
                change.provider.uuid, change.add, change.remove
            )
            LOG.info('Done: %s', change)


def _concerns_one_provider(error: service.RequestError) -> bool:
    """A write can hang on one provider's row, while others go through."""
    if isinstance(error, service.TimedOut):
        return True
    return error.status is not None and not isinstance(error, service.Refused)


@contextlib.contextmanager
def _stop_deferred() -> Iterator[None]:
    """Keep an abandoned write from landing after the clearing at shutdown."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
