"""Nova's real scheduler and Placement accept every move of every plan."""

import random
import time

import numpy as np
import pytest

from rp_weigher.planner import empty
from rp_weigher.planner import goals
from rp_weigher.planner.plan import Goal
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.nova import seating
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.tests import migrations
from rp_weigher.tests import random_clouds


def goal_of(name, rng, bench):
    """Its fields, and what checks on the real scheduler that it is met."""
    if name == 'empty':
        host = rng.choice(bench.cloud.hosts)
        return (
            {'hosts': [host.name]},
            lambda nova, plan: not nova.computes[host.uuid].instances,
        )
    if name == 'room-for':
        flavor = bench.cloud.flavors[
            rng.choice(['wide', 'card', 'gpus', 'near', 'huge', 'two-nodes'])
        ]
        fits = bench.counter(flavor).total(np.arange(len(bench.cloud.hosts)))
        wanted = fits + rng.choice([1, 1, 2])
        return (
            {'flavors': [flavor.name], 'count': wanted},
            lambda nova, plan: (
                random_clouds.boots(nova, flavor, wanted) == wanted
            ),
        )
    if name == 'consolidate':
        return (
            {},
            lambda nova, plan: (
                plan.measures[0].after
                == sum(
                    not compute.instances for compute in nova.computes.values()
                )
            ),
        )
    if name == 'maintain':
        most = rng.choice([1, 5])
        return {'max_hosts': most}, None
    if name == 'balance':
        return {}, lambda nova, plan: not plan.stuck
    return {}, lambda nova, plan: not plan.measures[-1].after


def drawn(seed):
    rng = random.Random(seed)
    tracked = rng.random() < 0.5
    cloud = random_clouds.hardware(rng, 5, tracked)
    random_clouds.populate(cloud, rng, rng.choice([15, 30]), tracked)
    cloud.providers[cloud.hosts[0].uuid].traits.add('CUSTOM_PRESSURE_CPU')
    return rng, tracked, cloud


def carry_out(name, seed):
    """Returns the number of moves."""
    rng, tracked, cloud = drawn(seed)
    allow_cold = rng.random() < 0.8
    with random_clouds.scheduler(seating.own_copy(cloud), tracked) as nova:
        bench = Workbench(nova)
        fields, is_met = goal_of(name, rng, bench)
        goal = Goal(name, allow_cold=allow_cold, **fields)
        plan = goals.plan(bench, goal)

        nova.load(seating.own_copy(cloud))
        hosts = {each.host.name: each for each in nova.computes.values()}
        is_odd = seed % 2
        for step in (
            migrations.latest_first(plan.steps) if is_odd else plan.steps
        ):
            if step.kind == 'service':
                assert not hosts[step.source].instances, (seed, step)
                continue
            assert migrations.migrate(nova, step), (seed, step)
            moved = nova.cloud.servers[step.uuid]
            moved.moved_at = time.time()
            moved.moved_from = hosts[step.source].host.uuid
            assert goal.allow_cold or step.kind == 'live', seed
        serviced = {s.source for s in plan.steps if s.kind == 'service'}
        for step in plan.steps if name == 'maintain' else ():
            assert step.source in serviced or 'empties' not in step.why, seed
        if plan.shortfall is None and name != 'maintain':
            assert goals.plan(Workbench(nova), goal).steps == [], seed
            assert is_met(nova, plan), seed
    return len(plan.steps)


@pytest.mark.parametrize(
    'name',
    ['empty', 'room-for', 'consolidate', 'relieve', 'maintain', 'balance'],
)
def test_nova_accepts_each_move(name):
    seeds = random_clouds.seeds(
        3 if name in ('consolidate', 'maintain') else 6
    )
    assert sum(carry_out(name, seed) for seed in seeds)


def test_a_cloud_gives_the_same_plan_each_time():
    """It has servers with two PCI aliases, to which Nova gives random IDs."""
    _, tracked, cloud = drawn(12)
    outcomes = []
    for _ in range(4):
        with random_clouds.scheduler(seating.own_copy(cloud), tracked) as nova:
            context = PlanContext(
                Workbench(nova),
                Goal('empty', allow_cold=True, hosts=['host0']),
            )
            held = [
                movable.seated.claim for movable in context.cluster.movables
            ]
            outcomes.append((held, empty.plan(context).steps))
    assert outcomes[0][1]
    assert outcomes == outcomes[:1] * 4
