"""The driver that cyborg-agent loads as ``pcie_group_driver``."""

from collections.abc import Collection, Mapping, Sequence
import contextlib
import threading
from typing import Any

from cyborg.accelerator.drivers import driver
from cyborg.agent import resource_tracker
from cyborg.common import utils as cyborg_utils
import cyborg.conf
from oslo_log import log as logging

from rp_weigher import exceptions
from rp_weigher.conf import reader
from rp_weigher.cyborg_plugin import naming
from rp_weigher.cyborg_plugin import providers
from rp_weigher.cyborg_plugin import records
from rp_weigher.pcie import claims
from rp_weigher.pcie import conf
from rp_weigher.pcie import grouping
from rp_weigher.pcie import kinds
from rp_weigher.pcie import overlap
from rp_weigher.pcie import sysfs
from rp_weigher.pcie import topology

LOG = logging.getLogger(__name__)

LOCK_THREAD = 'lock-pcie-groups'

_Published = Mapping[str, providers.DeviceProvider]


class PcieGroupDriver(driver.GenericDriver):  # type: ignore[misc]
    """Reports each group as one device, and keeps its inventory indivisible.

    Bad configuration stops the agent at start. After that ``discover`` raises
    nothing, since that would also lose the other drivers' devices.
    """

    def __init__(self) -> None:
        config = self._conf = cyborg.conf.CONF
        cyborg.conf.devices.register_dynamic_opts(config)
        # No kinds is valid: it retires the groups, each as it becomes free.
        self._kinds = conf.read_kinds(config)
        self._sysfs_root = reader.value(config, conf.SECTION, conf.SYSFS_ROOT)
        self._providers = providers.PlacementProviders(
            [config.agent.resource_provider_name, config.host]
        )
        # The providers in the last report, if there has been one.
        self._reported: Sequence[str] | None = None
        self._problems: list[str] = []

        # The files may yet appear, and other drivers need the agent.
        with contextlib.suppress(conf.NoNovaFiles):
            self._read_claims()
        if not self._kinds:
            LOG.warning('[pcie_groups] enabled is empty: offering no groups')

    def discover(self) -> list[Any]:
        logged, self._problems = set(self._problems), []
        try:
            whole, held = self._reconcile(self._providers.below_host())
        except providers.PlacementError as error:
            LOG.error('Cannot check or lock the PCIe groups: %s', error)
            whole, held = self._without_placement()
        for problem in self._problems:
            if problem not in logged:
                LOG.warning('PCIe groups: %s', problem)
        self._reported = [*whole, *held]
        return [
            *(records.device(found, name) for name, found in whole.items()),
            *map(records.stub, held),
        ]

    def update(self, control_path: Any, image_path: str) -> bool:
        """A group has no firmware of its own to update."""
        return False

    def get_stats(self) -> dict[str, Any]:
        return {}

    def _reconcile(
        self, below_host: Sequence[providers.DeviceProvider]
    ) -> tuple[dict[str, kinds.PcieGroup], Sequence[str]]:
        """Return the groups to report, and the providers to leave alone."""
        published = {
            name: provider
            for provider in below_host
            if (name := naming.group_name(provider.name))
        }
        try:
            host, owners = self._survey(below_host)
        except exceptions.Error as error:
            self._problems.append(f'none is offered, because {error}')
            for provider in published.values():
                self._providers.close(provider)
            return {}, [provider.name for provider in published.values()]

        groups, busy = self._settle(host, owners, published)
        whole, new = {}, {}
        for name, found in groups.items():
            if name in published:
                self._providers.lock(published[name])
                whole[published[name].name] = found
            else:
                new[naming.provider_name(self._conf.host, name)] = found
        if new:
            self._lock_after_report(new.keys())
        held = [published[name] for name in busy if name not in groups]
        for provider in held:
            self._providers.close(provider)
            self._problems.append(
                f'{provider.name} no longer matches the hardware or the '
                f'configuration; it is kept, closed to new servers, while it '
                f'is in use or disabled'
            )
        return whole | new, [provider.name for provider in held]

    def _lock_after_report(self, names: Collection[str]) -> None:
        """Lock new providers as soon as the conductor has created them.

        Drivers get no call after a report, but the tracker holds its
        semaphore from before ``discover`` until the conductor has answered.
        """

        def lock() -> None:
            try:
                for provider in self._providers.below_host():
                    if provider.name in names:
                        self._providers.lock(provider)
            except providers.PlacementError as error:
                LOG.error('Cannot lock the new PCIe groups yet: %s', error)

        after_report = cyborg_utils.synchronized(
            resource_tracker.AGENT_RESOURCE_SEMAPHORE
        )
        threading.Thread(
            target=after_report(lock), name=LOCK_THREAD, daemon=True
        ).start()

    def _settle(
        self,
        host: topology.Topology,
        owners: Mapping[str, str],
        published: _Published,
    ) -> tuple[dict[str, kinds.PcieGroup], list[str]]:
        """Form groups around those that are busy and would be broken up."""
        keep: dict[str, frozenset[str]] = {}
        seen: set[str] = set()
        while True:
            formed = grouping.form(host, self._kinds, owners, keep).groups
            groups = {found.name: found for found in formed}
            gone = sorted(published.keys() - groups.keys() - seen)
            if not gone:
                return groups, list(keep)
            seen.update(gone)
            for name in gone:
                # Deleting a provider in use would abort the whole report.
                if not self._providers.close_if_idle(published[name]):
                    keep[name] = self._providers.members(published[name])

    def _without_placement(
        self,
    ) -> tuple[dict[str, kinds.PcieGroup], Sequence[str]]:
        if self._reported is not None:
            return {}, self._reported
        # Nothing is known yet. Reporting what is there is safe: the conductor
        # stops before it changes anything if that leaves out a group in use.
        return self._reconcile([])

    def _survey(
        self, below_host: Sequence[providers.DeviceProvider]
    ) -> tuple[topology.Topology, dict[str, str]]:
        host = sysfs.read(self._sysfs_root)
        owners = claims.owners(self._read_claims(), host)
        # This finds drivers that we do not know, and devices that Nova keeps
        # for a guest after they have left its configuration.
        for provider in below_host:
            if address := naming.foreign_address(provider.name):
                owners.setdefault(address, f'the provider {provider.name}')
        self._problems += map(str, host.unreadable)
        self._problems += overlap.on_host(host, self._kinds, owners)
        return host, owners

    def _read_claims(self) -> list[claims.Claim]:
        """Nova's files can change while the agent runs, so read them anew."""
        nova_files = conf.nova_files(self._conf) if self._kinds else []
        return claims.of_nova(nova_files) + claims.of_cyborg(self._conf)
