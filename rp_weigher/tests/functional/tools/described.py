"""Runs ``capacity`` and ``plan`` on a cloud that is described in a line."""

import yaml

from rp_weigher.tests import commands

CONF = f"""{commands.ENABLED}
enabled_filters = ComputeFilter,ComputeCapabilitiesFilter,
    ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter,
    NUMATopologyFilter,PciPassthroughFilter
resource_provider_topology_levels = rack

[pci]
alias = {{"name": "gpu", "vendor_id": "10de", "product_id": "2330"}}
"""
GPU = '10de:2330'


def host(name, vcpus=8, **details):
    resources = {'VCPU': vcpus, 'MEMORY_MB': 65536}
    return {'name': name, 'resources': resources, **details}


def flavor(vcpus, specs=(), ram_mb=1024):
    return {'vcpus': vcpus, 'ram_mb': ram_mb, 'extra_specs': dict(specs)}


def server(name, flavor, host, **details):
    return {'name': name, 'flavor': flavor, 'host': host, **details}


def description(hosts, servers=(), flavors=(), **rest):
    """The flavors c1 to c8 have that many CPUs, and as many GiB."""
    sized = {f'c{n}': flavor(n, ram_mb=n * 1024) for n in range(1, 9)}
    return {
        'version': 4,
        'hosts': hosts,
        'flavors': sized | dict(flavors),
        'servers': list(servers),
        **rest,
    }


def run(directory, cloud, *arguments, form='json', conf=CONF):
    """``cloud`` is a description, or a Cloud to save as a snapshot."""
    if isinstance(cloud, dict):
        path = commands.write(directory / 'cloud.yaml', yaml.safe_dump(cloud))
    else:
        path = commands.save(cloud, directory / 'cloud.json')
    return commands.run(
        *(*arguments, '-f', form, '--cloud', path),
        *('--config-file', commands.write(directory / 'nova.conf', conf)),
    )
