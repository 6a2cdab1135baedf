"""The share of their time that hosts are over 90% busy, by scheduler.

Nova's filters and weighers place servers whose use of CPUs follows a public
trace. The agent's own arithmetic gives the hosts their traits.
"""

import argparse
import collections
from collections.abc import Sequence
import json
import pathlib
import statistics
import time
from typing import Any, ClassVar

from nova import objects
from nova.scheduler import weights
import numpy as np

from benchmarks import measured_load_data as data
from rp_weigher.cloud.data import Server
from rp_weigher.planner import relieve
from rp_weigher.planner.plan import HOT_HOSTS
from rp_weigher.planner.plan import Goal
from rp_weigher.planner.plan_context import PlanContext
from rp_weigher.sandbox.fleet import Placed
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring.policy import Policy
from rp_weigher.simulator import replay
from rp_weigher.simulator import workload
from rp_weigher.simulator.outcome import Tally

METRICS = 'nova.scheduler.weights.metrics.MetricsWeigher'
TRIMARAN = ['benchmarks.measured_load.Trimaran']
WEIGHERS = {
    'stock': local_scheduler.STOCK,
    'metrics': [METRICS],
    'trimaran-15m': TRIMARAN,
    'trimaran-1h': TRIMARAN,
    'ours': local_scheduler.WITH_PLUGIN,
    'ours+relief': local_scheduler.WITH_PLUGIN,
}
# As "apply relieve" has them, and the most moves a day for 100 servers.
MAX_MOVES, MARGIN, BUDGET = 5, 5, 1


class Trimaran(weights.BaseHostWeigher):  # type: ignore[misc]
    """LoadVariationRiskBalancing: the least mean plus standard deviation.

    Servers placed since the last sample count at the cloud's mean use.
    """

    use = 0.0
    # By host: its risk, and its vCPUs at the time.
    risks: ClassVar[dict[str, tuple[float, int]]] = {}

    def _weigh_object(self, host: Any, spec: Any) -> float:
        risk, vcpus = self.risks.get(host.uuid, (0.0, 0))
        new = max(host.vcpus_used - vcpus, 0)
        return float(-risk - self.use * new / data.CPUS)


class Run(replay.Replay):
    def start(self, policy: str) -> None:
        self.policy, self.moves, self._allowance = policy, 0, 0.0
        rows = 3 if policy.endswith('15m') else data.HOUR
        self._recent = collections.deque[Any](maxlen=rows)
        self._placed: dict[str, Placed] = {}
        # By UUID: the row at which it was started, and last moved.
        self._started: dict[str, int] = {}
        self._moved: dict[str, int] = {}

    def _count(self, event: workload.Boot, servers: Sequence[Placed]) -> bool:
        assert self.load
        for placed in servers:
            self._placed[placed.server.uuid] = placed
            self._started[placed.server.uuid] = self.load.done
        return super()._count(event, servers)

    def _delete(self, event: workload.Boot, placed: Placed) -> None:
        super()._delete(event, self._placed.pop(placed.server.uuid))

    def measure_load(self) -> None:
        super().measure_load()
        assert self.load
        if self.load.done == data.DAY:
            self.load.overloaded = Tally()
        if self.policy == 'metrics':
            self._report_metrics()
        elif self.policy.startswith('trimaran'):
            self._report_risks()
        elif self.policy.endswith('relief') and self.load.done >= data.DAY:
            self._allowance += BUDGET * len(self._placed) / 100 / data.DAY
            if self.load.done % data.HOUR == 0 and self._allowance >= 1:
                self._relieve()

    def _relieve(self) -> None:
        """The product's planner, told what --load-from would tell it."""
        assert self.load
        cloud, now = self.fleet.cloud, self.load.done
        busy = np.zeros(len(cloud.hosts))
        for uuid, placed in self._placed.items():
            host, vcpus, column, _ = self.load.running[uuid]
            since = max(self._started[uuid], now - data.HOUR)
            use = float(self.load.rows[since:now, column].mean())
            busy[host] += use * vcpus
            held = {
                placed.node.uuid: {'VCPU': vcpus, 'MEMORY_MB': vcpus * 1024}
            }
            server = cloud.servers[uuid] = Server(
                uuid, uuid, placed.prepared.flavor, placed.node.uuid, held
            )
            server.load = use
            if uuid in self._moved:
                server.moved_at = time.time() - 300 * (now - self._moved[uuid])
        for each, cpus in zip(cloud.hosts, busy, strict=True):
            each.load = cpus / data.CPUS
        steps = []
        if busy.max() / data.CPUS > (Policy.load_target + MARGIN) / 100:
            most = min(MAX_MOVES, int(self._allowance))
            goal = Goal(
                'relieve', most, only=HOT_HOSTS, min_stay=24, margin=MARGIN
            )
            context = PlanContext(Workbench(self.scheduler), goal)
            steps = relieve.plan(context).steps
            context.cluster.undo(0)
        cloud.servers.clear()
        for step in steps:
            self._move(step.uuid, self._nodes[step.target])
            self._moved[step.uuid] = now
        self.moves += len(steps)
        self._allowance -= len(steps)

    def _move(self, uuid: str, node: Node) -> None:
        assert self.load
        old = self._placed[uuid]
        self.fleet.remove(old)
        [claim] = old.prepared.candidates(node.root, node.providers)
        placed = self.fleet.start(node, old.prepared, claim, uuid)
        assert placed
        self._placed[uuid] = placed
        self.load.running[uuid] = self.load.running[uuid]._replace(
            host=node.index
        )

    def _report_metrics(self) -> None:
        assert self.load
        for node, load in zip(self.fleet.nodes, self.load.loads, strict=True):
            metric = {
                'name': 'cpu.percent',
                'value': load,
                'source': 'benchmark',
                'timestamp': '1970-01-01T00:00:00.000000',
            }
            text = node.compute.node.metrics = json.dumps([metric])
            node.state.metrics = objects.MonitorMetricList.from_json(text)

    def _report_risks(self) -> None:
        assert self.load
        self._recent.append(self.load.loads.copy())
        risks = np.mean(self._recent, 0) + np.std(self._recent, 0)
        used = [node.state.vcpus_used for node in self.fleet.nodes]
        Trimaran.use = self.load.loads.sum() * data.CPUS / max(sum(used), 1)
        for node in self.fleet.nodes:
            Trimaran.risks[node.uuid] = risks[node.index], used[node.index]


