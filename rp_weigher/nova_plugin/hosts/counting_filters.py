"""How many more servers the filters that count them would let a host have."""

import bisect
from collections.abc import Iterable
import copy
from typing import Any

from nova.scheduler.filters import io_ops_filter
from nova.scheduler.filters import num_instances_filter

# Their aggregate variants are subclasses.
_COUNTING = io_ops_filter.IoOpsFilter, num_instances_filter.NumInstancesFilter


def most_servers(
    filters: Iterable[Any], spec: Any, state: Any, wanted: int
) -> int:
    """For a host that they have passed. Within a request, each is a build."""
    counting = [each for each in filters if isinstance(each, _COUNTING)]
    if not counting:
        return wanted
    trial = copy.copy(state)

    def is_refused(earlier: int) -> bool:
        trial.num_instances = state.num_instances + earlier
        trial.num_io_ops = state.num_io_ops + earlier
        return not all(each.host_passes(trial, spec) for each in counting)

    return bisect.bisect_left(range(wanted), True, 1, key=is_refused)
