"""Finds the least that a refused server must give up, by trying."""

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence

from rp_weigher.cloud.data import Server
from rp_weigher.explain import result
from rp_weigher.explain.relaxations import Relaxation

# By the index of a relaxation: the step that is taken.
Steps = Mapping[int, int]


class SmallerRequestSearch:
    """``host_for`` runs the scheduler, and names the host or gives None."""

    def __init__(
        self,
        server: Server,
        relaxations: Sequence[Relaxation],
        host_for: Callable[[Server], str | None],
    ) -> None:
        self._server = server
        self._relaxations = relaxations
        self._host_for = host_for
        self._tried: dict[frozenset[tuple[int, int]], str | None] = {}

    def changes(self) -> Iterator[result.ProvenChange]:
        """Each that is enough alone; failing that, one that has several."""
        is_any_enough = False
        for index, relaxation in enumerate(self._relaxations):
            if self._host(utmost := {index: relaxation.steps}):
                is_any_enough |= not relaxation.is_last_resort
                yield self._change(self._eased(utmost, index))
        if not is_any_enough:
            yield from self._combined()

    def _combined(self) -> Iterator[result.ProvenChange]:
        """Gives up everything, then takes back all that it can.

        It keeps a device of each kind, if anything fits so.
        """
        every = {
            index: relaxation.steps
            for index, relaxation in enumerate(self._relaxations)
            if relaxation.only_loosens
        }
        steps: Steps = {
            index: step
            for index, step in every.items()
            if not self._relaxations[index].is_last_resort
        }
        if not (steps and self._host(steps)):
            steps = every
        if not steps or not self._host(steps):
            return
        # A rule can come back only after the groups that it names.
        while True:
            before = steps
            for index in before:
                rest = {i: n for i, n in steps.items() if i != index}
                steps = rest if self._host(rest) else steps
            if steps == before:
                break
        if len(steps) == 1:
            return  # it was enough alone
        for index in list(steps):
            steps = self._eased(steps, index)
        yield self._change(steps)

    def _eased(self, steps: Steps, index: int) -> Steps:
        """Bisection ends on a step that was tried and did fit."""
        mildest = 1 + bisect.bisect_left(
            range(1, steps[index]),
            True,
            key=lambda step: bool(self._host({**steps, index: step})),
        )
        return {**steps, index: mildest}

    def _host(self, steps: Steps) -> str | None:
        key = frozenset(steps.items())
        if key not in self._tried:
            server = self._server
            for index, step in steps.items():
                server = self._relaxations[index].step(step).edit(server)
            self._tried[key] = self._host_for(server)
        return self._tried[key]

    def _change(self, steps: Steps) -> result.ProvenChange:
        taken = [self._relaxations[i].step(n) for i, n in steps.items()]
        return result.ProvenChange(
            result.REQUEST,
            [step.text for step in taken],
            self._host(steps) or '',
            sum(step.size for step in taken),
        )
