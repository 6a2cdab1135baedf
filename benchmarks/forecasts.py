"""Tests ``capacity --forecast`` backwards, on made-up histories.

Run ``python -m benchmarks.forecasts``. The forecast sees the first half of
each history, and the cloud is sized to fill up at some time in the second.
"""

import argparse
from collections.abc import Callable
import datetime
import itertools
import math
import random
import statistics
from typing import NamedTuple

from rp_weigher.capacity.growth import DAY
from rp_weigher.cloud.data import Cloud, Flavor, Server, uuid_for
from rp_weigher.sandbox.nova import offline

FLAVORS = Flavor('small', 2), Flavor('large', 8)


class Demand(NamedTuple):
    # Requests a day, by the day.
    rate: Callable[[float], float]
    # The most servers in one request.
    batch: int = 1
    # How many days the forecast sees.
    half: int = 90


DEMANDS = {
    'steady': Demand(lambda day: 10),
    'in batches': Demand(lambda day: 2, 9),
    'doubling in 180 days': Demand(lambda day: 10 * 2 ** (day / 180)),
    'doubling in 60 days': Demand(lambda day: 4 * 2 ** (day / 60)),
    'doubling in 20 days, of 20 seen': Demand(
        lambda day: 60 * 2 ** (day / 20), half=20
    ),
    'rising from day 60': Demand(lambda day: 10 + max(day - 60, 0) / 4),
    'halving in 180 days': Demand(lambda day: 15 / 2 ** (day / 180)),
}


class Outcome(NamedTuple):
    # In days from the forecast: when it filled up, and the forecast's error.
    ahead: int
    error: int | None
    is_in_range: bool = False
    # In days. None if it has no latest day.
    width: int | None = None


def history(demand: Demand, chance: random.Random) -> list[Server]:
    """Half of the servers stay, and half live for three days on average."""
    day, servers = 0.0, list[Server]()
    last = 2 * demand.half
    while (day := day + chance.expovariate(demand.rate(day))) < last:
        flavor, life = chance.choice(FLAVORS), chance.expovariate(1 / 3)
        end = (day + life) * DAY if chance.random() < 0.5 else None
        for _ in range(chance.randint(1, demand.batch)):
            name = f's{len(servers)}'
            servers.append(
                Server(
                    uuid_for(name),
                    name,
                    flavor,
                    created_at=day * DAY,
                    deleted_at=end,
                )
            )
    return servers


def backtest(demand: Demand, seed: int) -> Outcome:
    from rp_weigher.capacity import count
    from rp_weigher.capacity import result
    from rp_weigher.conf import nova_conf
    from rp_weigher.sandbox import workbench

    chance, now = random.Random(seed), demand.half * DAY
    servers = history(demand, chance)
    changes = sorted(
        (moment, sign * each.flavor.vcpus)
        for each in servers
        for moment, sign in ((each.created_at, 1), (each.deleted_at, -1))
        if moment
    )
    times = [moment for moment, _ in changes]
    used = list(
        zip(times, itertools.accumulate(n for _, n in changes), strict=True)
    )
    last = chance.uniform(4 / 3, 1.9) * now
    cpus = max(n for moment, n in used if moment < last)
    full_at = next((t for t, n in used if n > cpus), last)

    cloud = Cloud(is_snapshot=True, is_from_database=True, history=(0, now))
    cloud.flavors = {flavor.name: flavor for flavor in FLAVORS}
    host = cloud.add_host('host', {'VCPU': cpus, 'MEMORY_MB': 10**8})
    for each in (s for s in servers if (s.created_at or 0) <= now):
        each.host, each.allocations = host.uuid, {}
        if each.deleted_at and each.deleted_at <= now:
            cloud.deleted.append(each)
            continue
        each.deleted_at, cloud.servers[each.uuid] = None, each
        cloud.providers[host.uuid].inventories[
            'VCPU'
        ].used += each.flavor.vcpus
    with workbench.opened(cloud, nova_conf.NovaConf([])) as bench:
        question = result.Question(['large'], forecast=True)
        made = count.report(bench, question).rows[0].forecast
    real = datetime.date(1970, 1, 1) + datetime.timedelta(full_at // DAY)
    ahead = int(full_at // DAY - demand.half)
    if not (made and made.runs_out and made.earliest):
        return Outcome(ahead, None)
    is_in_range = made.earliest <= real <= (made.latest or real)
    width = (made.latest - made.earliest).days if made.latest else None
    return Outcome(ahead, (made.runs_out - real).days, is_in_range, width)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seeds', type=int, default=20)
    parser.add_argument('--only', nargs='+', choices=DEMANDS, default=DEMANDS)
    args = parser.parse_args()
    offline.require_sim_extra('nova', 'placement', 'numpy')
    for name in args.only:
        demand = DEMANDS[name]
        outcomes = [backtest(demand, seed) for seed in range(args.seeds)]
        errors = [each.error for each in outcomes if each.error is not None]
        said = f'{name}: {len(errors)} of {len(outcomes)} dated'
        if errors:
            widths = [
                math.inf if each.width is None else each.width
                for each in outcomes
                if each.error is not None
            ]
            said += (
                f', {statistics.median(each.ahead for each in outcomes)} days '
                f'ahead; {sum(each.is_in_range for each in outcomes)} within '
                f'a range of {statistics.median(widths)} days; median error '
                f'{statistics.median(map(abs, errors))} days, mean '
                f'{statistics.fmean(errors):+.1f}'
            )
        print(said, flush=True)


if __name__ == '__main__':
    main()
