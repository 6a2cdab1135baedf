"""The flavors for which a plan makes, or keeps, devices usable."""

import collections
from collections.abc import Sequence

from rp_weigher import exceptions
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.counting.counter import Counter

# Unless they are named, so many flavors count.
MAX_FLAVORS = 8


def terms(
    context: PlanContext, names: Sequence[str] = ()
) -> dict[str, tuple[Counter, int]]:
    """By flavor: its counter, and what one server of it is worth."""
    bench = context.bench
    if names:
        counters = {n: bench.counter(bench.flavor_named(n)) for n in names}
        return {name: (c, c.devices() or 1) for name, c in counters.items()}
    in_use = collections.Counter(
        p.server.flavor.name for p in context.cluster.movables
    )
    found = {}
    for name, flavor in bench.cloud.flavors.items():
        try:
            counter = bench.counter(flavor)
        except exceptions.Error:
            continue
        if devices := counter.devices():
            found[name] = counter, devices
    # Those that hold the most devices now, and the one that needs the most.
    kept = sorted(found, key=lambda name: -in_use[name] * found[name][1])
    widest = sorted(kept, key=lambda name: -found[name][1])[:1]
    return {
        n: found[n] for n in list(dict.fromkeys(widest + kept))[:MAX_FLAVORS]
    }
