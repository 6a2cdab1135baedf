"""Finds what a cloud asks of a filter, weigher or option that is not on."""

import collections
from collections.abc import Iterator

from oslo_config import cfg

from rp_weigher.check import finding
from rp_weigher.check import flavors
from rp_weigher.check import loading
from rp_weigher.cloud.data import Cloud, Flavor
from rp_weigher.conf import aggregates
from rp_weigher.conf import nova_conf
from rp_weigher.conf import nova_weighers
from rp_weigher.conf import options
from rp_weigher.scoring import model
from rp_weigher.scoring.policy import Policy

_BY_POLICY = {
    'affinity': 'ServerGroupAffinityFilter',
    'anti-affinity': 'ServerGroupAntiAffinityFilter',
}


def aggregate_keys(
    conf: nova_conf.NovaConf, cloud: Cloud, policy: Policy
) -> finding.Findings:
    having = collections.defaultdict[str, list[str]](list)
    for aggregate in cloud.aggregates:
        for key in aggregate.metadata if aggregate.hosts else ():
            having[key].append(aggregate.name)
    enabled = loading.enabled_filters(conf)
    of_flavors = {
        key.removeprefix(aggregates.SCOPE)
        for flavor in cloud.flavors.values()
        for key in flavor.extra_specs
        if key.startswith(aggregates.SCOPE) or ':' not in key
    }
    read = {aggregates.ZONE, *policy.topology_levels}
    read |= {name + nova_weighers.SUFFIX for name in policy.nova_multipliers}
    read |= {'metrics' + nova_weighers.SUFFIX}
    read |= of_flavors if aggregates.BY_SPECS in enabled else set()
    foreign = loading.foreign(conf)
    for key, names in having.items():
        if key in read or key.startswith(options.PREFIX):
            continue
        readers = aggregates.readers_of(key)
        if key in of_flavors and not readers:
            readers = aggregates.Readers(key, aggregates.BY_SPECS)
        subject = f'aggregate {finding.named(names)}'
        if readers is None:
            if not foreign:
                yield finding.warning(subject, _unknown(key))
        elif readers.filter not in enabled and not (
            readers.option
            and conf.get('scheduler', cfg.BoolOpt(readers.option))
        ):
            is_error = readers.isolates and not foreign
            yield finding.Finding(
                finding.ERROR if is_error else finding.WARNING,
                subject,
                _switched_off(key, readers, foreign),
            )


def _switched_off(
    key: str, readers: aggregates.Readers, foreign: list[str]
) -> str:
    fix = f'set [scheduler] {readers.option} = true'
    if readers.filter:
        fix = f'add {readers.filter} to [{options.GROUP}] enabled_filters'
    unless = f', unless {finding.named(foreign)} does' * bool(foreign)
    verb = 'isolates' if readers.isolates else 'limits'
    return (
        f'no enabled filter or option reads {key}{unless}, so it {verb} '
        f'nothing: {fix}'
    )


def _unknown(key: str) -> str:
    start = f'no enabled filter, weigher or option reads {key}'
    if key.endswith('_allocation_ratio'):
        return f'{start}: set the ratio on each compute node'
    if key.endswith(nova_weighers.SUFFIX):
        return f'{start}: check its spelling, and weight_classes'
    return (
        f'{start}, so it is only a label. To schedule by it, name it in a '
        f'flavor as {aggregates.SCOPE}{key} and enable '
        f'{aggregates.BY_SPECS}, or list it in '
        f'{options.PREFIX}topology_levels'
    )


def flavors_and_groups(
    conf: nova_conf.NovaConf, cloud: Cloud, policy: Policy
) -> finding.Findings:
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
