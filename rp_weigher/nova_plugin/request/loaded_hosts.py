"""A request's HostStates: loaded once, and put back after an attempt."""

from collections.abc import Callable, Iterable
import copy
from typing import Any

from rp_weigher.nova_plugin.request.attempt import Attempt
from rp_weigher.scoring.candidates.ledger import Summaries


class LoadedHosts:
    def __init__(self) -> None:
        # By provider: its HostState, or None if it has none.
        self._loaded: dict[str, Any] = {}
        self._has_reloaded = False
        # Each claimed HostState with its attributes as they were before.
        self._unclaimed: list[tuple[Any, dict[str, Any]]] = []

    def reload_once(self) -> None:
        """Stock Nova settles ties by the order in which it loads the hosts."""
        if not self._has_reloaded:
            self._loaded, self._has_reloaded = {}, True

    def admitted(
        self, attempt: Attempt, load: Callable[[Summaries], Iterable[Any]]
    ) -> list[Any]:
        """Each with its candidates. A retry loads only those that are new.

        ``load`` must pass them through ``attempt.admitted``.
        """
        summaries = attempt.answer.summaries
        known = [s for u, s in self._loaded.items() if s and u in summaries]
        states = list(attempt.admitted(known))
        new = {u: s for u, s in summaries.items() if u not in self._loaded}
        if new or not summaries:
            states += load(new)
            self._loaded |= attempt.states
            self._loaded |= dict.fromkeys(new.keys() - self._loaded.keys())
        for state in states:
            state.allocation_candidates = list(attempt.offered[state.uuid])
        return states

    def save(self, state: Any) -> None:
        """Before a claim. Nova replaces each other attribute that changes."""
        pci_stats = copy.deepcopy(state.pci_stats)
        self._unclaimed.append((state, vars(state) | {'pci_stats': pci_stats}))

    def restore(self) -> None:
        while self._unclaimed:
            state, attributes = self._unclaimed.pop()
            vars(state).update(attributes)
