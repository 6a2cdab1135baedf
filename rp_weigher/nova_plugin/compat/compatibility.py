"""Finds where the installed Nova differs from those that we know."""

import functools
import inspect
from typing import Any

from nova.scheduler import manager
from oslo_log import log as logging

from rp_weigher.nova_plugin.compat import fingerprints
from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.compat import prediction_check

LOG = logging.getLogger(__name__)

# Our loop does the work of the first two, and part of the third's.
BYPASSED = ('_schedule', '_get_sorted_hosts', '_get_alternate_hosts')


def loop_problem(manager_class: type[Any] | None = None) -> str | None:
    """None if we know this SchedulerManager's loop, and so may replace it."""
    found = []
    for name in BYPASSED:
        owner = manager_class or manager.SchedulerManager
        method = internals.unwrapped(inspect.getattr_static(owner, name, None))
        if change := fingerprints.difference(
            f'SchedulerManager.{name}', method
        ):
            found.append(change)
    if not found:
        return None
    return (
        f"rp-weigher does not know this Nova's scheduling loop: "
        f"{'; '.join(found)}. So Nova's own loop runs, with the weigher "
        f'alone. Traits, pressure and capacity still count, and a hard rule '
        f'is enforced or the boot is refused. Wide requests are as slow as on '
        f'stock Nova, and packing loses more claims in a burst. Upgrade '
        f'rp-weigher, or undo the change'
    )


def prediction_problem() -> str | None:
    """None if this Nova fits a few guests to a few hosts as we predict."""
    try:
        found = list(prediction_check.differences())
    except Exception as error:
        found = [f'the trial failed with {error!r}']
    if not found:
        return None
    more = f', and {len(found) - 1} more cases differ' if found[1:] else ''
    return (
        f'This Nova does not place guests as rp-weigher predicts: '
        f"{found[0]}{more}. The locality rule and rules on the guest's node "
        f'may then misjudge a host. Upgrade rp-weigher'
    )


def log_problems() -> None:
    """At the scheduler's start."""
    check_loop(manager.SchedulerManager)
    _check_prediction()


def check_loop(manager_class: type[Any]) -> str | None:
    """Also for each request, since another plugin may patch Nova after us."""
    if problem := loop_problem(manager_class):
        _log_once(problem)
    return problem


@functools.cache
def _check_prediction() -> None:
    if problem := prediction_problem():
        LOG.warning('%s.', problem)


@functools.cache
def _log_once(problem: str) -> None:
    LOG.error('%s.', problem)
