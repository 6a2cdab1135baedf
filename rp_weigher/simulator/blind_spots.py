"""Goes on without NUMA nodes or PCI pools, which a snapshot cannot hold."""

from collections.abc import Iterator

from rp_weigher import exceptions
from rp_weigher.sandbox import local_scheduler
from rp_weigher.sandbox.demand import Demand


def overlook(
    scheduler: local_scheduler.LocalScheduler, demand: Demand
) -> Iterator[str]:
    """Leaves to Placement what Nova could not check here, and says so."""
    hosts, spec = scheduler.cloud.hosts, demand.spec
    if spec.numa_topology and not any(host.numa_nodes for host in hosts):
        spec.numa_topology = None
        _drop_filter(scheduler, 'NUMATopologyFilter')
        yield (
            'No host shows its NUMA nodes, so NUMA guests were placed on '
            'totals alone: a real cloud would refuse more.'
        )
    if spec.pci_requests.requests and not any(h.pci_pools for h in hosts):
        if demand.request.has_untracked_pci:
            raise exceptions.Error(
                f'flavor {demand.flavor.name!r} needs PCI devices that are '
                f'not in Placement, and no host shows any: describe the hosts '
                f'in YAML, or set [filter_scheduler] pci_in_placement'
            )
        spec.pci_requests.requests = []
        _drop_filter(scheduler, 'PciPassthroughFilter')
        yield (
            'No host shows its PCI pools, so PCI devices were placed on '
            "Placement's inventories alone."
        )


def _drop_filter(scheduler: local_scheduler.LocalScheduler, name: str) -> None:
    hosts = scheduler.manager.host_manager
    hosts.enabled_filters = [
        one for one in hosts.enabled_filters if type(one).__name__ != name
    ]
