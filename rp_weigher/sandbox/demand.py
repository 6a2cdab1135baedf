"""Estimates what a running scheduler has learnt, from the cloud's servers."""

from collections.abc import Hashable, Iterator
import contextlib
import dataclasses

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud, Server
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import request_specs
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring.defragment.mix_learner import Learner
from rp_weigher.scoring.devices import scarce

# Older requests than the last so many have faded.
MAX_SERVERS = 8000


def may_matter(cloud: Cloud) -> bool:
    """Whether it has devices, and enough servers to have learnt from."""
    classes = {c for p in cloud.providers.values() for c in p.inventories}
    has_devices = bool(classes - model.HOST_CLASSES) or any(
        host.pci_pools for host in cloud.hosts
    )
    servers = sum(len(host.instances) for host in cloud.hosts)
    return (
        has_devices and servers + len(cloud.deleted) >= mixes.ENOUGH_REQUESTS
    )


def estimate_for(scheduler: local_scheduler.LocalScheduler) -> bool:
    """Gives its weigher the estimate. Whether a real one's could differ."""
    cloud, weigher = scheduler.cloud, scheduler.weigher
    if weigher and (made := learner(scheduler)):
        weigher.learner = made
        return True
    return bool(weigher and cloud.is_snapshot and may_matter(cloud))


def learner(
    scheduler: local_scheduler.LocalScheduler, every: int = 1
) -> Learner | None:
    """As if it had been asked for each server, or one in ``every``, in turn.

    None if the file does not say when they were created.
    """
    cloud, weigher = scheduler.cloud, scheduler.weigher
    if not (weigher and may_matter(cloud)):
        return None
    policy = weigher.policies.current()
    dated = [
        server
        for server in (*cloud.servers.values(), *cloud.deleted)
        # A request counts once, and only if it was placed.
        if server.created_at
        and not server.launch_index
        and (server.host or server.state != 'error')
    ]
    if not dated:
        return None

    def has_scarce(classes: set[str] | frozenset[str]) -> bool:
        return any(scarce.may_be_scarce(name, policy) for name in classes)

    trees = cloud.trees()
    with_devices = {
        host.uuid
        for host in cloud.hosts
        if has_scarce(
            {name for p in trees[host.uuid] for name in p.inventories}
            | {
                device_kinds.pci_class(pool.vendor_id, pool.product_id)
                for pool in host.pci_pools
            }
        )
    }
    made, requests = Learner(policy.profile), _Requests(scheduler)
    dated.sort(key=lambda server: server.created_at or 0)
    for server in dated[-MAX_SERVERS::every]:
        if request := requests.of(server):
            is_plain = server.host and not (
                any(pci.port is None for pci in request.pci_requests)
                or has_scarce(request.classes)
            )
            made.learn(
                request, server.host in with_devices if is_plain else None
            )
    made.has_seen_devices = bool(with_devices)
    return made


@contextlib.contextmanager
def unlearned(scheduler: local_scheduler.LocalScheduler) -> Iterator[None]:
    """The weigher forgets the requests that it sees meanwhile."""
    with contextlib.ExitStack() as stack:
        if weigher := scheduler.weigher:
            stack.callback(setattr, weigher, 'learner', weigher.learner)
            weigher.learner = weigher.learner.copy()
        yield


class _Requests:
    def __init__(self, scheduler: local_scheduler.LocalScheduler) -> None:
        self._scheduler = scheduler
        self._known: dict[Hashable, model.Request | None] = {}

    def of(self, server: Server) -> model.Request | None:
        """By its flavor, devices and ports. None if Nova would make none."""
        ports = [port for port in server.ports or () if port.device_spec]
        key = repr(
            (
                server.flavor,
                server.boots_from_volume,
                request_specs.needs(server.device_groups or ()),
                len(ports),
            )
        )
        if key not in self._known:
            plain = Server(
                server.uuid,
                server.name,
                server.flavor,
                boots_from_volume=server.boots_from_volume,
                device_groups=server.device_groups,
                ports=[dataclasses.replace(p, groups=[]) for p in ports],
            )
            try:
                made = PreparedRequest(
                    self._scheduler, server.flavor, None, plain
                )
                self._known[key] = made.request
            except exceptions.Error:
                self._known[key] = None
        request = self._known[key]
        return request and dataclasses.replace(
            request, project_id=server.project_id, zone=server.zone
        )
