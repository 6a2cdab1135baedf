"""Turns a described cloud into what --from-database would read of it."""

import copy

from rp_weigher.cloud import data
from rp_weigher.databases import decoding
from rp_weigher.databases import hosts
from rp_weigher.sandbox.compute import compute_nodes


def of(nova):
    """Of the cloud that a LocalScheduler has open, with its servers seated."""
    cloud = copy.deepcopy(nova.cloud)
    cloud.is_snapshot = cloud.is_from_database = True
    for host in cloud.hosts:
        compute = nova.computes[host.uuid]
        host.instances = list(compute.instances)
        host.numa_nodes = hosts._numa_nodes(compute.node.numa_topology)
        host.pci_pools = [
            _pool(pool.to_dict())
            for pool in compute.node.pci_device_pools
            if pool.count
        ]
    for server in cloud.servers.values():
        held = nova.computes[server.host].holding(server)
        guest = held.numa_topology
        server.cells = decoding.guest_cells(guest and guest._to_json())
        server.devices = list(map(_pool, held.devices))
        server.image_properties, server.ports = {}, []
        server.hints, server.has_share = server.hints or {}, False
        server.alias_requests = [
            data.AliasRequest(
                each.alias_name,
                each.count,
                list(map(hosts.texts, each.spec)),
                each.numa_policy,
            )
            for each in nova.spec_of(server).pci_requests.requests
        ]
    return cloud


def _pool(tags):
    pool = compute_nodes.objects.PciDevicePool.from_dict(tags)
    return data.PciPool(
        pool.vendor_id,
        pool.product_id,
        pool.count,
        pool.numa_node,
        hosts.texts(pool.tags),
    )
