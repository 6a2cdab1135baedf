"""Times every command on a mixed site, in seconds of CPU.

The site has general, NFV and GPU hosts in three zones, some under pressure.
Each command runs in a process of its own, so its time includes its start.
"""

import argparse
import os
import pathlib
import resource
import subprocess
import sys
import tempfile
from typing import Any

import yaml

CONF = """[filter_scheduler]
enabled_filters = ComputeFilter,ComputeCapabilitiesFilter,
    ImagePropertiesFilter,ServerGroupAntiAffinityFilter,
    ServerGroupAffinityFilter,AggregateInstanceExtraSpecsFilter,
    NUMATopologyFilter,PciPassthroughFilter
pci_in_placement = true
host_subset_size = 3
weight_classes = nova.scheduler.weights.all_weighers,rp_weigher.all_weighers

[pci]
alias = {"name": "a100", "vendor_id": "10de", "product_id": "20b5",
    "device_type": "type-PCI"}
"""
ZONES = 'az1', 'az2', 'az3'
_GENERAL = {
    'resources': {'VCPU': 64, 'MEMORY_MB': 524288},
    'allocation_ratios': {'VCPU': 4},
}
_VF = {'pci': '15b3:101e', 'type': 'type-VF', 'physical_network': 'physnet1'}
_A100 = {'pci': '10de:20b5', 'resources': {'CUSTOM_PCI_10DE_20B5': 1}}
_VGPU = {'resources': {'VGPU': 6}, 'traits': ['CUSTOM_A40_8Q']}
# Each with its aggregate, and its number in a zone of the small and of the
# large site.
HOSTS: dict[str, tuple[str, tuple[int, int], dict[str, Any]]] = {
    'gp': ('general', (4, 60), _GENERAL),
    'hot': ('general', (2, 6), _GENERAL | {'traits': ['CUSTOM_PRESSURE_CPU']}),
    'new': ('general', (2, 10), _GENERAL | {'traits': ['HW_CPU_X86_AVX512F']}),
    'nfv': (
        'nfv',
        (2, 15),
        {
            'resources': {'PCPU': 88, 'MEMORY_MB': 393216},
            'huge_pages': {'1GB': 160},
            'devices': [{'count': 32, **_VF}],
        },
    ),
    'a100': (
        'gpu',
        (2, 5),
        {
            'resources': {'VCPU': 128, 'MEMORY_MB': 1048576},
            'devices': [{'count': 4, **_A100}],
        },
    ),
    'vgpu': (
        'gpu',
        (2, 4),
        _GENERAL
        | {
            'allocation_ratios': {'VCPU': 2},
            'devices': [{'count': 2, **_VGPU}],
        },
    ),
}
_PINNED = {'hw:cpu_policy': 'dedicated', 'hw:mem_page_size': '1GB'}
# CPUs, GiB of memory, GB of disk, its share of the requests, and extra specs.
FLAVORS: dict[str, tuple[int, int, int, float, dict[str, str]]] = {
    'm1.small': (2, 4, 20, 36, {}),
    'm1.medium': (4, 8, 40, 30, {}),
    'm1.large': (8, 16, 80, 18, {}),
    'm1.xlarge': (16, 64, 160, 6, {}),
    'nfv.medium': (8, 16, 40, 3, _PINNED),
    'nfv.large': (24, 64, 40, 1, _PINNED),
    'g1.a100': (24, 192, 200, 1.5, {'pci_passthrough:alias': 'a100:1'}),
    'g4.a100': (96, 768, 200, 0.5, {'pci_passthrough:alias': 'a100:4'}),
    'g1.vgpu': (8, 32, 80, 4, {'resources:VGPU': '1'}),
}
# The flavor, the hosts, and the number in a zone of each site.
SERVERS = [
    ('m1.xlarge', 'gp', (8, 120)),
    ('m1.xlarge', 'hot', (4, 12)),
    ('m1.large', 'gp', (24, 360)),
    ('m1.large', 'hot', (20, 60)),
    ('m1.large', 'new', (2, 10)),
    ('m1.medium', 'gp', (40, 600)),
    ('m1.medium', 'hot', (32, 96)),
    ('m1.medium', 'new', (4, 20)),
    ('m1.small', 'gp', (48, 720)),
    ('m1.small', 'hot', (36, 108)),
    ('m1.small', 'new', (6, 30)),
    ('nfv.medium', 'nfv', (10, 75)),
    ('g1.a100', 'a100', (4, 10)),
    ('g1.vgpu', 'vgpu', (14, 28)),
]
# Whether it is the large one, and how many times that.
SITES = {'pool': (False, 1), '300': (True, 1), '3000': (True, 10)}
COMMANDS = {
    'check': 'check',
    'explain': 'explain --flavor m1.large',
    'refusal': 'explain --server ticket',
    'capacity': 'capacity --by zone',
    'mix': 'capacity --mix m1.large=4,m1.xlarge=1',
    'report': 'capacity --report review.html',
    'empty': 'plan empty az1-gp-1',
    'evacuate': 'plan evacuate az1-gp-1 --allow-rebuild',
    'room-for': 'plan room-for g4.a100 --allow-cold',
    'relieve': 'plan relieve',
    'balance': 'plan balance --max-moves 50',
    'consolidate': 'plan consolidate --max-moves 50',
    'maintain': 'plan maintain az1',
    'simulate': 'simulate --seeds 1 --jobs 1',
}
_MAIN = 'import sys, rp_weigher.cli.main as m; sys.exit(m.main())'


