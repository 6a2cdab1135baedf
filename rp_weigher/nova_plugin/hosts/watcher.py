"""Notes what each of Nova's filters and weighers does.

Nova says neither which filter removed a host nor what a weigher added to it.
So one HostManager, and its own filter and weigher objects, get hooks
that call their methods and tell the Watchers of the current request.
"""

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
import contextlib
import contextvars
import functools
import time
from typing import Any

from rp_weigher.nova_plugin.hosts import funnel
from rp_weigher.nova_plugin.hosts.weight_cache import Weighed
from rp_weigher.nova_plugin.hosts.weight_cache import WeightCache
from rp_weigher.scoring.results.refusal import Cause

Method = Callable[..., Any]


class Stopwatch:
    """Shares a request's time among its stages."""

    def __init__(self) -> None:
        self._seconds = collections.defaultdict[str, float](float)
        self._stage = 'placement'
        self._since = time.monotonic()

    def begin(self, stage: str) -> None:
        """Ends the one before. A stage can come round again."""
        now = time.monotonic()
        self._seconds[self._stage] += now - self._since
        self._stage, self._since = stage, now

    def seconds(self) -> dict[str, float]:
        self.begin(self._stage)
        return dict(self._seconds)


class Watcher:
    """Apart from the funnel, it knows only of the server being placed."""

    def __init__(self, ours: object) -> None:
        """``ours`` is our weigher, whose points are listed by rule."""
        self.funnel = funnel.Funnel()
        self.stopwatch = Stopwatch()
        # Nova's WeighedHosts, the heaviest first.
        self.weighed: list[Any] = []
        self._ours = ours
        # If set, it spares Nova's code the hosts that have not changed.
        self.cache: WeightCache | None = None
        self.weighing = Weighed((), [])
        self._places: dict[str, int] = {}

    @contextlib.contextmanager
    def watching(self, host_manager: Any) -> Iterator[None]:
        _hook(host_manager, 'get_filtered_hosts', _get_filtered_hosts)
        handler = host_manager.weight_handler
        _hook(handler, 'get_weighed_objects', _get_weighed_objects)
        for step, each in enumerate(host_manager.enabled_filters, 1):
            _hook(each, 'filter_all', _filter_all, funnel.ENTERED + step)
        for each in host_manager.weighers:
            _hook(each, 'weigh_objects', _weigh_objects)
        token = _WATCHERS.set((*_WATCHERS.get(), self))
        try:
            yield
        finally:
            _WATCHERS.reset(token)

    def weights(self) -> dict[str, float]:
        """Nova's totals, by host. It calls no weigher for a lone host."""
        return {host.obj.uuid: host.weight for host in self.weighing.hosts}

    def terms(self, uuid: str) -> dict[str, float]:
        """How far each weigher but ours moved a host's total, by its class."""
        hosts, before = self.weighing
        if not self._places:
            self._places = {h.obj.uuid: n for n, h in enumerate(hosts)}
        if (place := self._places.get(uuid)) is None:
            return {}
        terms: dict[str, float] = {}
        after = hosts[place].weight
        for weigher, totals in reversed(before):
            moved, after = after - totals[place], totals[place]
            if weigher is not self._ours:
                name = type(weigher).__name__
                terms[name] = terms.get(name, 0.0) + moved
        return dict(reversed(terms.items()))

    def before_filters(self, states: list[Any], index: int) -> None:
        self.weighed, self.weighing, self._places = [], Weighed((), []), {}
        self.funnel.server = index
        self.funnel.reach(states, funnel.ENTERED, Cause.DESTINATION)
        self.stopwatch.begin('filter')

    def after_filters(self, passed: list[Any]) -> None:
        self.funnel.reach(passed, funnel.CLAIMING, Cause.CLAIMS)
        self.stopwatch.begin('weigh')

    def before_weigher(self, weigher: Any, hosts: Sequence[Any]) -> None:
        before = self.weighing.before
        before.append((weigher, [host.weight for host in hosts]))
        self.weighing = Weighed(hosts, before)


_WATCHERS = contextvars.ContextVar[tuple[Watcher, ...]]('watchers', default=())


def _hook(owner: Any, name: str, hook: Method, *args: Any) -> None:
    method = getattr(owner, name)
    if getattr(method, 'func', None) is not hook:
        setattr(owner, name, functools.partial(hook, owner, method, *args))


def _get_filtered_hosts(
    _: Any,
    nova: Method,
    hosts: Iterable[Any],
    spec_obj: Any,
    index: int = 0,
    **kwargs: Any,
) -> list[Any]:
    states = list(hosts)
    for watcher in _WATCHERS.get():
        watcher.before_filters(states, index)
    passed = list(nova(states, spec_obj, index, **kwargs) or ())
    for watcher in _WATCHERS.get():
        watcher.after_filters(passed)
    return passed


def _cache() -> WeightCache | None:
    return next((each.cache for each in _WATCHERS.get() if each.cache), None)


def _get_weighed_objects(
    _: Any, nova: Method, weighers: Sequence[Any], states: Any, spec: Any
) -> list[Any]:
    if (cache := _cache()) and len(states) > 1:
        made = cache.weigh(weighers, states, spec)
        weighed = sorted(
            made.hosts, key=lambda host: host.weight, reverse=True
        )
        for watcher in _WATCHERS.get():
            watcher.weighing = made
    else:
        weighed = list(nova(weighers, states, spec))
    for watcher in _WATCHERS.get():
        watcher.weighed = weighed[:]
    return weighed


def _filter_all(
    owner: Any, nova: Method, step: int, states: list[Any], *args: Any
) -> Any:
    for watcher in _WATCHERS.get():
        watcher.funnel.reach(states, step, Cause.FILTER, type(owner).__name__)
    if cache := _cache():
        return cache.filter_all(owner, nova, states, *args)
    return nova(states, *args)


def _weigh_objects(
    owner: Any, nova: Method, hosts: Sequence[Any], *args: Any
) -> Any:
    for watcher in _WATCHERS.get():
        watcher.before_weigher(owner, hosts)
    return nova(hosts, *args)
