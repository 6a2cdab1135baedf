"""A flavor, turned into what Nova and our rules make of it."""

from collections.abc import Iterator
import itertools
from typing import Any

from nova import exception as nova_exception
import nova.conf
from nova.scheduler import request_filter
from nova.scheduler import utils

from rp_weigher import exceptions
from rp_weigher.cloud.data import Flavor, Provider
from rp_weigher.nova_plugin import convert
from rp_weigher.nova_plugin import query
from rp_weigher.sandbox import local_scheduler
from rp_weigher.sandbox import memory_placement
from rp_weigher.scoring import symmetry
from rp_weigher.scoring.specs import constraints


class Demand:
    """Stock Nova ignores ``hard`` and ``soft``; they are still measured."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        flavor: Flavor,
    ) -> None:
        self.flavor = flavor
        self._scheduler = scheduler
        if 'accel:device_profile' in flavor.extra_specs:
            raise exceptions.Error(
                f'flavor {flavor.name!r} names a Cyborg device profile, which '
                f'only Cyborg can expand: describe it in the workload file, '
                f'with resources1:CLASS in its place'
            )
        try:
            self._prepare()
        except (nova_exception.NovaException, exceptions.SpecError) as error:
            hint = ''
            if isinstance(error, nova_exception.PciRequestAliasNotDefined):
                hint = ': give a --config-file that has it in [pci] alias'
            cause = ' '.join(str(error).split())
            raise exceptions.Error(
                f'flavor {flavor.name!r} cannot be used: {cause}{hint}'
            ) from None

    def _prepare(self) -> None:
        scheduler = self._scheduler
        self.spec = scheduler.spec(self.flavor)
        request_filter.process_reqspec(scheduler.context(), self.spec)
        built = [self._build(pinned=True)]
        if built[0].cpu_pinning_requested and not getattr(
            nova.conf.CONF.workarounds, 'disable_fallback_pcpu_query', True
        ):
            built.append(self._build(pinned=False))
        self.request = request = convert.request(self.spec, built[0])
        self.hard = constraints.hard(request)
        self.soft, _ = constraints.soft(request)
        weigher = scheduler.weigher
        alike = symmetry.interchangeable(request, self.hard + self.soft)
        if weigher and not all(r.symmetric for r in weigher.rules.values()):
            alike = []
        if weigher and self.hard:
            for one in built:
                query.push_down(one, request, self.hard)
        # Placement answers 400 to several groups without a policy.
        is_valid = built[0].group_policy or len({*request.groups} - {''}) < 2
        self.queries = [
            memory_placement.Query(one.to_querystring(), alike)
            for one in built
            if is_valid
        ]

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
    ) -> Iterator[memory_placement.Json]:
        """Those of the first query that has any for this host."""
        for one in self.queries:
            found = (
                candidate
                for candidate in one.candidates(root, providers)
                if root.uuid in candidate['allocations']
            )
            if first := next(found, None):
                return itertools.chain([first], found)
        return iter(())
