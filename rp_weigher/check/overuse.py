"""Finds the providers that have handed out more than their capacity."""

from collections.abc import Iterator

from rp_weigher.check import finding
from rp_weigher.cloud.data import Cloud


def check(cloud: Cloud) -> Iterator[finding.Finding]:
    hosts = {host.uuid: host.name for host in cloud.hosts}
    for uuid, provider in cloud.providers.items():
        subject = f'provider {provider.name}'
        for name, stock in provider.inventories.items():
            # Nova reserves all of a node or a device that must be cleaned.
            if stock.used > stock.capacity and stock.reserved < stock.total:
                yield finding.warning(
                    f'host {hosts[uuid]}' if uuid in hosts else subject,
                    f'{stock.used} {name} are in use, of a capacity of '
                    f'{stock.capacity} ({stock.total} less {stock.reserved} '
                    f'reserved, times {stock.allocation_ratio:g}), so '
                    f'Placement refuses every new claim of {name} there: '
                    f'raise the ratio, or move servers away',
                )
