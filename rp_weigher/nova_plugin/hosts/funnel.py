"""Notes how far each host gets, so that a refusal can say where all went."""

import collections
from collections.abc import Iterable
from typing import Any, NamedTuple

import os_traits

from rp_weigher.nova_plugin.compat import convert_hosts
from rp_weigher.scoring.candidates.ledger import Summaries
from rp_weigher.scoring.results.refusal import Cause
from rp_weigher.scoring.results.refusal import Stage

# The steps of one server, in their order. The filters' lie after ENTERED.
ADMITTING, ENTERED, DOMAINS, CLAIMING = 0, 1, 10_000, 10_001


class _Step(NamedTuple):
    server: int
    order: int
    stage: Stage


class Funnel:
    """For one call of ``_schedule``.

    If that finds no host, the last step that a host reached removed it.
    """

    def __init__(self, summaries: Summaries | None = None) -> None:
        # The index of the server that is being placed.
        self.server = 0
        self._summaries = summaries or {}
        # By HostState.
        self._reached: dict[Any, _Step] = {}

    def reach(
        self, states: Iterable[Any], order: int, cause: Cause, name: str = ''
    ) -> None:
        step = _Step(self.server, order, Stage(cause, name, 1))
        self._reached.update(dict.fromkeys(states, step))

    def removed_by_filters(self) -> dict[str, str]:
        """The filter's name, by the UUID of the host that it removed."""
        last = {
            state.uuid: step.stage for state, step in self._reached.items()
        }
        return {u: s.name for u, s in last.items() if s.cause is Cause.FILTER}

    def fates(self) -> dict[str, Stage]:
        """By host's name, or its UUID if it is not loaded; earliest first."""
        loaded = {state.uuid for state in self._reached}
        fates = {
            uuid: Stage(Cause.LOADING, '', 1)
            for uuid, summary in self._summaries.items()
            if uuid == summary['root_provider_uuid']
            and uuid not in loaded
            and os_traits.MISC_SHARES_VIA_AGGREGATE not in summary['traits']
        }
        steps = sorted(self._reached.items(), key=lambda item: item[1][:2])
        for state, step in steps:
            fates[convert_hosts.host_name(state.host, state.nodename)] = (
                step.stage
            )
        return fates


def stages(fates: Iterable[Stage]) -> list[Stage]:
    """With their counts, each where it removed its last host."""
    counts = collections.Counter(reversed(list(fates)))
    return [stage._replace(hosts=n) for stage, n in reversed(counts.items())]
