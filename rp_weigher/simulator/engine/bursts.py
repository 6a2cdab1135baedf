"""Requests that all reach the real scheduler before any server is built."""

from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
import contextlib
import dataclasses
import json
import threading
from typing import Any, Generic, TypeVar

from nova.scheduler import utils

from rp_weigher.sandbox import internals
from rp_weigher.sandbox.nova.local_scheduler import LocalScheduler

_Built = TypeVar('_Built')


@dataclasses.dataclass(frozen=True)
class BurstRequest(Generic[_Built]):
    spec: Any
    uuids: Sequence[str]
    # From a server's UUID and a Selection. None if the compute node refuses.
    build: Callable[[str, Any], _Built | None]


@dataclasses.dataclass
class BurstTally:
    # By the scheduler, and by the conductor for an alternate.
    failed_claims: int = 0
    # Builds that a compute node refused.
    late_refusals: int = 0
    # Servers that had a host, but that it and every alternate refused.
    lost: int = 0


def send(
    scheduler: LocalScheduler,
    requests: Sequence[BurstRequest[_Built]],
    workers: int,
    tally: BurstTally,
) -> list[list[_Built | None]]:
    """By request: what was built of each server; [] for NoValidHost.

    ``workers`` requests at a time ask Placement before any of them claims.
    """
    with _counting_claims(scheduler, tally):
        selected = [
            selections
            for first in range(0, len(requests), workers)
            for selections in _select(scheduler, requests[first:][:workers])
        ]
        return [
            [
                _build(scheduler, request, uuid, choices, tally)
                for uuid, choices in zip(request.uuids, its, strict=False)
            ]
            for request, its in zip(requests, selected, strict=True)
        ]


@contextlib.contextmanager
def _counting_claims(
    scheduler: LocalScheduler, tally: BurstTally
) -> Iterator[None]:
    def counted(_: Any, claim: Any, *args: Any, **kwargs: Any) -> bool:
        is_granted = bool(claim(*args, **kwargs))
        tally.failed_claims += not is_granted
        return is_granted

    client = scheduler.manager.placement_client
    undo = internals.around(client, 'claim_resources', counted)
    try:
        yield
    finally:
        undo()


def _select(
    scheduler: LocalScheduler, requests: Sequence[BurstRequest[Any]]
) -> list[list[list[Any]]]:
    """Each has a thread, but only one runs at a time, so it is repeatable."""
    paused = threading.Semaphore(0)
    gates = [threading.Event() for _ in requests]
    own = threading.local()

    def pause(_: Any, schedule: Any, *args: Any, **kwargs: Any) -> Any:
        # After a fault, stock Nova schedules the request a second time.
        if gate := own.gate:
            own.gate = None
            paused.release()
            gate.wait()
        return schedule(*args, **kwargs)

    def select(request: BurstRequest[Any], gate: threading.Event) -> Any:
        own.gate = gate
        try:
            return scheduler.select(request.spec.obj_clone(), request.uuids)
        finally:
            if own.gate:  # it ended before Placement offered anything
                paused.release()

    undo = internals.around(scheduler.manager, '_schedule', pause)
    with futures.ThreadPoolExecutor(len(requests)) as pool:
        try:
            running = []
            for request, gate in zip(requests, gates, strict=True):
                running.append(pool.submit(select, request, gate))
                paused.acquire()
            selected = []
            for future, gate in zip(running, gates, strict=True):
                gate.set()
                selected.append(future.result())
            return selected
        finally:
            for gate in gates:
                gate.set()
            undo()


def _build(
    scheduler: LocalScheduler,
    request: BurstRequest[_Built],
    uuid: str,
    choices: Sequence[Any],
    tally: BurstTally,
) -> _Built | None:
    """As the conductor does: an alternate has to be claimed first."""
    context, client = scheduler.context(), scheduler.manager.placement_client
    for number, selection in enumerate(choices):
        if number and not utils.claim_resources(
            context,
            client,
            request.spec,
            uuid,
            json.loads(selection.allocation_request),
            selection.allocation_request_version,
        ):
            continue
        if (built := request.build(uuid, selection)) is not None:
            return built
        tally.late_refusals += 1
        client.delete_allocation_for_instance(context, uuid, force=True)
    tally.lost += 1
    return None


def of_spec(
    scheduler: LocalScheduler, spec: Any, uuid: str
) -> BurstRequest[Any]:
    """One server, which the scheduler's own compute nodes build."""

    def build(uuid: str, selection: Any) -> Any:
        booted = scheduler.start(spec.obj_clone(), uuid, selection)
        return booted if booted.server else None

    return BurstRequest(spec, [uuid], build)