def play(
    policy: str,
    boots: list[workload.Boot],
    series: workload.LoadSeries,
    seed: int,
    args: argparse.Namespace,
) -> tuple[float, float]:
    """The percentage of time overloaded; the moves a day for 100 servers."""
    settings: dict[str, Any] = {
        'filter_scheduler': {'weight_classes': WEIGHERS[policy]}
    }
    if policy == 'metrics':
        settings['metrics'] = {'weight_setting': ['cpu.percent=-1.0']}
    Trimaran.risks.clear()
    cloud = data.cloud(args.hosts)
    with local_scheduler.LocalScheduler(cloud, settings) as scheduler:
        run = Run(scheduler, seed, args.real_placement)
        run.start(policy)
        run.replay_load(series, seed)
        assert all(is_placed for _, is_placed in run.play(boots))
        assert run.load
        moves = 100 * run.moves / args.days / len(run.load.running)
        return run.load.overloaded.percent or 0.0, moves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('directory', type=pathlib.Path, help='of the archives')
    parser.add_argument('--trace', choices=data.ARCHIVES, action='append')
    parser.add_argument('--policy', choices=WEIGHERS, action='append')
    parser.add_argument('--hosts', type=int, default=30)
    parser.add_argument('--days', type=int, default=3)
    parser.add_argument('--load', type=float, default=0.7)
    parser.add_argument('--seeds', type=int, default=3)
    parser.add_argument('--first-seed', type=int, default=1)
    parser.add_argument('--real-placement', action='store_true')
    args = parser.parse_args()
    if args.real_placement and 'ours+relief' in (args.policy or WEIGHERS):
        parser.error('--real-placement needs a --policy, other than relief')
    for trace in args.trace or data.ARCHIVES:
        rows = data.read(args.directory, trace)
        lives = {
            seed: data.life(rows, args.hosts, args.days, args.load, seed)
            for seed in range(args.first_seed, args.first_seed + args.seeds)
        }
        for policy in args.policy or WEIGHERS:
            runs = [
                play(policy, *it, seed, args) for seed, it in lives.items()
            ]
            hot, moves = map(statistics.fmean, zip(*runs, strict=True))
            each = ' '.join(f'{percent:.2f}' for percent, _ in runs)
            print(
                f'{trace:10} {policy:13} {hot:5.2f}% of the time ({each}), '
                f'{moves:.2f} moves a day for 100 servers',
                flush=True,
            )


if __name__ == '__main__':
    # Nova loads Trimaran by that name, and must get this very class.
    from benchmarks import measured_load

    measured_load.main()
