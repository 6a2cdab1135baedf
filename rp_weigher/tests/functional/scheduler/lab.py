"""Short ways to describe a cloud and boot on it through the real scheduler."""

import importlib.util
import inspect
import json
import pathlib
import random
import re
import types

from nova import objects

from rp_weigher.cloud.data import Cloud, Flavor, NumaNode, PciPool, uuid_for
from rp_weigher.sandbox.nova import local_scheduler

GIB = 1024
GPU_CLASS = 'CUSTOM_PCI_10DE_2330'
VF_CLASS = 'CUSTOM_PCI_15B3_101E'
GPU = {'vendor_id': '10de', 'product_id': '2330'}
VF = {'vendor_id': '15b3', 'product_id': '101e'}
PINNED = {'hw:cpu_policy': 'dedicated'}

_FILTERS = [
    'ComputeFilter',
    'ComputeCapabilitiesFilter',
    'NUMATopologyFilter',
    'PciPassthroughFilter',
]


def scheduler(
    cloud,
    stock=False,
    alone=False,
    pci_in_placement=True,
    nova=None,
    novas=None,
    **ours,
):
    """Keywords are our options, without their prefix.

    ``novas`` are Nova's own in the same section; ``nova`` replaces sections.
    """
    classes = local_scheduler.WITH_PLUGIN
    if stock:
        classes = local_scheduler.STOCK
    elif alone:
        classes = ['rp_weigher.all_weighers']
    aliases = [{'name': 'gpu', **GPU}, {'name': 'vf', **VF}]
    return local_scheduler.LocalScheduler(
        cloud,
        {
            'filter_scheduler': {
                'weight_classes': classes,
                'enabled_filters': _FILTERS,
                'pci_in_placement': pci_in_placement,
                **(novas or {}),
                **{f'resource_provider_{k}': v for k, v in ours.items()},
            },
            'pci': {'alias': [json.dumps(alias) for alias in aliases]},
            **(nova or {}),
        },
    )


def flavor(specs=None, vcpus=2, ram_gib=4, disk_gb=0):
    return Flavor('flavor', vcpus, ram_gib * GIB, disk_gb, dict(specs or {}))


def boot(cloud, wanted=None, count=1, spec=None, **options):
    """The servers of one request; ``spec`` goes into its RequestSpec."""
    with scheduler(cloud, **options) as nova:
        return nova.boot(nova.spec(wanted or flavor(), **spec or {}), count)


def winner(cloud, wanted=None, **options):
    booted = boot(cloud, wanted, **options)
    return booted[0].host if booted else None


def in_turn(cloud, flavors, **options):
    """The host of each request, one after another; None if refused."""
    with scheduler(cloud, **options) as nova:
        results = [nova.boot(nova.spec(each)) for each in flavors]
    return [booted[0].host if booted else None for booted in results]


def standings(cloud, wanted=None, **options):
    with scheduler(cloud, **options) as nova:
        decisions = nova.record().decisions
        nova.boot(nova.spec(wanted or flavor()))
    return {standing.host: standing for standing in decisions[0].standings}


def devices(booted):
    return sorted(booted.allocations.keys() - {booted.host})


def size(vcpus=32, ram_gib=128, used=0.0):
    ram = ram_gib * GIB
    return {
        'VCPU': (vcpus, int(vcpus * used)),
        'MEMORY_MB': (ram, int(ram * used)),
        'DISK_GB': (vcpus * 50, int(vcpus * 50 * used)),
    }


def cloud_of(**hosts):
    """Each host is its inventories, or (inventories, traits)."""
    cloud = Cloud()
    for name, host in hosts.items():
        cloud.add_host(name, *(host if isinstance(host, tuple) else [host]))
    return cloud


