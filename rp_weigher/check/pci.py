"""Finds PCI aliases that Nova refuses, and devices that no boot can get."""

import collections
from collections.abc import Mapping
import json
from typing import Any

from oslo_config import cfg

from rp_weigher.check import finding
from rp_weigher.cloud.data import Cloud, PciPool
from rp_weigher.conf import aliases
from rp_weigher.conf import nova_conf
from rp_weigher.conf import options
from rp_weigher.scoring import device_kinds

_MAX_COMPLAINT = 400


class Aliases:
    """Nova stops at the first bad alias, so it is asked about each alone."""

    def __init__(self, conf: nova_conf.NovaConf, has_nova: bool) -> None:
        option = cfg.BoolOpt('pci_in_placement')
        self._in_placement = bool(conf.get(options.GROUP, option))
        self.problems: list[finding.Finding] = []
        # By name: Nova's requests for one device.
        self._requests: dict[str, Any] = {}
        lines = collections.defaultdict[str, list[str]](list)
        for number, text in enumerate(conf.get('pci', aliases.OPTION), 1):
            try:
                lines[json.loads(text)['name'].strip()].append(text)
            except aliases.ERRORS:
                self._refuse(
                    f'number {number}',
                    'write a JSON object with a "name", on one line',
                )
        for name, texts in lines.items() if has_nova else ():
            from rp_weigher.sandbox.nova import installed_nova

            try:
                self._requests[name] = installed_nova.alias_requests(
                    name, texts, self._in_placement
                )
            except ValueError as error:
                self._refuse(name, str(error)[:_MAX_COMPLAINT])

    def against(self, cloud: Cloud) -> finding.Findings:
        """Give it the cloud emptied, so that it has the devices in use too."""
        hosts = collections.defaultdict[str, list[str]](list)
        kinds: dict[str, PciPool] = {}
        for host in cloud.hosts:
            unreported = collections.Counter[str]()
            for pool in host.pci_pools:
                # Ports ask for those, and Nova reports none to Placement.
                if 'physical_network' in pool.tags:
                    continue
                key = f'{pool.tags.get("dev_type", "type-PCI")} {_model(pool)}'
                kinds.setdefault(key, pool)
                hosts[key].append(host.name)
                if self._is_unreported(pool):
                    unreported[_model(pool)] += pool.count
            for model, count in unreported.items():
                yield finding.error(
                    f'host {host.name}',
                    f'its {count} devices {model} are not in Placement, so '
                    f'with pci_in_placement no boot can get them: set [pci] '
                    f'report_in_placement = true there, and restart '
                    f'nova-compute',
                )
        if self._requests:
            yield from self._unmatched(kinds, hosts)

    def _unmatched(
        self, kinds: Mapping[str, PciPool], hosts: Mapping[str, list[str]]
    ) -> finding.Findings:
        """Devices that have an alias's IDs, but that no alias gets."""
        from rp_weigher.sandbox.nova import installed_nova

        matched = {
            name: {k for k, p in kinds.items() if installed_nova.matches(r, p)}
            for name, r in self._requests.items()
        }
        reached = set[str]().union(*matched.values())
        for name, its in matched.items():
            for key, pool in kinds.items():
                if self._has_ids(name, pool) and not (its and key in reached):
                    yield finding.Finding(
                        finding.WARNING if its else finding.ERROR,
                        f'[pci] alias {name}',
                        f'it matches none of the {key} devices of '
                        f'{finding.named(set(hosts[key]))}'
                        f'{self._remedy(name, pool)}',
                    )

    def _remedy(self, name: str, pool: PciPool) -> str:
        spec = self._requests[name][0].spec[0]
        kind = pool.tags.get('dev_type', 'type-PCI')
        if spec.get('dev_type') == kind:
            return f': compare it with their tags, {json.dumps(pool.tags)}'
        has = f'is for {spec["dev_type"]}' if 'dev_type' in spec else None
        return (
            f', because it {has or "has no device_type"}: they need an alias '
            f'with "device_type": "{kind}"'
        )

    def _has_ids(self, name: str, pool: PciPool) -> bool:
        return _model(pool) in (
            f'{spec.get("vendor_id")}:{spec.get("product_id")}'.lower()
            for spec in self._requests[name][0].spec
        )

    def _is_unreported(self, pool: PciPool) -> bool:
        if not self._in_placement or 'rp_uuid' in pool.tags:
            return False
        tags = {'vendor_id': pool.vendor_id, 'product_id': pool.product_id}
        is_nic = device_kinds.of_pool(tags | pool.tags) == device_kinds.NETWORK
        return not is_nic or any(
            self._has_ids(n, pool) for n in self._requests
        )

    def _refuse(self, name: str, why: str) -> None:
        self.problems.append(
            finding.error(
                f'[pci] alias {name}',
                f'Nova refuses it, and with it every alias; newer API and '
                f'compute services will not start: {why}',
            )
        )


def _model(pool: PciPool) -> str:
    return f'{pool.vendor_id}:{pool.product_id}'.lower()
