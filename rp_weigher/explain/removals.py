"""Says why each host was not weighed, and how near it came."""

from collections.abc import Iterable, Mapping, Sequence
import dataclasses
from typing import Any
from urllib import parse

from rp_weigher.cloud.data import Provider, Server
from rp_weigher.explain import result
from rp_weigher.sandbox import reasons
from rp_weigher.sandbox.filters import filter_facts
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova.watch import Watch
from rp_weigher.sandbox.placement import memory_placement
from rp_weigher.sandbox.placement import shortfalls
from rp_weigher.sandbox.placement.shortfalls import Shortfall
from rp_weigher.sandbox.placement.shortfalls import ShortfallKind
from rp_weigher.scoring.specs import extra_specs
from rp_weigher.scoring.specs import hints

NOT_OFFERED = 'Placement offers no candidate on it'


@dataclasses.dataclass
class Miss:
    """A host that was removed."""

    cause: reasons.Reason
    why: str
    # What keeps Placement from offering it, if anything does.
    faults: Sequence[Shortfall] = ()
    # The filter that removed it.
    by_filter: str | None = None
    # Whether a move cannot go there, whatever room it has.
    is_barred: bool = False
    is_out_of_service: bool = False

    @property
    def is_hopeless(self) -> tuple[bool, bool, bool]:
        """No room that is freed would help. The worst is first."""
        lacks = any(f.kind is ShortfallKind.NO_CLASS for f in self.faults)
        return (
            self.is_barred,
            lacks,
            self.is_out_of_service and bool(self.faults[1:]),
        )

    @property
    def distance(self) -> float:
        """1 for each fault; but for too little of a class, the share missing.

        A host that Placement offered has come furthest.
        """
        return sum(
            0.5 + 0.5 * max(1 - fault.free / fault.wanted, 0)
            if fault.kind is ShortfallKind.RESOURCE
            else 1.1
            for fault in self.faults
        )


class Removals:
    """For the watched request. The scheduler must still be open."""

    def __init__(
        self,
        scheduler: local_scheduler.LocalScheduler,
        watch: Watch,
        server: Server,
        spec: Any,
        names: Mapping[str, str],
        barred: Mapping[str, reasons.Reason],
    ) -> None:
        self.scheduler, self.names = scheduler, names
        self.server, self.spec = server, spec
        self._watch, self._barred = watch, barred
        self._providers = shortfalls.providers_by_host(scheduler.cloud)
        self._aggregates = {a.uuid: a for a in scheduler.cloud.aggregates}
        specs = spec.flavor.extra_specs
        hard = extra_specs.hard_specs(specs) | hints.hard(server.hints or {})
        self._rules = '; '.join(f'{key}={text}' for key, text in hard.items())
        texts = list(dict.fromkeys(watch.queries))
        # A second one is for a pinned guest on a host that has no PCPU.
        self.queries = [memory_placement.Query(text) for text in texts]
        self._as_stock = [
            memory_placement.Query(_without_our_rules(text, server, specs))
            for text in (texts if hard else ())
        ]

    def misses(self, uuids: Iterable[str]) -> dict[str, Miss]:
        """The nearest first."""
        found = {uuid: self._miss(uuid) for uuid in uuids}
        for uuid, miss in found.items():
            host = self.scheduler.computes[uuid].host
            miss.is_out_of_service = not (host.is_enabled and host.is_up)
        order = sorted(
            found,
            key=lambda u: (
                found[u].is_hopeless,
                found[u].distance,
                -self._room(u),
                self.names[u],
            ),
        )
        return {uuid: found[uuid] for uuid in order}

    def row(self, uuid: str, miss: Miss, looks_closer: bool) -> result.HostRow:
        row = result.HostRow(
            self.names[uuid], why=miss.why, cause=miss.cause.one
        )
        if looks_closer and miss.by_filter:
            compute = self.scheduler.computes[uuid]
            if facts := filter_facts.of(miss.by_filter, compute, self.server):
                row.why += f': {facts}'
        return row

    def _miss(self, uuid: str) -> Miss:
        watch = self._watch
        if cause := self._barred.get(uuid):
            return Miss(cause, f'it is {cause.one}', is_barred=True)
        if watch.cannot_enforce:
            return Miss(
                reasons.removed_by('hard rules that cannot be enforced'),
                f'the hard rules cannot be enforced: {self._rules}',
            )
        if rule := watch.removed.get(self.names[uuid]):
            return Miss(
                reasons.removed_by(f'rp-weigher ({rule})'),
                f'rp-weigher removed it: {rule}',
            )
        if name := watch.filtered.get(uuid):
            return Miss(
                reasons.removed_by(name), f'{name} removed it', (), name
            )
        if not self.queries:
            return Miss(
                reasons.removed_by("one of Nova's prefilters"),
                'Nova refused the request before it asked Placement',
            )
        if faults := self._faults(uuid, self.queries):
            return self._not_offered(uuid, faults)
        return self._passed_over(uuid)

    def _not_offered(self, uuid: str, faults: Sequence[Shortfall]) -> Miss:
        if (
            self._as_stock
            and faults[0].kind is ShortfallKind.LAYOUT
            and not self._faults(uuid, self._as_stock)
        ):
            return Miss(
                reasons.removed_by(f'rp-weigher ({self._rules})'),
                f'rp-weigher removed it, through Placement: {self._rules}',
            )
        said = [
            reasons.of_shortfall(fault, self._aggregates, self.server.zone)
            for fault in faults
        ]
        causes, details = zip(*said, strict=True)
        return Miss(causes[0], f'{NOT_OFFERED}: {"; ".join(details)}', faults)

    def _passed_over(self, uuid: str) -> Miss:
        """It has room."""
        if self._watch.is_refused_by_placement:
            return Miss(
                reasons.removed_by('Placement, which refuses the query'),
                'Placement refuses the query; the notes say why',
            )
        if self._watch.is_cut_off:
            limit = '[scheduler] max_placement_results'
            return Miss(
                reasons.removed_by(limit),
                f'{NOT_OFFERED}: it fits, but is past {limit}',
            )
        return Miss(reasons.removed_by('Placement'), NOT_OFFERED)

    def _faults(
        self, uuid: str, queries: Sequence[memory_placement.Query]
    ) -> Sequence[Shortfall]:
        providers = self._providers[uuid]
        found = [shortfalls.of(q, providers[0], providers) for q in queries]
        return found[0] if all(found) else ()

    def _room(self, uuid: str) -> float:
        """How many times the host has what the unsuffixed group asks for."""
        group = self.queries[0].groups.get('') if self.queries else None
        return min(
            (
                _most_free(self._providers[uuid], name) / amount
                for name, amount in (group.resources.items() if group else ())
            ),
            default=0.0,
        )


def _most_free(providers: Iterable[Provider], name: str) -> int:
    stocks = [p.inventories[name] for p in providers if name in p.inventories]
    return max((stock.capacity - stock.used for stock in stocks), default=0)


def _without_our_rules(
    query: str, server: Server, specs: Mapping[str, str]
) -> str:
    """Of the subtrees, only those of ports are Nova's own."""
    of_ports = {g.requester for p in server.ports or () for g in p.groups}
    policy = specs.get('group_policy', 'none')
    return parse.urlencode(
        [
            (key, policy if key == 'group_policy' else value)
            for key, value in parse.parse_qsl(query)
            if key != 'same_subtree' or of_ports.issuperset(value.split(','))
        ]
    )
