"""Notes what each of Nova's weighers adds to a host's weight."""

from collections.abc import Sequence
from typing import Any

from rp_weigher.nova_plugin.savings.overlay import StandIn


class WeigherTerms:
    """For one weighing. A term is how far Nova's running total moved."""

    def __init__(self, ours: Any = None) -> None:
        self._ours = ours
        self._hosts: Sequence[Any] = ()
        # Each weigher, and the hosts' totals before it.
        self._before: list[tuple[Any, list[float]]] = []
        self._places: dict[str, int] = {}

    def watching(self, weighers: Sequence[Any]) -> list[Any]:
        """Stand-ins for Nova's weighers."""

        def watched(nova: Any) -> Any:
            def weigh_objects(hosts: Sequence[Any], spec: Any) -> Any:
                self._hosts = hosts
                self._before.append((nova, [host.weight for host in hosts]))
                return nova.weigh_objects(hosts, spec)

            return StandIn(
                nova,
                weigh_objects=weigh_objects,
                # Nova looks this up for every host.
                weight_multiplier=nova.weight_multiplier,
            )

        return list(map(watched, weighers))

    def of(self, uuid: str) -> dict[str, float]:
        """By weigher's class, without ours and those that added nothing."""
        if not self._places:
            self._places = {h.obj.uuid: n for n, h in enumerate(self._hosts)}
        if (place := self._places.get(uuid)) is None:
            return {}
        terms: dict[str, float] = {}
        after = self._hosts[place].weight
        for weigher, totals in reversed(self._before):
            moved, after = after - totals[place], totals[place]
            if moved and weigher is not self._ours:
                name = type(weigher).__name__
                terms[name] = terms.get(name, 0.0) + moved
        return dict(sorted(terms.items()))
