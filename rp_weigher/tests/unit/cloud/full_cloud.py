"""A cloud in which every field of data.py is set somewhere.

Every name that --anonymize must hide has "acme" in it.
"""

from rp_weigher.cloud import data

CELL = data.uuid_for('cell')
PROJECT = 'acme0000000000000000000000000001'


def build():
    cloud = as_of_version_3()
    server = next(iter(cloud.servers.values()))
    server.is_locked = server.has_encrypted_volume = True
    server.tags = ['acme-licensed']
    cloud.hosts[0].images_type = 'rbd'
    cloud.hosts[0].load, server.load = 0.72, 0.9
    server.moved_at, server.moved_from = 1767160000.0, cloud.hosts[1].uuid
    return cloud


def as_of_version_3():
    cloud = as_of_version_2()
    server = next(iter(cloud.servers.values()))
    server.has_share = True
    server.reservation_id, server.launch_index = 'r-acme1234', 1
    cloud.flavor_access = {'acme.nfv': [PROJECT]}
    server.alias_requests = [
        data.AliasRequest('vf', 1, [{'vendor_id': '8086'}], 'required')
    ]
    move, source = data.uuid_for('move'), cloud.hosts[1].uuid
    cloud.migrations.append(
        data.Migration(move, server.uuid, source, server.host, 'finished')
    )
    cloud.other_allocations[move] = {source: {'VCPU': 2}}
    return cloud


def as_of_version_2():
    cloud = data.Cloud(
        is_from_database=True,
        down_cells=['acme-west'],
        history=(1_767_139_200.0, 1_767_225_600.0),
    )
    host = _add_host(cloud)
    cloud.add_host(
        'acme2', {'VCPU': 8, 'MEMORY_MB': 8192}, is_enabled=False, is_up=False
    )
    cloud.add_aggregate(
        'acme-rack', ['acme1'], {'availability_zone': 'acme-east'}
    )
    flavor = cloud.flavors['acme.nfv'] = data.Flavor(
        'acme.nfv', 2, 2048, 10, {'hw:cpu_policy': 'dedicated'}, 5, 512
    )
    group = cloud.add_server_group('acme-db', 'anti-affinity', 2)
    server = _add_server(cloud, flavor, group)
    host.instances = [server.uuid, data.uuid_for('unlisted')]
    failed = cloud.add_server('acme-failed', flavor, 'acme1', state='error')
    failed.host = None
    cloud.deleted.append(
        data.Server(
            data.uuid_for('gone'),
            'acme-gone',
            data.Flavor('acme.retired'),
            host.uuid,
            state='deleted',
            created_at=1_767_100_000.0,
            deleted_at=1_767_200_000.0,
        )
    )
    return cloud


def _pool(count):
    tags = {
        'dev_type': 'type-VF',
        'physical_network': 'physnet1',
        'rp_uuid': data.uuid_for('acme1_0000:81:00.0'),
    }
    return data.PciPool('8086', '154c', count, 0, tags)


def _add_host(cloud):
    node = data.NumaNode(
        8192,
        pcpus=4,
        vcpus=2,
        memory_mb_used=2048,
        pcpus_used=3,
        vcpus_used=1,
        threads_per_core=2,
        socket=0,
        huge_pages={2048: (2048, 1024)},
        number=0,
        cpus=data.CpuLayout(
            [0, 3], [1, 2, 4, 5], [1, 2, 4], [[0, 3], [1, 4], [2, 5]]
        ),
        pages={4: (1048576, 0, 0), 2048: (2048, 1024, 16)},
        physnets=['physnet1'],
        is_tunneled=True,
    )
    host = cloud.add_host(
        'acme1',
        {
            'VCPU': data.Inventory(2, 1, 4.0),
            'PCPU': (4, 3),
            'MEMORY_MB': data.Inventory(8192, 2048, 1.0, 512, 2, 8192, 2),
        },
        ['COMPUTE_NODE'],
        numa_nodes=[node],
        pci_pools=[_pool(6)],
        hypervisor_type='ch',
        hypervisor_version=8002000,
        reported={'free_ram_mb': -1},
        service_version=66,
        cell=CELL,
        stats={'failed_builds': '1', f'num_proj_{PROJECT}': '1'},
        cpu_info='{"arch": "x86_64"}',
        supported_instances=[['x86_64', 'kvm', 'hvm']],
        metrics='[]',
        allocation_ratios={'cpu': 16.0},
    )
    cloud.add_provider(
        'acme1_0000:81:00.0', {'CUSTOM_VF': (8, 2)}, (), 'acme1'
    )
    return host


def _add_server(cloud, flavor, group):
    port = data.uuid_for('port')
    bandwidth = data.RequestGroup(port, {'NET_BW_EGR_KILOBIT_PER_SEC': 10})
    return cloud.add_server(
        'acme-db1',
        flavor,
        'acme1',
        allocations={
            data.uuid_for('acme1'): {'PCPU': 3, 'MEMORY_MB': 2048},
            data.uuid_for('acme1_0000:81:00.0'): {'CUSTOM_VF': 2},
        },
        state='stopped',
        task='powering-on',
        zone='acme-east',
        group=group.uuid,
        project_id=PROJECT,
        boots_from_volume=True,
        created_at=1_767_150_000.0,
        image_properties={'hw_cpu_thread_policy': 'prefer'},
        image_id=data.uuid_for('image'),
        disk_format='qcow2',
        hints={'different_host': [data.uuid_for('unlisted')]},
        ports=[
            data.Port(
                port,
                'direct',
                {'physical_network': 'physnet1'},
                'required',
                [bandwidth],
            )
        ],
        physnets=['physnet1'],
        is_tunneled=True,
        device_groups=[
            data.RequestGroup(
                'device_profile_0', {'FPGA': 1}, ['CUSTOM_A'], ['CUSTOM_B']
            )
        ],
        cells=[data.GuestCell(0, 2048, 1, [1, 4], [2], 2048, 'prefer')],
        devices=[_pool(2)],
    )
