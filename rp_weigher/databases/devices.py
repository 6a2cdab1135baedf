"""The PCI devices and the ports that servers hold."""

import collections
from collections.abc import Iterable, Mapping, Sequence
import json
from typing import Any

from nova.db.main import models
import os_traits
import sqlalchemy as sa

from rp_weigher.cloud import residents
from rp_weigher.cloud.data import (
    AliasRequest,
    Json,
    PciPool,
    Port,
    Provider,
    RequestGroup,
)
from rp_weigher.databases import hosts

_VNIC_TYPES = {'type-PF': 'direct-physical', 'vdpa': 'vdpa'}
# What both a request and a pool may say of a device.
_ASKED_TAGS = (
    'physical_network',
    'trusted',
    'remote_managed',
    'live_migratable',
)
_OWN_TAGS = ('parent_ifname', 'rp_uuid', 'managed', 'live_migratable')


def in_use(database: Any) -> dict[tuple[str, int], list[Any]]:
    """The rows, by their server's UUID and their node's id."""
    table = models.PciDevice.__table__
    found = collections.defaultdict(list)
    for row in database.execute(
        sa.select(table)
        .filter_by(deleted=0)
        .where(table.c.instance_uuid.is_not(None))
        .order_by('address')
    ):
        found[row.instance_uuid, row.compute_node_id].append(row)
    return found


def pools(
    rows: Iterable[Any],
    node: hosts.NodeRecord,
    requests: Sequence[Any],
    providers: Mapping[str, str],
) -> list[PciPool]:
    """``providers`` has each provider's UUID by its name."""
    found: list[PciPool] = []
    for row in rows:
        taken = PciPool(row.vendor_id, row.product_id, 1, row.numa_node)
        tags = _tags_in_pool(row, node.host.pci_pools)
        taken.tags = tags or _tags_rebuilt(row, node, requests, providers)
        for pool in found:
            if {**vars(pool), 'count': 1} == vars(taken):
                pool.count += 1
                break
        else:
            found.append(taken)
    return found


def _tags_in_pool(row: Any, free: Iterable[PciPool]) -> dict[str, str] | None:
    """Nova pools the devices of one kind that have one parent."""
    for pool in free:
        if (
            (pool.vendor_id, pool.product_id)
            == (row.vendor_id, row.product_id)
            and pool.tags.get('dev_type') == row.dev_type
            and pool.tags.get('address') == (row.parent_addr or row.address)
        ):
            return dict(pool.tags)
    return None


def _tags_rebuilt(
    row: Any,
    node: hosts.NodeRecord,
    requests: Sequence[Any],
    providers: Mapping[str, str],
) -> dict[str, str]:
    """Nova forgets a pool once it is empty.

    Tags come from the compute node's device_spec, which is not here. The
    device has those that Nova stored with it, and those that it was asked for.
    """
    address = row.parent_addr or row.address
    tags = {'dev_type': row.dev_type, 'address': address}
    if row.dev_type != 'type-PCI':
        tags['remote_managed'] = 'false'
    for request in requests:
        if request.request_id == row.request_id:
            first, *others = map(hosts.texts, request.spec)
            for key in first.keys() & _ASKED_TAGS:
                if all(other.get(key) == first[key] for other in others):
                    is_name = key == 'physical_network'
                    tags[key] = first[key] if is_name else first[key].lower()
    stored = hosts.texts(json.loads(row.extra_info or '{}'))
    tags |= {key: stored[key] for key in _OWN_TAGS if key in stored}
    if uuid := providers.get(f'{node.name}_{address.upper()}'):
        tags.setdefault('rp_uuid', uuid)
    return tags


def alias_requests(requests: Sequence[Any]) -> list[AliasRequest]:
    """Less the providers that the scheduler chose for them."""
    return [
        AliasRequest(
            request.alias_name,
            request.count,
            [
                {k: v for k, v in hosts.texts(spec).items() if k != 'rp_uuids'}
                for spec in request.spec
            ],
            hosts.field(request, 'numa_policy'),
        )
        for request in requests
        if request.alias_name
    ]


def ports(
    vifs: Sequence[Json],
    requests: Sequence[Any],
    held: residents.Allocations,
    providers: Mapping[str, Provider],
) -> list[Port]:
    """Those with a PCI device or a QoS policy."""
    found: dict[str, Port] = {}
    for request in requests:
        if request.alias_name is None:
            spec = hosts.texts(request.spec[0])
            uuid = request.requester_id or request.request_id
            vnic_type = _VNIC_TYPES.get(spec.get('dev_type', ''), 'direct')
            found[uuid] = Port(uuid, vnic_type, spec, request.numa_policy)
    sharing = collections.defaultdict(list)
    for vif in vifs:
        allocation = (vif.get('profile') or {}).get('allocation') or {}
        if isinstance(allocation, str):
            allocation = {vif['id']: allocation}
        if allocation or vif['id'] in found:
            port = found.setdefault(vif['id'], Port(vif['id']))
            port.vnic_type = vif.get('vnic_type') or port.vnic_type
            for requester, provider in allocation.items():
                port.groups.append(RequestGroup(requester))
                sharing[provider].append((port, port.groups[-1]))
    for provider, users in sharing.items():
        for number, (port, group) in enumerate(users):
            group.resources = _share(
                held.get(provider, {}), number, len(users)
            )
            if group.resources:
                group.required = _traits(port, providers[provider])
    for port in found.values():
        port.groups = [group for group in port.groups if group.resources]
    return list(found.values())


def _share(
    amounts: Mapping[str, int], number: int, among: int
) -> dict[str, int]:
    """Only Neutron knows how ports on one provider divide its allocation."""
    shares = {
        name: amount // among + (number < amount % among)
        for name, amount in amounts.items()
        if name.startswith('NET_')
    }
    return {name: share for name, share in shares.items() if share}


def _traits(port: Port, provider: Provider) -> list[str]:
    """As Neutron asks. A provider of bandwidth is on one physical network."""
    physnets = (t for t in provider.traits if t.startswith('CUSTOM_PHYSNET'))
    vnic_type = os_traits.normalize_name(f'VNIC_TYPE_{port.vnic_type}')
    return [*sorted(physnets), vnic_type]
