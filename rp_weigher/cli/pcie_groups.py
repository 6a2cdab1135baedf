"""``rp-weigher pcie-groups``: what the Cyborg driver would report."""

import argparse
import json
import logging
import shlex

from rp_weigher import exceptions
from rp_weigher.cli import command
from rp_weigher.cli import option
from rp_weigher.conf import reader
from rp_weigher.pcie import address
from rp_weigher.pcie import claims
from rp_weigher.pcie import conf
from rp_weigher.pcie import grouping
from rp_weigher.pcie import kinds
from rp_weigher.pcie import overlap
from rp_weigher.pcie import sysfs
from rp_weigher.pcie import topology
from rp_weigher.pcie import tree

LOG = logging.getLogger(__name__)


class PcieGroups(command.Lister):
    """List the groups of PCIe devices that Cyborg would offer on a host."""

    options = (
        option.repeated(
            '--config-file FILE',
            'cyborg.conf, or any file with [pcie_groups]',
            required=True,
        ),
        option.repeated(
            '--nova-config-file FILE',
            "nova-compute's configuration, whose devices are refused "
            '(default: [pcie_groups] nova_config_files)',
        ),
        option.value(
            '--sysfs DIR',
            'the top of a sysfs tree (default: [pcie_groups] sysfs_root, '
            'which is /sys)',
        ),
        option.one_of(
            option.switch(
                '--tree', 'draw the switches and devices, marking each group'
            ),
            option.value(
                '--why ADDRESS',
                'say why a device was left out (default: every device that a '
                'kind lists as a member)',
                nargs='?',
                const='',
            ),
            option.switch(
                '--device-profile',
                'print the device profile to create for each kind',
            ),
        ),
    )

    def run(self, parsed_args: argparse.Namespace) -> int:
        """Print what is not a table; leave the rest to cliff."""
        as_text = parsed_args.formatter in ('table', 'value')
        if parsed_args.tree:
            if not as_text:
                raise exceptions.Error('--tree draws text only: leave out -f')
            lines = list(tree.draw(*_discover(parsed_args)))
        elif parsed_args.device_profile and as_text:
            lines = [
                f'openstack accelerator device profile create {name} '
                f'{shlex.quote(json.dumps(groups))}'
                for name, groups in self.take_action(parsed_args)[1]
            ]
        else:
            return super().run(parsed_args)
        self.app.stdout.writelines(f'{line}\n' for line in lines)
        return 0

    def take_action(self, parsed_args: argparse.Namespace) -> command.Table:
        if parsed_args.device_profile:
            enabled = conf.require_kinds(reader.load(parsed_args.config_file))
            return ('name', 'groups'), [_profile(kind) for kind in enabled]
        host, result = _discover(parsed_args)
        if parsed_args.why is not None:
            return _reasons(host, result, parsed_args.why)
        if not result.groups:
            LOG.warning('found no groups: --why and --tree show the cause')
        join = (
            list if parsed_args.formatter in command.STRUCTURED else ' '.join
        )
        return ('name', 'kind', 'numa_node', 'switch', 'devices'), [
            (g.name, g.kind.name, g.numa_node, g.switch, join(g.addresses))
            for g in result.groups
        ]


def _discover(
    args: argparse.Namespace,
) -> tuple[topology.Topology, grouping.Grouping]:
    cyborg = reader.load(args.config_file)
    enabled = conf.require_kinds(cyborg)
    try:
        others = claims.of_nova(
            args.nova_config_file or conf.nova_files(cyborg)
        )
    except conf.NoNovaFiles as error:
        LOG.warning('here the driver would offer no group, because %s', error)
        others = []
    host = sysfs.read(
        args.sysfs or reader.value(cyborg, conf.SECTION, conf.SYSFS_ROOT)
    )
    owners = claims.owners(others + claims.of_cyborg(cyborg), host)
    for problem in (*host.unreadable, *overlap.on_host(host, enabled, owners)):
        LOG.warning('%s', problem)
    return host, grouping.form(host, enabled, owners)


def _profile(kind: kinds.DeviceKind) -> tuple[str, list[dict[str, str]]]:
    return kind.name, [{f'resources:{kind.resource_class}': str(kind.size)}]


def _reasons(
    host: topology.Topology, result: grouping.Grouping, wanted: str
) -> command.Table:
    skipped = {entry.address: entry.cause for entry in host.unreadable}
    reasons = {**result.left_out, **skipped}
    if wanted:
        try:
            pattern = conf.parse_pattern(wanted)
        except ValueError as error:
            raise exceptions.Error(f'--why: {error}') from None
        known = dict.fromkeys(host.functions, 'no kind lists it in members')
        for group in result.groups:
            known |= dict.fromkeys(group.addresses, f'it is in {group.name}')
        reasons = {
            name: reason
            for name, reason in (known | reasons).items()
            if address.ADDRESS.fullmatch(name) and pattern.matches(name)
        }
        if not reasons:
            raise exceptions.Error(
                f'--why: this host has no device {wanted}; --tree lists them'
            )
    models = {name: f.model for name, f in host.functions.items()}
    return ('address', 'model', 'reason'), [
        (name, models.get(name), reasons[name])
        for name in sorted(reasons, key=address.sort_key)
    ]
