"""The clouds that bursts are sent to."""

from collections.abc import Callable, Mapping, Sequence
import json
import random
from typing import Any, NamedTuple

from rp_weigher.cloud.data import Cloud, Flavor, NumaNode, PciPool, uuid_for
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.simulator.engine import bursts

_GPU = {'vendor_id': '10de', 'product_id': '2330'}
# A tenth of a host.
_CPUS, _RAM_MB = 8, 32768
_ONE_GPU = {'pci_passthrough:alias': 'gpu:1'}
_FLAG = 'HW_CPU_X86_AVX2'


class Case(NamedTuple):
    cloud: Callable[[random.Random], Cloud]
    boots: int
    # How many requests see one state of Placement.
    workers: int = 1
    options: Mapping[str, Any] = {}
    specs: Mapping[str, str] = _ONE_GPU
    # With one, a boot has no alternates, like an evacuation.
    max_attempts: int = 3


class Figures(NamedTuple):
    # NoValidHost counts too.
    lost: int
    failed_claims: int
    late_refusals: int


def _gpu_hosts(used: Sequence[int], gpus: int = 8) -> Cloud:
    """The GPUs are outside Placement. The first host lacks a CPU flag."""
    cloud = Cloud()
    for number, servers in enumerate(used):
        cloud.add_host(
            f'host{number}',
            {
                'VCPU': (10 * _CPUS, servers * _CPUS),
                'MEMORY_MB': (10 * _RAM_MB, servers * _RAM_MB),
            },
            [_FLAG] * bool(number),
            pci_pools=[
                PciPool(_GPU['vendor_id'], _GPU['product_id'], gpus - servers)
            ],
        )
    return cloud


def _used_at_random(chance: random.Random) -> Cloud:
    return _gpu_hosts([chance.randrange(8) for _ in range(20)])


def _vgpu_hosts(_: random.Random) -> Cloud:
    cloud = Cloud()
    for number in range(10):
        host = f'host{number}'
        cloud.add_host(host, {'VCPU': 20 * _CPUS, 'MEMORY_MB': 20 * _RAM_MB})
        for card, used in enumerate((0, 3, 3, 3)):
            cloud.add_provider(f'{host}-{card}', {'VGPU': (4, used)}, (), host)
    return cloud


def _pinned_hosts(chance: random.Random) -> Cloud:
    """Placement sees the CPUs left on two nodes as one lot."""
    cloud = Cloud()
    for number in range(20):
        used = [chance.randrange(0, 29) for _ in range(2)]
        cloud.add_host(
            f'host{number}',
            {'PCPU': (72, sum(used)), 'MEMORY_MB': 20 * _RAM_MB},
            numa_nodes=[
                NumaNode(10 * _RAM_MB, 36, pcpus_used=n) for n in used
            ],
        )
    return cloud


CASES = {
    'three nearly full': Case(lambda _: _gpu_hosts([7] * 3 + [0] * 17), 8),
    'used at random': Case(_used_at_random, 20),
    'no alternates, one state': Case(_used_at_random, 8, 8, max_attempts=1),
    'subset of 5, one state': Case(
        _used_at_random, 20, 20, {'host_subset_size': 5}
    ),
    'shuffled, one state': Case(
        lambda _: _gpu_hosts([0] * 20, gpus=4),
        20,
        20,
        {'shuffle_best_same_weighed_hosts': True},
    ),
    'vGPUs, one state': Case(_vgpu_hosts, 50, 50, {}, {'resources:VGPU': '1'}),
    'pinned, defragment, 4 workers': Case(
        _pinned_hosts,
        30,
        4,
        {'resource_provider_strategy': 'defragment'},
        {'hw:cpu_policy': 'dedicated'},
    ),
}


def run(case: Case, is_stock: bool, seed: int) -> Figures:
    weighers = (
        local_scheduler.STOCK if is_stock else local_scheduler.WITH_PLUGIN
    )
    overrides: local_scheduler.Overrides = {
        'filter_scheduler': {
            'weight_classes': weighers,
            'enabled_filters': ['NUMATopologyFilter', 'PciPassthroughFilter'],
            **case.options,
        },
        'scheduler': {'max_attempts': case.max_attempts},
        'pci': {'alias': [json.dumps({'name': 'gpu', **_GPU})]},
    }
    cloud, tally = case.cloud(random.Random(seed)), bursts.BurstTally()
    flavor = Flavor('flavor', _CPUS, _RAM_MB, extra_specs=dict(case.specs))
    with local_scheduler.LocalScheduler(cloud, overrides) as scheduler:
        requests = [
            bursts.of_spec(scheduler, scheduler.spec(flavor), uuid_for(str(n)))
            for n in range(case.boots)
        ]
        random.seed(seed)
        built = bursts.send(scheduler, requests, case.workers, tally)
    lost = sum(not any(servers) for servers in built)
    return Figures(lost, tally.failed_claims, tally.late_refusals)