def describe(is_large: bool, times: int) -> dict[str, Any]:
    """The small site has one pool. The large one's hosts each report one."""
    hosts, servers, groups = [], list[dict[str, Any]](), {}
    disk = {'DISK_GB': 2_000_000 * times} if is_large else {}
    for zone in ZONES:
        for name, (aggregate, counts, build) in HOSTS.items():
            hosts.append(
                build
                | {
                    'name': f'{zone}-{name}',
                    'count': counts[is_large] * times,
                    'resources': build['resources'] | disk,
                    'reserved': {'MEMORY_MB': 16384},
                    'numa_nodes': 2,
                    'threads': 2,
                    'aggregates': [zone, aggregate],
                }
            )
        wanted: list[Any] = [
            (f, h, n[is_large] * times, {}) for f, h, n in SERVERS
        ]
        stopped = (2, 30)[is_large] * times
        wanted.append(('m1.medium', 'gp', stopped, {'state': 'stopped'}))
        for number in range(5 if is_large else 1):
            groups[f'{zone}-db{number}'] = 'anti-affinity'
            wanted.append(
                ('m1.large', 'gp', 3, {'group': f'{zone}-db{number}'})
            )
        servers += [
            {'name': f'{zone}-{n}', 'flavor': flavor, 'host': f'{zone}-{host}'}
            | {'count': count, 'zone': zone, **more}
            for n, (flavor, host, count, more) in enumerate(wanted)
        ]
    failed = {'flavor': 'g4.a100', 'state': 'error', 'zone': 'az2'}
    pool = {'disk_gb': 2_000_000, 'hosts': [each['name'] for each in hosts]}
    requests = (3000 if is_large else 300) * times
    return {
        'version': 3,
        'hosts': hosts,
        'aggregates': {zone: {'availability_zone': zone} for zone in ZONES},
        'shared_storage': [] if is_large else [{'name': 'ceph', **pool}],
        'flavors': {
            name: {'vcpus': cpus, 'ram_mb': gib * 1024, 'disk_gb': gb}
            | {'extra_specs': dict(specs)}
            for name, (cpus, gib, gb, _, specs) in FLAVORS.items()
        },
        'server_groups': groups,
        'servers': [*servers, {'name': 'ticket', **failed}],
        'workload': {
            'requests': requests,
            'lifetime': requests,
            'mix': {name: flavor[3] for name, flavor in FLAVORS.items()},
        },
    }


def write(site: str, directory: pathlib.Path) -> None:
    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    text = yaml.dump(describe(*SITES[site]), Dumper=Dumper, sort_keys=False)
    (directory / 'site.yaml').write_text(text)
    (directory / 'nova.conf').write_text(CONF)


def seconds(command: str, directory: pathlib.Path, timeout: float) -> str:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, files = used(), '--cloud site.yaml --config-file nova.conf'
    try:
        done = subprocess.run(
            [sys.executable, '-c', _MAIN, *f'{command} {files}'.split()],
            cwd=directory,
            env={'PYTHONPATH': os.getcwd(), **os.environ},
            capture_output=True,
            text=True,
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        return f'over {used() - before:.0f}'
    # A plan that falls short exits with 1 too, but it prints a result.
    if done.returncode and not done.stdout:
        sys.exit(f'{command} failed: {done.stderr}')
    return f'{used() - before:.1f}'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--sites', nargs='+', choices=SITES, default=SITES)
    parser.add_argument(
        '--only', nargs='+', choices=COMMANDS, default=COMMANDS
    )
    parser.add_argument('--timeout', type=float, default=600, help='seconds')
    args = parser.parse_args()
    for site in args.sites:
        with tempfile.TemporaryDirectory() as name:
            write(site, directory := pathlib.Path(name))
            for key in args.only:
                time = seconds(COMMANDS[key], directory, args.timeout)
                print(f'{site:5} {COMMANDS[key]:42} {time}', flush=True)


if __name__ == '__main__':
    main()
