"""Says why a host was not weighed."""

from typing import Any

from rp_weigher.clients import placement
from rp_weigher.explain import not_offered
from rp_weigher.explain import result
from rp_weigher.sandbox import local_scheduler
from rp_weigher.sandbox.watch import Watch
from rp_weigher.scoring.specs import extra_specs

NOT_OFFERED = 'Placement offers no candidate on it'


class Removals:
    """Needs the scheduler open, and reloads its Placement."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        watch: Watch,
        spec: Any,
        names: dict[str, str],
    ) -> None:
        self._scheduler = scheduler
        self._placement = placement.Client(scheduler.placement.client)
        self._watch = watch
        self._specs = spec.flavor.extra_specs
        self._names = names

    def rows(self, uuids: set[str]) -> dict[str, result.Row]:
        watch = self._watch
        by_us = watch.removed
        hard = extra_specs.hard_specs(self._specs)
        rules = '; '.join(f'{key}={value}' for key, value in hard.items())
        by_placement = self._removed_by_pushed_down_rules() if hard else set()

        def cause(uuid: str) -> str:
            if watch.cannot_enforce:
                return f'the hard rules cannot be enforced: {rules}'
            if self._names[uuid] in by_us:
                return f'rp-weigher removed it: {by_us[self._names[uuid]]}'
            if uuid in watch.filtered:
                return f'{watch.filtered[uuid]} removed it'
            if uuid in by_placement:
                return f'rp-weigher removed it, through Placement: {rules}'
            return NOT_OFFERED

        rows = {u: result.Row(self._names[u], why=cause(u)) for u in uuids}
        return dict(
            sorted(
                rows.items(),
                key=lambda item: (item[1].why == NOT_OFFERED, item[1].host),
            )
        )

    def look_closer(self, uuid: str, row: result.Row) -> None:
        if row.why != NOT_OFFERED or not self._watch.queries:
            return
        cloud = self._scheduler.cloud
        self._scheduler.placement.load(not_offered.only(cloud, uuid))
        unmet = not_offered.unmet(
            self._placement, self._watch.queries[0], cloud.trees()[uuid]
        )
        if not unmet and self._watch.is_cut_off:
            unmet = ['it fits, but is past [scheduler] max_placement_results']
        if unmet:
            row.why += ': ' + '; '.join(unmet)

    def _removed_by_pushed_down_rules(self) -> set[str]:
        watch = self._watch
        if watch.is_cut_off or not self._scheduler.weigher:
            return set()
        # Without the claim that the pass made on the copy.
        self._scheduler.placement.load(self._scheduler.cloud)
        policy = self._specs.get('group_policy', 'none')
        return {
            uuid
            for query in watch.queries
            for uuid in not_offered.providers_without_hard_rules(
                self._placement, query, policy
            )
        } - watch.offered
