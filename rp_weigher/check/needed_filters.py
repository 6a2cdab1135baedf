"""Finds flavors and server groups whose filter or weigher is not on."""

from collections.abc import Iterator

from rp_weigher.check import finding
from rp_weigher.check import flavors
from rp_weigher.check import loading
from rp_weigher.cloud.data import Cloud, Flavor
from rp_weigher.conf import nova_conf
from rp_weigher.conf import nova_weighers
from rp_weigher.conf import options
from rp_weigher.scoring import model
from rp_weigher.scoring.policy import Policy

_BY_POLICY = {
    'affinity': 'ServerGroupAffinityFilter',
    'anti-affinity': 'ServerGroupAntiAffinityFilter',
}


def check(
    conf: nova_conf.NovaConf, cloud: Cloud, policy: Policy
) -> Iterator[finding.Finding]:
    enabled = loading.enabled_filters(conf)
    for flavor in cloud.flavors.values():
        for name, key in _needs(flavor):
            if name not in enabled:
                yield finding.error(
                    flavors.subject(flavor),
                    f'it has {key}, but {name} is off, so a server may be '
                    f'sent to a host that cannot build it: add that to '
                    f'[{options.GROUP}] enabled_filters',
                )
    for used in sorted(
        {group.policy for group in cloud.server_groups.values()}
    ):
        weigher = model.GROUP_POLICIES[used].weigher
        if weigher and weigher not in policy.nova_multipliers:
            name, where = nova_weighers.WEIGHERS[weigher][0], 'weight_classes'
        elif not weigher and _BY_POLICY[used] not in enabled:
            name, where = _BY_POLICY[used], 'enabled_filters'
        else:
            continue
        yield finding.error(
            f'{used} server groups',
            f'{name} is off, so Nova refuses to boot or move a member: add it '
            f'to [{options.GROUP}] {where}',
        )


def _needs(flavor: Flavor) -> Iterator[tuple[str, str]]:
    """Each filter, with the extra spec that calls for it."""
    specs = flavor.extra_specs
    if 'pci_passthrough:alias' in specs:
        yield 'PciPassthroughFilter', 'pci_passthrough:alias'
    numa = [
        key
        for key, value in specs.items()
        if key in ('hw:numa_nodes', 'hw:mem_page_size', 'hw:pmem')
        or (key == 'hw:cpu_policy' and value != 'shared')
        or (key == 'resources:PCPU' and value != '0')
    ]
    if numa:
        yield 'NUMATopologyFilter', numa[0]
