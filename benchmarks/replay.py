"""Calls ``select_destinations`` with Placement's real reply replayed."""

from collections.abc import Iterator
import contextlib
import gc
import json
import time
import tracemalloc
from typing import Any

from benchmarks import scheduling_cases
from rp_weigher.cloud.data import Flavor, uuid_for
from rp_weigher.sandbox.nova import offline


class Replay:
    """Stock Nova and the plugin take turns in one scheduler.

    Neither pays for HTTP, for parsing the reply, for the claim or for reading
    compute nodes from a database. All of that would hide our cost.
    """

    def __init__(self, scheduler: Any, case: scheduling_cases.Case) -> None:
        self.scheduler = scheduler
        self._hosts = scheduler.manager.host_manager
        everyone = self._hosts.weighers
        self._weighers = {
            False: [w for w in everyone if w is not scheduler.weigher],
            True: [
                w for w in everyone if type(w).__name__ not in case.replaces
            ],
        }
        self.spec = scheduler.spec(Flavor('flavor', 4, 8192, 20, case.specs))
        self._uuids = [uuid_for(str(n)) for n in range(case.servers)]

        client = scheduler.manager.placement_client
        self._ask = client.get_allocation_candidates
        self._recorded: dict[str, str] = {}
        self._parsed: dict[str, Any] = {}
        client.get_allocation_candidates = self._reply
        client.claim_resources = lambda *_, **__: True
        for plugin in (False, True):
            self.select(plugin)

    def select(self, plugin: bool, spec: Any = None) -> None:
        self._hosts.weighers = self._weighers[plugin]
        spec = (spec or self.spec).obj_clone()
        if not self.scheduler.select(spec, self._uuids):
            raise RuntimeError('the benchmark request found no host')

    def cpu_seconds(self, plugin: bool) -> float:
        self._parse_replies()
        start = time.process_time()
        self.select(plugin)
        return time.process_time() - start

    def peak_bytes(self, plugin: bool) -> int:
        self._parse_replies()
        tracemalloc.start()
        try:
            self.select(plugin)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def _parse_replies(self) -> None:
        """Fresh objects each time, since Python remembers string hashes."""
        self._parsed = {q: json.loads(r) for q, r in self._recorded.items()}
        gc.collect()

    def _reply(self, context: Any, resources: Any) -> Any:
        query = resources.to_querystring()
        if query not in self._recorded:
            self._recorded[query] = json.dumps(self._ask(context, resources))
        return self._parsed.pop(query, None) or json.loads(
            self._recorded[query]
        )


@contextlib.contextmanager
def replaying(case: scheduling_cases.Case) -> Iterator[Replay]:
    offline.require_sim_extra('nova', 'placement')
    from rp_weigher.sandbox.nova import local_scheduler

    settings: dict[str, Any] = {
        'weight_classes': local_scheduler.WITH_PLUGIN,
        'pci_in_placement': True,
        # What it saves would hide what scoring costs.
        'resource_provider_accelerate': False,
        **case.options,
    }
    if case.filters:
        settings['enabled_filters'] = [
            *local_scheduler.CONF.filter_scheduler.enabled_filters,
            'NUMATopologyFilter',
            'PciPassthroughFilter',
        ]
    overrides: local_scheduler.Overrides = {
        'filter_scheduler': settings,
        'scheduler': {'max_placement_results': 10**6},
        'pci': {
            'alias': [json.dumps({'name': 'gpu', **scheduling_cases.GPU})]
        },
    }
    cloud = case.cloud(case.hosts)
    with local_scheduler.LocalScheduler(cloud, overrides) as scheduler:
        yield Replay(scheduler, case)
