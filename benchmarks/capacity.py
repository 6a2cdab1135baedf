"""Times ``rp-weigher capacity`` on a large cloud of NFV and GPU hosts.

The cloud has three builds of host, each loaded at random with the flavors that
are counted. The time is the command's own, from its start to its table.
"""

import argparse
import itertools
import json
import os
import pathlib
import random
import subprocess
import sys
import tempfile
from typing import Any

import yaml

CONF = """[filter_scheduler]
weight_classes = nova.scheduler.weights.all_weighers,rp_weigher.all_weighers
enabled_filters = ComputeFilter,ComputeCapabilitiesFilter,NUMATopologyFilter,
    PciPassthroughFilter,ServerGroupAntiAffinityFilter
pci_in_placement = true
resource_provider_topology_levels = rack

[pci]
alias = {"name": "gpu", "vendor_id": "10de", "product_id": "2330"}
alias = {"name": "vf", "vendor_id": "15b3", "product_id": "101e"}
"""
_GPU = {'pci': '10de:2330', 'resources': {'CUSTOM_PCI_10DE_2330': 1}}
_VF = {'pci': '15b3:101e', 'resources': {'CUSTOM_PCI_15B3_101E': 8}}
_PINNED = {'hw:cpu_policy': 'dedicated'}
_ALIAS = 'pci_passthrough:alias'
# Each has its CPU class, its devices, and the extra specs of its flavors.
BUILDS: dict[str, tuple[str, list[Any], list[dict[str, str]]]] = {
    'general': (
        'VCPU',
        [{'count': 2, 'resources': {'VGPU': 8}}],
        [{}, {'hw:numa_nodes': '1'}, {'resources:VGPU': '1'}],
    ),
    'nfv': (
        'PCPU',
        [{'count': 2, **_VF}],
        [
            _PINNED,
            _PINNED | {'hw:numa_nodes': '2'},
            _PINNED | {_ALIAS: 'vf:1'},
        ],
    ),
    'gpu': (
        'PCPU',
        [{'count': 8, **_GPU}, {'count': 2, **_VF}],
        [
            _PINNED | {_ALIAS: 'gpu:1'},
            _PINNED | {_ALIAS: 'gpu:2', 'group_policy': 'none'},
            _PINNED
            | {_ALIAS: 'gpu:2', 'group_policy': 'none', 'hw:numa_nodes': '2'},
            _PINNED
            | {
                _ALIAS: 'gpu:1,vf:1',
                'rp_weigher:require': 'same_numa(pci.gpu:pci.vf)',
            },
        ],
    ),
}
SIZES = (2, 4, 8, 12, 16)
RACK = 20


def describe(hosts: int, seed: int) -> dict[str, Any]:
    chance = random.Random(seed)
    cloud: dict[str, Any] = {
        'version': 2,
        'hosts': [],
        'servers': [],
        'flavors': {},
        'aggregates': {},
    }
    for build, (_, _, kinds) in BUILDS.items():
        for (number, specs), cpus in itertools.product(
            enumerate(kinds), SIZES
        ):
            cloud['flavors'][f'{build}{number}.{cpus}'] = {
                'vcpus': cpus,
                'ram_mb': cpus * 4096,
                'extra_specs': dict(specs),
            }
    for number in range(hosts):
        build, rack = chance.choice(list(BUILDS)), f'rack{number // RACK}'
        cpu_class, devices, _ = BUILDS[build]
        cloud['aggregates'][rack] = {'rack': rack}
        cloud['hosts'].append(
            {
                'name': f'host{number}',
                'resources': {cpu_class: 96, 'MEMORY_MB': 512 * 1024},
                'numa_nodes': 2,
                'devices': [json.loads(json.dumps(d)) for d in devices],
                'aggregates': [rack],
            }
        )
        own = [name for name in cloud['flavors'] if name.startswith(build)]
        # So few always fit.
        for place in range(chance.randint(0, 3 if build == 'gpu' else 5)):
            cloud['servers'].append(
                {
                    'name': f'server{number}.{place}',
                    'flavor': chance.choice(own),
                    'host': f'host{number}',
                }
            )
    return cloud


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--hosts', type=int, default=1000)
    parser.add_argument('--seed', type=int, default=0)
    args, passed_on = parser.parse_known_args()
    cloud = describe(args.hosts, args.seed)
    with tempfile.TemporaryDirectory() as directory:
        path, conf = (pathlib.Path(directory, n) for n in ('c.yaml', 'n.conf'))
        path.write_text(yaml.safe_dump(cloud))
        conf.write_text(CONF)
        program = pathlib.Path(sys.executable).with_name('rp-weigher')
        files = ['--cloud', str(path), '--config-file', str(conf)]
        table = subprocess.check_output(
            [program, 'capacity', *files, '--by=rack', '-fjson', *passed_on]
        )
    rows = [row for row in json.loads(table) if row['Scope'] == 'cloud']
    for row in rows:
        print(row['Flavor'], row['Fits'], row['Limited by'])
    spent = os.times()
    print(
        f'{args.hosts} hosts, {len(cloud["servers"])} servers, '
        f'{len(rows)} flavors: '
        f'{spent.children_user + spent.children_system:.1f} s of CPU'
    )


if __name__ == '__main__':
    main()
