"""A flavor, turned into Nova's RequestSpec and its queries to Placement."""

from collections.abc import Iterator
import dataclasses
import functools
import math
from typing import Any

from nova import exception as nova_exception
import nova.conf
from nova.scheduler import request_filter
from nova.scheduler import utils

from rp_weigher import exceptions
from rp_weigher.cloud.data import Flavor, Provider, Server
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.nova_plugin.groups import locations
from rp_weigher.nova_plugin.hosts import narrowing
from rp_weigher.nova_plugin.hosts import query
from rp_weigher.nova_plugin.request import moves
from rp_weigher.sandbox import blind_spots
from rp_weigher.sandbox import gaps
from rp_weigher.sandbox.compute import computes
from rp_weigher.sandbox.gaps import Gap
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import request_specs
from rp_weigher.sandbox.placement import memory_placement
from rp_weigher.scoring.allocation_requests import AllocationRequest
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.candidates import sieve
from rp_weigher.scoring.results import ranking
from rp_weigher.scoring.search.offer import Offer


class PreparedRequest:
    """Raises Error if the flavor cannot be used.

    For a ``server``, it has that one's image, ports, zone and hints, and its
    group as that lies now. ``fields`` are set on its RequestSpec.
    """

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        flavor: Flavor,
        blind: blind_spots.BlindSpots | None = None,
        server: Server | None = None,
        **fields: Any,
    ) -> None:
        self._scheduler = scheduler
        self.server = server
        self.known_fits: computes.KnownFits = {}
        weigher = scheduler.weigher
        hosts = scheduler.manager.host_manager
        if 'accel:device_profile' in flavor.extra_specs and not (
            server and server.device_groups
        ):
            raise exceptions.Error(
                f'flavor {flavor.name!r} names a Cyborg device profile, which '
                f'only Cyborg can expand: describe it in the workload file, '
                f'with resources1:CLASS in its place'
            )
        try:
            self.spec = spec = (
                scheduler.spec_of(server, **fields)
                if server
                else scheduler.spec(flavor, **fields)
            )
            # The rules that can score it, less any that the cloud file cannot.
            self.rules: ranking.RuleClasses = weigher.rules if weigher else {}
            # What that file cannot tell of it, whichever server it is for.
            self.gaps: list[Gap] = []
            if blind:
                self.rules, self.gaps = blind.fit(spec)
            self.aliases = [
                each for each in spec.pci_requests.requests if each.alias_name
            ]
            specs = dict(spec.flavor.extra_specs)
            self.flavor = dataclasses.replace(flavor, extra_specs=specs)
            self._prefilter()
            built = self._build_queries()
            request = convert.request(spec, built[0], hosts.enabled_filters)
            if server and weigher:
                policy = weigher.policies.current()
                request = locations.complete(
                    request, spec, hosts, policy, [server.uuid]
                )
            request = dataclasses.replace(
                request, project_id=spec.project_id, levels=scheduler.levels
            )
            self.request = request = moves.adapt(
                request, spec, scheduler.context()
            )
            hard = constraints.hard(request)
        except (nova_exception.NovaException, exceptions.SpecError) as error:
            raise exceptions.Error(
                request_specs.refusal(flavor, error)
            ) from None
        # Stock Nova ignores these; they are still measured.
        self.soft, _ = constraints.soft(request)
        self.hard = hard if weigher else []
        for one in built if weigher and hard else ():
            query.push_down(one, request, hard)
        # Placement answers 400 to several groups without a policy.
        is_valid = built[0].group_policy or len({*request.groups} - {''}) < 2
        alike = sieve.interchangeable(request, hard + self.soft)
        texts = [one.to_querystring() for one in built if is_valid]
        self.queries = [memory_placement.Query(t, alike) for t in texts]
        self._uncollapsed = [memory_placement.Query(t) for t in texts]
        self._may_be_wide = len(request.groups) > 2 and bool(
            weigher and weigher.policies.current().accelerate
        )
        if blind:
            self.gaps += blind.of_queries(self.queries)
            self._overlook(blind, bool(server))

    def _prefilter(self) -> None:
        """With no image, any host is taken to support its format."""
        option, conf = 'query_placement_for_image_type_support', nova.conf.CONF
        is_skipped = (
            conf.scheduler[option] and 'disk_format' not in self.spec.image
        )
        if is_skipped:
            conf.set_override(option, False, 'scheduler')
        try:
            request_filter.process_reqspec(
                self._scheduler.context(), self.spec
            )
        finally:
            if is_skipped:
                conf.set_override(option, True, 'scheduler')

    def _overlook(self, blind: blind_spots.BlindSpots, exists: bool) -> None:
        """So that a compute node takes the server on Placement's word."""
        if blind.lacks_numa and len(self.queries) > 1:
            part = 'hosts that pin CPUs but report no PCPU'
            self.gaps.append(Gap(gaps.NUMA, part, gaps.NOTHING, True))
        if blind.lacks_numa:
            self.spec.numa_topology = None
        if blind.lacks_pools and self.request.has_untracked_pci and not exists:
            raise exceptions.Error(
                f'flavor {self.flavor.name!r} needs PCI devices that are not '
                f'in Placement, and no host shows any: take a snapshot with '
                f'--from-database, describe the hosts in YAML, or set '
                f'[filter_scheduler] pci_in_placement'
            )
        if blind.lacks_pools:
            self.spec.pci_requests.requests = []

    def _build_queries(self) -> list[Any]:
        built = [self._build(pinned=True)]
        if built[0].cpu_pinning_requested and not getattr(
            nova.conf.CONF.workarounds, 'disable_fallback_pcpu_query', True
        ):
            built.append(self._build(pinned=False))
        return built

    def _build(self, pinned: bool) -> Any:
        def as_nova() -> Any:
            return utils.resources_from_request_spec(
                self._scheduler.context(),
                self.spec,
                self._scheduler.manager.host_manager,
                enable_pinning_translate=pinned,
            )

        if self._scheduler.weigher:
            return query.build(self.spec, as_nova)
        return as_nova()

    def candidates(
        self,
        root: Provider,
        providers: memory_placement.Providers,
        collapsed: bool = True,
    ) -> Iterator[AllocationRequest]:
        """Placement's answers for one host, in the order Nova lists them."""
        queries = self.queries if collapsed else self._uncollapsed
        return memory_placement.on_host(queries, root, providers)

    def offer(
        self, root: Provider, providers: memory_placement.Providers
    ) -> Offer | None:
        """For the search; None where listing the candidates will do."""
        if not self._may_be_wide:
            return None
        offers = [one.offer(root, providers) for one in self.queries]
        if not offers or not (first := offers[0]):
            return None
        if math.prod(map(len, first.able.values())) <= narrowing.NARROW_ABOVE:
            return None
        return functools.reduce(Offer.joined, filter(None, offers))
