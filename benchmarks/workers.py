"""The simulator's engine, as several scheduler workers."""

from collections.abc import Sequence
import itertools

from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.nova.local_scheduler import LocalScheduler
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring.defragment.mix_learner import Learner
from rp_weigher.simulator.engine import fast_engine


class Workers(fast_engine.FastEngine):
    """They take turns, and each learns only from the requests that it gets."""

    def __init__(
        self, scheduler: LocalScheduler, fleet: Fleet, seed: int, count: int
    ) -> None:
        super().__init__(scheduler, fleet, seed)
        self._weigher = scheduler.weigher
        self._turns = itertools.cycle([(n, Learner()) for n in range(count)])

    def boot(
        self, prepared: PreparedRequest, uuids: Sequence[str]
    ) -> list[Placed]:
        if self._weigher:
            cache = self._simulation.cache
            cache.worker, self._weigher.learner = next(self._turns)
        return super().boot(prepared, uuids)
