"""``capacity``, ``explain``, ``plan`` and the real scheduler agree.

The clouds have zones, shared pools, a ``max_unit`` below the capacity, and
hosts above their capacity. The tools get a snapshot or a description, and the
scheduler gets the cloud as an operator and nova-compute would have made it.
"""

import copy
import random
import types

import pytest

from rp_weigher.cloud.data import Cloud, Flavor, Inventory, uuid_for
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.tests import commands
from rp_weigher.tests import migrations
from rp_weigher.tests import random_clouds
from rp_weigher.tests.functional.tools import described

# A host that reports a disk has it to itself.
CONF = f'{commands.ENABLED}[libvirt]\nimages_type = qcow2\n'
ZONES = 'east', 'west'
FLAVORS = {
    'small': Flavor('small', 4, 4096, 20),
    # Some hosts have the capacity for it, but too few CPUs.
    'wide': Flavor('wide', 6, 8192, 30),
}


def draw(rng, is_described):
    """A description can say nothing of a pool that is set up wrongly."""
    cloud, pools = Cloud(flavors=dict(FLAVORS)), {}
    for zone in ZONES:
        pool = rng.choice(['one', 'one', 'two', None])
        names = [f'{zone}{n}' for n in range(rng.choice([2, 2, 3]))]
        for name in names:
            totals = {'VCPU': rng.choice([4, 8]), 'MEMORY_MB': 32768}
            if not pool or (not is_described and rng.random() < 0.2):
                totals['DISK_GB'] = rng.choice([50, 200])
            cloud.add_host(
                name, {c: Inventory(n, max_unit=n) for c, n in totals.items()}
            )
            root = cloud.providers[uuid_for(name)]
            root.inventories['VCPU'].allocation_ratio = rng.choice([1.0, 2.0])
        aggregate = cloud.add_aggregate(
            zone, names, {'availability_zone': zone}
        )
        if pool:
            pools.setdefault(pool, []).append(aggregate)
    for name, aggregates in pools.items():
        pool = cloud.add_provider(
            name,
            {'DISK_GB': rng.choice([110, 170, 1000])},
            ['MISC_SHARES_VIA_AGGREGATE'],
        )
        pool.aggregates.add(link := uuid_for(f'link {name}'))
        for each in aggregates:
            if is_described or rng.random() < 0.6:
                pool.aggregates.add(each.uuid)
            for host in each.hosts:
                cloud.providers[uuid_for(host)].aggregates.add(link)
    for each in cloud.aggregates:
        for host in each.hosts[:2]:
            add_server(cloud, host, rng.choice([each.name, each.name, None]))
    if not is_described:
        # As after its ratio was lowered.
        name = rng.choice(['VCPU', 'MEMORY_MB'])
        held = cloud.providers[uuid_for('east1')].inventories[name]
        held.allocation_ratio = 0.5 * held.used / held.total
    return cloud


def disks_of(cloud, host):
    root = cloud.providers[host]
    return [
        each
        for each in cloud.providers.values()
        if 'DISK_GB' in each.inventories
        and (
            each is root or (each.traits and each.aggregates & root.aggregates)
        )
    ]


def add_server(cloud, host, zone):
    root = cloud.providers[uuid_for(host)]
    disk = disks_of(cloud, root.uuid)[0]
    allocations = {root.uuid: {'VCPU': 4, 'MEMORY_MB': 4096}}
    allocations.setdefault(disk.uuid, {})['DISK_GB'] = 20
    server = cloud.add_server(
        f'on-{host}',
        FLAVORS['small'],
        host,
        zone=zone,
        allocations=allocations,
    )
    [its] = [each for each in cloud.hosts if each.name == host]
    its.instances.append(server.uuid)
    for uuid, amounts in allocations.items():
        for name, amount in amounts.items():
            cloud.providers[uuid].inventories[name].used += amount


def description_of(cloud):
    zones = {host: a.name for a in cloud.aggregates for host in a.hosts}
    roots = [cloud.providers[host.uuid] for host in cloud.hosts]
    return {
        'version': 3,
        'hosts': [
            {
                'name': root.name,
                'resources': {c: i.total for c, i in root.inventories.items()},
                'allocation_ratios': {
                    'VCPU': root.inventories['VCPU'].allocation_ratio
                },
                'aggregates': [zones[root.name]],
            }
            for root in roots
        ],
        'aggregates': {a.name: a.metadata for a in cloud.aggregates},
        'shared_storage': [
            {
                'name': pool.name,
                'disk_gb': pool.inventories['DISK_GB'].total,
                'hosts': [
                    r.name for r in roots if r.aggregates & pool.aggregates
                ],
            }
            for pool in cloud.providers.values()
            if pool.traits
        ],
        'flavors': {
            name: {'vcpus': f.vcpus, 'ram_mb': f.ram_mb, 'disk_gb': f.disk_gb}
            for name, f in FLAVORS.items()
        },
        'servers': [
            described.server(s.name, 'small', cloud.providers[s.host].name)
            | ({'zone': s.zone} if s.zone else {})
            for s in cloud.servers.values()
        ],
    }


def boots(nova, cloud, flavor, zone):
    """The hosts of the servers that boot, one at a time."""
    nova.load(copy.deepcopy(cloud))
    hosts = []
    while booted := nova.boot(nova.spec(flavor, availability_zone=zone)):
        hosts.append(booted[0].host)
    return hosts


@pytest.mark.parametrize('seed', random_clouds.seeds(4))
def test_on_zones_pools_and_hosts_at_their_limits(seed, tmp_path):
    rng, is_described = random.Random(seed), bool(seed % 2)
    cloud = draw(rng, is_described)
    given = description_of(cloud) if is_described else cloud

    def run(*arguments):
        return described.run(tmp_path, given, *arguments, conf=CONF)

    rows = run('capacity', '--by', 'zone').json()
    ranked = {}
    for zone in ZONES:
        explained = run(
            'explain', '--flavor=wide', '--availability-zone', zone
        )
        ranked[zone] = {r['Host'] for r in explained.json() if r['Rank']}
    steps = run('plan', 'empty', 'east0').json()

    path = str(tmp_path / 'nova.conf')
    with local_scheduler.LocalScheduler(cloud, config_files=[path]) as nova:
        for row in rows:
            zone = row['Scope'] if row['Scope'] in ZONES else None
            hosts = boots(nova, cloud, FLAVORS[row['Flavor']], zone)
            if 'the choice of disks' in row['Unknown']:
                assert any(
                    len(disks_of(cloud, h.uuid)) > 1 for h in cloud.hosts
                )
            else:
                assert (row['Fits'], row['Exact']) == (len(hosts), True), row
            if zone and row['Flavor'] == 'wide':
                assert set(hosts) <= ranked[zone]
                assert bool(hosts) == bool(ranked[zone])

        nova.load(copy.deepcopy(cloud))
        for step in steps:
            name, source, target = step['Server'], step['From'], step['To']
            assert migrations.migrate(nova, move(name, source, target))
        # The plan leaves it only if the scheduler has no host for it.
        if 'on-east0' not in [step['Server'] for step in steps]:
            for host in cloud.hosts[1:]:
                step = move('on-east0', 'east0', host.name)
                assert not migrations.migrate(nova, step)


def move(server, source, target):
    uuid = uuid_for(f'server {server}')
    return types.SimpleNamespace(uuid=uuid, source=source, target=target)