def add_numa_host(cloud, name, free_pcpus, ram_gib=128, pcpus=16, sockets=()):
    ram = ram_gib * GIB
    total = pcpus * len(free_pcpus)
    return cloud.add_host(
        name,
        {'PCPU': (total, total - sum(free_pcpus)), 'MEMORY_MB': ram},
        ['COMPUTE_SOCKET_PCI_NUMA_AFFINITY'],
        numa_nodes=[
            NumaNode(
                ram // len(free_pcpus),
                pcpus,
                pcpus_used=pcpus - free,
                socket=sockets[number] if sockets else number,
            )
            for number, free in enumerate(free_pcpus)
        ],
    )


def add_pci(
    cloud, host, name, node=None, kind=GPU, total=1, used=0, tracked=True, **kw
):
    """A device with its pool and, if ``tracked``, its provider."""
    tags = kw.pop('tags', {})
    if tracked:
        resource_class = GPU_CLASS if kind is GPU else VF_CLASS
        provider = cloud.add_provider(
            name, {resource_class: (total, used)}, parent=host, **kw
        )
        tags = {'rp_uuid': provider.uuid}
    if used < total:
        owner = next(each for each in cloud.hosts if each.name == host)
        owner.pci_pools.append(
            PciPool(
                **kind,
                count=total - used,
                numa_node=node,
                tags={'address': name, **tags},
            )
        )


def group(suffix, **resources):
    """A request group from outside the flavor: a port's, or Cyborg's."""
    objects.register_all()
    return objects.RequestGroup(requester_id=suffix, resources=resources)


def spy_on_candidates(nova):
    """A list of the candidates that Nova's filters were last given."""
    hosts, seen = nova.manager.host_manager, []
    get_filtered_hosts = hosts.get_filtered_hosts

    def spy(states, *args):
        states = list(states)
        seen[:] = [c for state in states for c in state.allocation_candidates]
        return get_filtered_hosts(states, *args)

    hosts.get_filtered_hosts = spy
    return seen


def server_group(policy, members=()):
    return types.SimpleNamespace(policy=policy, members=list(members))


def boot_members(nova, wanted, group, count=1, **spec):
    """As nova-api would: the new servers join the group first."""
    first = len(group.members)
    uuids = [uuid_for(f'member {first + number}') for number in range(count)]
    joined = nova.server_group(group.policy, group.members + uuids)
    spec = nova.spec(wanted, instance_group=joined, **spec)
    selected = nova.select(spec.obj_clone(), uuids)
    group.members += uuids[: len(selected)]
    return [
        nova.start(spec.obj_clone(), uuid, choices[0])
        for uuid, choices in zip(uuids, selected, strict=False)
    ]


def first_choices(cloud, times, wanted=None, **options):
    """The hosts of many requests that all see one state."""
    random.seed(1)
    with scheduler(cloud, **options) as nova:
        nova.manager.placement_client.claim_resources = lambda *_, **__: True
        spec = nova.spec(wanted or flavor())
        return {
            nova.select(spec.obj_clone(), [uuid_for('server')])[0][0].nodename
            for _ in range(times)
        }


def spy_on_placement(nova):
    """A list of Nova's queries for candidates, each with Placement's own."""
    client, asked = nova.manager.placement_client, []
    get = client.get

    def spy(url, **details):
        response = get(url, **details)
        if url.startswith('/allocation_candidates'):
            asked.append((url, response.json().get('allocation_requests', [])))
        return response

    client.get = spy
    return asked


def suffixed_groups(url):
    return len(re.findall(r'[?&]resources[^=]', url))


def essence(claim):
    """Equal for claims that differ only in the order of their parts."""
    mappings = {group: sorted(p) for group, p in claim['mappings'].items()}
    return json.dumps([claim['allocations'], mappings], sort_keys=True)


def edited(novas_class, directory, old, new):
    """The class from a copy of its module, with one piece of text replaced."""
    source = pathlib.Path(inspect.getfile(novas_class)).read_text()
    assert source.count(old) == 1
    path = directory / 'edited.py'
    path.write_text(source.replace(old, new))
    spec = importlib.util.spec_from_file_location('edited', path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, novas_class.__name__)
