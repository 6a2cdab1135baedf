"""Lists each resource class of a cloud, and whether it is scarce."""

from collections.abc import Iterator
from typing import NamedTuple

from rp_weigher.cloud.data import Cloud, Host, Provider
from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.devices import scarce
from rp_weigher.scoring.policy import Policy


class ClassRow(NamedTuple):
    resource_class: str
    is_scarce: bool
    why: str

    def __str__(self) -> str:
        verdict = 'scarce' if self.is_scarce else 'not scarce'
        return f'{self.resource_class} is {verdict}: {self.why}.'


def verdicts(cloud: Cloud, policy: Policy) -> list[ClassRow]:
    """A class has two rows if it is one thing here and another there."""
    trees = cloud.trees()
    return sorted(
        {
            ClassRow(name, *verdict)
            for host in cloud.hosts
            for name, verdict in _of_host(host, trees[host.uuid], policy)
        }
    )


def _of_host(
    host: Host, providers: list[Provider], policy: Policy
) -> Iterator[tuple[str, device_kinds.Verdict]]:
    unknown = model.Inventory(0, 0)
    tree = {
        each.uuid: model.Provider(
            each.uuid,
            each.parent,
            dict.fromkeys(each.inventories, unknown),
            each.traits,
        )
        for each in providers
    }
    pools = []
    for pool in host.pci_pools:
        tags = {'vendor_id': pool.vendor_id, 'product_id': pool.product_id}
        tags |= pool.tags
        name = device_kinds.class_of_pool(tags)
        pools.append(
            topology.PciPool(0, None, tags.get('rp_uuid'), name, None, tags)
        )
    viewed = model.Host(host.name, host.uuid, tree, tree, (), {}, pools)
    for provider in tree.values():
        for name in provider.inventories:
            yield name, scarce.verdict(name, provider, viewed, policy)
    for each in pools:
        if each.provider not in tree:
            yield each.resource_class, scarce.pool_verdict(each, policy)
