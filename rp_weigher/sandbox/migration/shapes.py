"""Servers that ask for the same, so that each request is built only once."""

from collections.abc import Callable, Hashable
import dataclasses
import functools
import itertools

import numpy as np

from rp_weigher import exceptions
from rp_weigher.cloud.data import Server
from rp_weigher.nova_plugin.compat import declarations
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.counting.sizes import Sizes
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import request_specs
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring import allocation_requests
from rp_weigher.scoring import model
from rp_weigher.scoring.policy import Policy
from rp_weigher.scoring.rule import Facts
from rp_weigher.scoring.rules import tiers

# Of an empty host's candidates, how many are asked for their traits.
_MAX_CANDIDATES = 64


class RequestShape:
    """A request less its server group. Raises Error."""

    def __init__(self, bench: Workbench, example: Server) -> None:
        self._bench = bench
        # A host to leave makes it a move. MigrationChecks bars the real one.
        self.filtering: Filtering = bench.filtering(
            example.flavor, example, ignore_hosts=['its own']
        )
        self.prepared = self.filtering.prepared

    @functools.cached_property
    def sizes(self) -> Sizes:
        return Sizes(self._bench.bins, self.filtering)

    @functools.cached_property
    def points(self) -> Floats:
        """By host: the most that traits and preferred projects can give."""
        bins = self._bench.bins
        points = np.zeros(len(bins.layouts))
        for hosts in bins.host_classes:
            layout = bins.layouts[hosts[0]]
            # Which device is taken matters only if one has traits.
            is_plain = not any(p.traits for p in layout.providers[1:])
            offered = self.prepared.candidates(
                layout.providers[0], layout.providers
            )
            if candidates := [
                allocation_requests.candidate(layout.host, claim)
                for claim in itertools.islice(
                    offered, 1 if is_plain else _MAX_CANDIDATES
                )
            ]:
                points[hosts] = self.points_of(candidates)
        return points

    def points_of(self, candidates: list[model.Candidate]) -> float:
        policy = self._bench.fleet.ledger.computes.policy(
            candidates[0].host.uuid
        )
        return self._tiers(policy).of(candidates)[1]

    @functools.cached_property
    def _tiers(self) -> Callable[[Policy], tiers.Tiers]:
        return functools.cache(
            functools.partial(tiers.Tiers, self.prepared.request)
        )


class Shapes:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._of_likeness: dict[Hashable, RequestShape | str] = {}
        self._of_server: dict[str, RequestShape | str] = {}
        hosts = bench.scheduler.manager.host_manager
        read = Facts.NOTHING
        for each in hosts.enabled_filters:
            read |= declarations.always(each)
        self._reads_image_id = Facts.IMAGE in read
        options = local_scheduler.CONF.scheduler
        self._reads_project = (
            Facts.PROJECT in read
            or options.limit_tenants_to_placement_aggregate
            or any(each.host.projects for each in bench.bins.layouts)
        )

    def of(self, server: Server) -> RequestShape | str:
        """Or else why Nova would make no request for it."""
        if server.uuid not in self._of_server:
            example = dataclasses.replace(
                server,
                group=None,
                project_id=server.project_id if self._reads_project else None,
                image_id=server.image_id if self._reads_image_id else None,
            )
            key = request_specs.likeness(example)
            if key not in self._of_likeness:
                try:
                    self._of_likeness[key] = RequestShape(self._bench, example)
                except exceptions.Error as error:
                    self._of_likeness[key] = str(error)
            self._of_server[server.uuid] = self._of_likeness[key]
        return self._of_server[server.uuid]
