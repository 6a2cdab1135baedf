"""Gives a cloud more hosts and flavors, for ``--add`` and ``--enable``."""

import collections
from collections.abc import Iterable, Sequence
import dataclasses

import os_traits

from rp_weigher import exceptions
from rp_weigher.cloud import description
from rp_weigher.cloud.data import Cloud, Host, Inventory, Provider
from rp_weigher.documents import yaml_file

# Traits that nova-compute reports by itself, so that no description has them.
_REPORTED = 'COMPUTE_', 'OWNER_', 'HW_CPU_', 'HW_ARCH_'
_DESCRIBED = os_traits.COMPUTE_STATUS_DISABLED, os_traits.HW_CPU_HYPERTHREADING
# Of a Host, likewise.
_SOFTWARE = (
    'hypervisor_type hypervisor_version service_version cell cpu_info '
    'supported_instances'
)


def add(cloud: Cloud, paths: Sequence[str]) -> Cloud:
    """Changes the cloud. Raises Error."""
    old = list(cloud.hosts)
    for path in paths:
        with exceptions.naming(path):
            if not yaml_file.is_yaml(path):
                raise ValueError('--add takes a description, in a .yaml file')
            document = description.checked(yaml_file.load(path))
            if 'hosts' in document:
                _join(cloud, description.build_part(document), old)
            else:
                _add_flavors(
                    cloud, Cloud(flavors=description.build_flavors(document))
                )
    return cloud


def enable(cloud: Cloud, names: Iterable[str]) -> Cloud:
    """Counts these hosts and aggregates as enabled. Raises Error."""
    for place in cloud.hosts_named(names):
        host = cloud.hosts[place]
        if not host.is_enabled:
            host.is_enabled = True
            root = cloud.providers[host.uuid]
            root.traits.discard(os_traits.COMPUTE_STATUS_DISABLED)
            cloud.to_enable[host.uuid] = host.name
    return cloud


def _add_flavors(cloud: Cloud, new: Cloud) -> None:
    for name, flavor in new.flavors.items():
        if cloud.flavors.setdefault(name, flavor) != flavor:
            raise ValueError(
                f'the cloud has another flavor {name!r}: rename this'
            )


def _join(cloud: Cloud, new: Cloud, old: Sequence[Host]) -> None:
    _add_flavors(cloud, new)
    pools = [_join_pool(cloud, new, p) for p in description.pools(new)]
    taken = {p.name for p in cloud.providers.values()}
    taken |= {host.name for host in cloud.hosts}
    clashes = taken & {p.name for p in new.providers.values()}
    clashes |= {
        new.servers[u].name for u in new.servers.keys() & cloud.servers
    }
    if clashes:
        raise ValueError(
            f'the cloud has a {min(clashes)!r} already: rename this'
        )
    known = len(cloud.aggregates)
    _join_aggregates(cloud, new)
    if cloud.is_snapshot and old:
        _complete(cloud, new, old)
    cloud.providers |= new.providers
    cloud.hosts += new.hosts
    cloud.servers |= new.servers
    cloud.server_groups |= new.server_groups
    cloud.dealt_among |= new.dealt_among
    for pool in pools:
        # A snapshot shows which of its own zones its pools are in.
        is_real = cloud.is_snapshot and pool.uuid not in new.providers
        aggregates = cloud.aggregates[known:] if is_real else cloud.aggregates
        description.join_zones(cloud, pool, aggregates)


def _join_pool(cloud: Cloud, new: Cloud, pool: Provider) -> Provider:
    """One that has the name of one of the cloud's is that one."""
    known = {each.name: each for each in description.pools(cloud)}
    if not (same := known.get(pool.name)):
        return pool
    size = same.inventories.get('DISK_GB', Inventory(0)).total
    if size != pool.inventories['DISK_GB'].total:
        raise ValueError(
            f"the cloud's pool {pool.name!r} has {size} GB: write that as "
            f'its disk_gb to join it, or rename this'
        )
    same.aggregates |= new.providers.pop(pool.uuid).aggregates
    return same


def _join_aggregates(cloud: Cloud, new: Cloud) -> None:
    """One that has the name of one of the cloud's is that one."""
    known = {each.name: each for each in cloud.aggregates}
    for each in new.aggregates:
        if not (same := known.get(each.name)):
            cloud.aggregates.append(each)
            continue
        for key, _ in each.metadata.items() - same.metadata.items():
            raise ValueError(
                f"the cloud's aggregate {each.name!r} does not have that "
                f'{key}: leave its metadata out, or rename it'
            )
        same.hosts = [*same.hosts, *each.hosts]
        for provider in new.providers.values():
            if each.uuid in provider.aggregates:
                provider.aggregates ^= {each.uuid} ^ {same.uuid}


def _complete(cloud: Cloud, new: Cloud, old: Sequence[Host]) -> None:
    """New hosts run the software of those that they share aggregates with."""
    old = [h for h in old if h.hypervisor_type.lower() != 'ironic'] or old
    shows_hardware = cloud.is_from_database or any(
        host.numa_nodes or host.pci_pools for host in old
    )
    members = collections.defaultdict[str, list[Host]](list)
    for host in old:
        for uuid in cloud.providers[host.uuid].aggregates:
            members[uuid].append(host)
    for number, host in enumerate(new.hosts):
        root = new.providers[host.uuid]
        groups = (members[uuid] for uuid in sorted(root.aggregates))
        peers = min(filter(None, groups), key=len, default=old)
        shared = set.intersection(
            *(cloud.providers[p.uuid].traits for p in peers)
        )
        root.traits |= {
            t
            for t in shared
            if t.startswith(_REPORTED) and t not in _DESCRIBED
        }
        newest = max(peers, key=lambda peer: peer.hypervisor_version)
        fields = {name: getattr(newest, name) for name in _SOFTWARE.split()}
        if not shows_hardware:
            # Or else the cloud's own hosts would seem to have none.
            fields |= {'numa_nodes': [], 'pci_pools': []}
        new.hosts[number] = dataclasses.replace(host, **fields)
