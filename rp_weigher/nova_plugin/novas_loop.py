"""Finds out whether someone has changed the code that our loop stands for."""

import functools
import inspect
from typing import Any

from oslo_log import log as logging

from rp_weigher.nova_plugin import fingerprints
from rp_weigher.nova_plugin import internals

LOG = logging.getLogger(__name__)

# Our loop does the work of the first two, and part of the third's.
METHODS = ('_schedule', '_get_sorted_hosts', '_get_alternate_hosts')

CONSEQUENCE = (
    "Nova's own loop runs, with rp-weigher as a weigher alone. Traits, "
    'pressure and capacity still count, and a hard rule is enforced or the '
    'boot is refused. Wide requests are as slow as on stock Nova, and packing '
    'is less safe in a burst'
)


def differences(manager_class: type[Any]) -> tuple[str, ...]:
    """Empty if it is a SchedulerManager whose loop we know."""
    found = (
        fingerprints.difference(
            f'SchedulerManager.{name}',
            internals.unwrapped(
                inspect.getattr_static(manager_class, name, None)
            ),
        )
        for name in METHODS
    )
    return tuple(filter(None, found))


def check(manager_class: type[Any]) -> tuple[str, ...]:
    """The differences. The first time that it finds them, it logs an error."""
    if found := differences(manager_class):
        _log_once(found)
    return found


@functools.cache
def _log_once(found: tuple[str, ...]) -> None:
    LOG.error(
        "rp-weigher does not know this Nova's scheduling loop: %s. %s. "
        'Upgrade rp-weigher, or undo the change.',
        '; '.join(found),
        CONSEQUENCE,
    )
