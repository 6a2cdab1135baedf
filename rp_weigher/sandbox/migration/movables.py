"""The servers that could move. Those that ask for the same share a request."""

from collections.abc import Hashable
import dataclasses
import functools
import itertools

import numpy as np

from rp_weigher import exceptions
from rp_weigher.cloud.data import Server, ServerGroup
from rp_weigher.nova_plugin.compat import declarations
from rp_weigher.sandbox.counting.needs import Floats
from rp_weigher.sandbox.counting.sizes import Sizes
from rp_weigher.sandbox.filters.filtering import Filtering
from rp_weigher.sandbox.fleet import Seated
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import request_specs
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring import allocation_requests
from rp_weigher.scoring import model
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
        self._tiers = functools.cache(
            functools.partial(tiers.Tiers, self.prepared.request)
        )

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
        policy = self._bench.fleet.policy(candidates[0].host.uuid)
        return self._tiers(policy).of(candidates)[1]


class Shapes:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._of_likeness: dict[Hashable, RequestShape | str] = {}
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
        example = dataclasses.replace(
            server,
            group=None,
            project_id=server.project_id if self._reads_project else None,
            image_id=server.image_id if self._reads_image_id else None,
        )
        if (key := request_specs.likeness(example)) not in self._of_likeness:
            try:
                self._of_likeness[key] = RequestShape(self._bench, example)
            except exceptions.Error as error:
                self._of_likeness[key] = str(error)
        return self._of_likeness[key]


@dataclasses.dataclass(eq=False)
class MovableServer:
    """A server that is on a host."""

    server: Server
    group: ServerGroup | None
    number: int  # its row in ClusterState's arrays
    # The hosts that it has been on, the present one last.
    trail: list[int]
    seated: Seated
    _shapes: Shapes

    @property
    def host(self) -> int:
        return self.trail[-1]

    @property
    def memory_mb(self) -> int:
        return self.server.flavor.ram_mb

    @property
    def refusal(self) -> str | None:
        """Why Nova would make no request for it."""
        return self._request if isinstance(self._request, str) else None

    @functools.cached_property
    def shape(self) -> RequestShape:
        """Of one with no refusal."""
        assert isinstance(self._request, RequestShape)
        return self._request

    @functools.cached_property
    def _request(self) -> RequestShape | str:
        return self._shapes.of(self.server)
