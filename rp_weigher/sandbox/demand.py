"""Estimates what a running scheduler has learnt, from the cloud's servers."""

from collections import Counter
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
import contextlib
import dataclasses
import functools
from typing import NamedTuple

from rp_weigher import exceptions
from rp_weigher.cloud.data import Aggregate, Cloud, Server
from rp_weigher.conf import aggregates
from rp_weigher.sandbox import hardware
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import request_specs
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring import capabilities
from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import mixes
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.defragment import mix_learner
from rp_weigher.scoring.defragment.mix_learner import Landing
from rp_weigher.scoring.defragment.mix_learner import Learner
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy

# Older requests than the last so many have faded.
MAX_SERVERS = 8000


def may_matter(cloud: Cloud) -> bool:
    """Whether its scheduler keeps room, and has had servers to go by."""
    return hardware.may_keep_room(cloud) and bool(_servers(cloud))


def is_for_devices(cloud: Cloud, policy: Policy, mix: mixes.Mix) -> bool:
    """Whether its scheduler used that mix for scarce devices.

    Load, pressure or the locality of NICs may be the only cause. If there is
    no sign of those, it has PCI devices that a snapshot cannot show.
    """
    has_nics = hardware.has_devices(cloud) or mix.classes - model.HOST_CLASSES
    return (
        scarce.is_asked_for(mix, policy)
        or _Landings(cloud, policy).has_devices
        or not (has_nics or hardware.is_measured(cloud))
    )


def _servers(cloud: Cloud) -> int:
    return sum(len(host.instances) for host in cloud.hosts) + len(
        cloud.deleted
    )


def estimate_for(scheduler: local_scheduler.LocalScheduler) -> bool:
    """Gives its weigher the estimate. Whether a real one could choose other
    devices on a host.
    """
    cloud, weigher = scheduler.cloud, scheduler.weigher
    if not (weigher and may_matter(cloud)):
        return False
    if made := learner(scheduler):
        weigher.learner = made
    is_learnt = _servers(cloud) >= mixes.ENOUGH_REQUESTS
    is_unsure = is_learnt and bool(made or cloud.is_snapshot)
    return is_unsure and hardware.has_devices(cloud)


def learner(
    scheduler: local_scheduler.LocalScheduler, every: int = 1
) -> Learner | None:
    """As if it had been asked for each server, or one in ``every``, in turn.

    None if the file does not say when they were created. A Fleet adds what it
    would have seen of the hosts.
    """
    cloud, weigher = scheduler.cloud, scheduler.weigher
    if not (weigher and may_matter(cloud)):
        return None
    policy = weigher.policies.beside(scheduler.manager.host_manager)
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
    landings = _Landings(cloud, policy)
    made, requests = Learner(policy.profile), _Requests(scheduler)
    dated.sort(key=lambda server: server.created_at or 0)
    for server in dated[-MAX_SERVERS::every]:
        if request := requests.of(server):
            made.learn(request, landings.of(request, server.host))
    return made


@contextlib.contextmanager
def unlearned(scheduler: local_scheduler.LocalScheduler) -> Iterator[None]:
    """The weigher forgets the requests that it sees meanwhile."""
    with contextlib.ExitStack() as stack:
        if weigher := scheduler.weigher:
            stack.callback(setattr, weigher, 'learner', weigher.learner)
            weigher.learner = weigher.learner.copy()
        yield


class _Host(NamedTuple):
    zone: str | None
    traits: set[str]
    free: Counter[str]
    metadata: frozenset[str]


class _Landings:
    """How servers were placed, as far as the cloud's present state shows."""

    def __init__(self, cloud: Cloud, policy: Policy) -> None:
        self._policy = policy
        trees = cloud.trees()
        member_of = defaultdict[str, list[Aggregate]](list)
        for aggregate in cloud.aggregates:
            for name in aggregate.hosts:
                member_of[name].append(aggregate)
        self._hosts: dict[str, _Host] = {}
        for host in cloud.hosts:
            traits, free = set[str](), Counter[str]()
            for provider in trees[host.uuid]:
                traits.update(provider.traits)
                for name, held in provider.inventories.items():
                    free[name] += held.capacity - held.used
            for pool in host.pci_pools:
                ids = {
                    'vendor_id': pool.vendor_id,
                    'product_id': pool.product_id,
                }
                free[device_kinds.class_of_pool(pool.tags | ids)] += pool.count
            its = member_of[host.name]
            pages = hardware.huge_page_sizes(host.numa_nodes)
            metadata = aggregates.confining(its, policy)
            metadata |= topology.huge_pages_of(pages)
            metadata |= capabilities.of_host(
                host.cpu_info,
                host.hypervisor_type,
                host.hypervisor_version,
                host.cell,
            )
            zone = aggregates.zone(its)
            self._hosts[host.uuid] = _Host(zone, traits, free, metadata)
        self._with_room = functools.cache(self._find_hosts)

    @property
    def has_devices(self) -> bool:
        return any(self._scarce(host.free) for host in self._hosts.values())

    def of(self, request: model.Request, uuid: str | None) -> Landing | None:
        if not (host := self._hosts.get(uuid or '')):
            return None
        shape = mix_learner.shape_of(request)
        need = mix_learner.need_on(request, shape, host.zone, host.metadata)
        # At least its own had room then.
        hosts = len(self._with_room(need)) or 1
        taken = self._scarce(shape.totals())
        beside = self._scarce(host.free)
        return Landing(taken, beside, host.zone, hosts, host.metadata)

    def _scarce(self, classes: Iterable[str]) -> list[str]:
        return [c for c in classes if scarce.may_be_scarce(c, self._policy)]

    def _find_hosts(self, need: mixes.Need) -> list[_Host]:
        # The disk may be on a sharing provider.
        amounts = [each for each in need.amounts if each[0] != 'DISK_GB']
        return [
            host
            for host in self._hosts.values()
            if need.admits(host.zone, host.traits, host.metadata)
            and all(host.free[name] >= n for name, n in amounts)
        ]


class _Requests:
    def __init__(self, scheduler: local_scheduler.LocalScheduler) -> None:
        self._scheduler = scheduler
        self._known: dict[Hashable, model.Request | None] = {}
        self._hosts_of_group = defaultdict[str, set[str]](set)
        for server in scheduler.cloud.servers.values():
            if server.group and server.host:
                self._hosts_of_group[server.group].add(server.host)

    def of(self, server: Server) -> model.Request | None:
        """By its flavor, devices, ports and group. None if Nova would make
        none.
        """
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
        if not (request := self._known[key]):
            return None
        group = None
        if its := self._scheduler.cloud.server_groups.get(server.group or ''):
            group = model.ServerGroup(its.policy, frozenset())
        return dataclasses.replace(
            request,
            project_id=server.project_id,
            zone=server.zone,
            server_group=group,
            # As if the whole group had been asked for at once.
            servers=len(self._hosts_of_group[server.group or '']) or 1,
        )
