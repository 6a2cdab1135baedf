"""Public traces of servers' use of CPUs, and a cloud's life made from them.

The extract of Google's trace was made for the paper "Virtual Machine
Consolidation with Multiple Usage Prediction for Energy-Efficient Cloud Data
Centers". We use the 97 jobs that have all ten days. Each series of PlanetLab's
is one day, which we repeat.
"""

import collections
import pathlib
import random
import statistics
import sys
import tarfile

import numpy as np

from rp_weigher.cloud.data import Cloud, Flavor, Inventory
from rp_weigher.sandbox.weighing import Floats
from rp_weigher.simulator import load_replay
from rp_weigher.simulator import workload

# Time is counted in samples, which are five minutes apart.
HOUR, DAY = 12, 288
CPUS = 32
SIZES = 2, 4, 8
LIFETIME = 2 * DAY
ARCHIVES = {
    'google': 'GCD_VMs.tar.gz',
    'planetlab': 'planetlab-2011-03.tar.gz',
}


def read(directory: pathlib.Path, name: str) -> Floats:
    """A column for each series: Google's jobs of ten days, or one VM's day."""
    path = directory / ARCHIVES[name]
    if not path.is_file():
        sys.exit(f'{path} is missing: see "Public data" in the manual.')
    days = collections.defaultdict[str, dict[int, list[float]]](dict)
    with tarfile.open(path) as archive:
        for member in archive:
            if file := archive.extractfile(member):
                job, day = member.name, '1'
                if name == 'google':
                    job, _, day = member.name.rpartition('_')
                days[job][int(day)] = [
                    float(line.split()[0]) for line in file if line.strip()
                ]
    most = max(map(len, days.values()))
    series = [
        [value for day in sorted(its) for value in its[day]]
        for _, its in sorted(days.items())
    ]
    rows: Floats = np.array([s for s in series if len(s) == most * DAY]).T
    return rows / 100


def cloud(hosts: int) -> Cloud:
    """No allocation runs out, so every scheduler places the same servers."""
    made = Cloud()
    for number in range(hosts):
        cpus = Inventory(CPUS, allocation_ratio=16, max_unit=CPUS)
        made.add_host(
            f'host-{number}', {'VCPU': cpus, 'MEMORY_MB': 2**20}, metrics='[]'
        )
    made.flavors = {f'c{n}': Flavor(f'c{n}', n, n * 1024) for n in SIZES}
    return made


def life(
    rows: Floats, hosts: int, days: int, mean: float, seed: int
) -> tuple[list[workload.Boot], workload.LoadSeries]:
    """The cloud fills in one day. After that, each server has a successor.

    The series are scaled by a few percent, to give exactly that mean load.
    """
    chance, end = random.Random(seed), (days + 1) * DAY
    first = chance.randrange(len(rows) // DAY) * DAY
    rows = rows[(first + np.arange(end)) % len(rows)]
    wanted = mean * hosts * CPUS
    boots = []
    for _ in range(round(wanted / rows.mean() / statistics.fmean(SIZES))):
        time = chance.uniform(0, DAY)
        while time < end - 1:
            size, stay = chance.choice(SIZES), chance.expovariate(1 / LIFETIME)
            boots.append(workload.Boot(time, f'c{size}', lifetime=stay))
            time += stay
    boots.sort(key=lambda boot: boot.time)
    boots[0] = boots[0]._replace(time=0)
    busy = np.zeros(end)
    columns = load_replay.columns(
        workload.LoadSeries([list(rows[0])], 1), seed
    )
    for boot, column in zip(boots, columns, strict=False):
        at = slice(
            int(boot.time) + 1, int(boot.time + (boot.lifetime or 0)) + 1
        )
        busy[at] += int(boot.flavor[1:]) * rows[at, column]
    scaled = rows * wanted / busy[DAY:].mean()
    return boots, workload.LoadSeries(scaled.tolist(), 1)
