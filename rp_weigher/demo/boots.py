"""A few boots on a small cloud, with and without the plugin."""

from collections.abc import Iterator
import json
from typing import NamedTuple

from rp_weigher.cloud.data import Cloud, Flavor, NumaNode, PciPool
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.scoring.results import decision

_GIB = 1024
_FILTERS = ['ComputeFilter', 'NUMATopologyFilter', 'PciPassthroughFilter']
_GPU_ALIAS = {
    'name': 'gpu',
    'vendor_id': '10de',
    'product_id': '2330',
    'numa_policy': 'preferred',
}


class Case(NamedTuple):
    title: str
    zone: str
    flavor: Flavor
    servers: int = 1


class BootRow(NamedTuple):
    boot: str
    stock: str
    ours: str
    reason: str


def _cloud() -> Cloud:
    """Each case has an availability zone of its own."""
    cloud = Cloud()
    large = {'VCPU': 64, 'MEMORY_MB': 256 * _GIB}
    half_used = {'VCPU': (32, 16), 'MEMORY_MB': (128 * _GIB, 64 * _GIB)}

    cloud.add_host('gpu-1', large)
    for name in ('gpu-1-card0', 'gpu-1-card1'):
        cloud.add_provider(name, {'VGPU': 4}, parent='gpu-1')
    cloud.add_host('plain-1', {'VCPU': 32, 'MEMORY_MB': 128 * _GIB})
    cloud.add_host('hdd-1', large)
    cloud.add_host('ssd-1', half_used, ['STORAGE_DISK_SSD'])
    cloud.add_host('busy-1', large, ['CUSTOM_PRESSURE_CPU'])
    cloud.add_host('calm-1', half_used)
    for name, ram_gib, pinned in (('far-1', 256, 16), ('near-1', 128, 0)):
        cloud.add_host(
            name,
            {'PCPU': (32, 16), 'MEMORY_MB': ram_gib * _GIB},
            numa_nodes=[
                NumaNode(ram_gib * _GIB // 2, 16, pcpus_used=used)
                for used in (pinned, 16 - pinned)
            ],
            pci_pools=[PciPool('10de', '2330', numa_node=0)],
        )
    switches = {'a': {'a-1': 6, 'a-2': 4}, 'b': {'b-1': 5}}
    for switch, sizes in switches.items():
        for name, cpus in sizes.items():
            cloud.add_host(name, {'VCPU': cpus, 'MEMORY_MB': cpus * 4 * _GIB})
        cloud.add_aggregate(f'switch {switch}', sizes, {'switch': switch})
    for zone, hosts in {
        'job': ['a-1', 'a-2', 'b-1'],
        'gpu': ['gpu-1', 'plain-1'],
        'disk': ['hdd-1', 'ssd-1'],
        'load': ['busy-1', 'calm-1'],
        'numa': ['far-1', 'near-1'],
    }.items():
        cloud.add_aggregate(zone, hosts, {'availability_zone': zone})
    return cloud


def _cases() -> Iterator[Case]:
    def flavor(specs: dict[str, str]) -> Flavor:
        return Flavor('demo', 4, 8 * _GIB, extra_specs=specs)

    yield Case('plain', 'gpu', flavor({}))
    yield Case(
        'SSD preferred',
        'disk',
        flavor({'trait:STORAGE_DISK_SSD': 'preferred'}),
    )
    yield Case('CPU pressure', 'load', flavor({}))
    yield Case('2 x VGPU=4', 'gpu', flavor({'resources:VGPU': '4'}), 2)
    yield Case(
        'pinned + GPU',
        'numa',
        flavor(
            {'hw:cpu_policy': 'dedicated', 'pci_passthrough:alias': 'gpu:1'}
        ),
    )
    yield Case(
        'job on one switch',
        'job',
        flavor({'rp_weigher:require': 'together(switch)'}),
        2,
    )


def run() -> list[BootRow]:
    stock = _boot_all(local_scheduler.STOCK)
    ours = _boot_all(local_scheduler.WITH_PLUGIN)
    return [
        BootRow(case.title, without[0], *with_plugin)
        for case, without, with_plugin in zip(
            _cases(), stock, ours, strict=True
        )
    ]


def _boot_all(weight_classes: list[str]) -> list[tuple[str, str]]:
    overrides: local_scheduler.Overrides = {
        'filter_scheduler': {
            'weight_classes': weight_classes,
            'enabled_filters': _FILTERS,
            'resource_provider_topology_levels': ['switch'],
        },
        'pci': {'alias': [json.dumps(_GPU_ALIAS)]},
    }
    results = []
    with local_scheduler.LocalScheduler(_cloud(), overrides) as scheduler:
        decisions = scheduler.record().decisions
        for case in _cases():
            decisions.clear()
            spec = scheduler.spec(case.flavor, availability_zone=case.zone)
            booted = scheduler.boot(spec, case.servers)
            results.append(
                (
                    '\n'.join(map(_where, booted)) or 'NoValidHost',
                    '\n'.join(map(_why, decisions)),
                )
            )
    return results


def _where(booted: local_scheduler.Booted) -> str:
    devices = sorted(booted.allocations.keys() - {booted.host})
    return ', '.join(devices) or booted.host


def _why(made: decision.Decision) -> str:
    if made.winner.score.candidate.host.path[0] and made.removed:
        host, cause = next(iter(made.removed.items()))
        return f'not {host}: {cause}'
    if made.runner_up is None:
        return f'best free device: {made.winner.score.reasons()["devices"]}'
    return f'{made.decided_by()}\n' + made.reason().replace('; ', '\n')
