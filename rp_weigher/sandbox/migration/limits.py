"""Nova's own limits on migration, beyond what its scheduler checks."""

from collections.abc import Iterable
from typing import Any

import nova.conf
from nova.virt import hardware
import os_traits

from rp_weigher.cloud.data import Host, Server
from rp_weigher.sandbox.node import Node

LIVE, COLD = 'live', 'cold'

_STATES = {'active': (LIVE, COLD), 'paused': (LIVE,), 'stopped': (COLD,)}
# QEMU 8.1, as a compute node reports it.
_MDEVS_MIGRATE_SINCE = 8_001_000
# These CPU traits are not features that a guest sees.
_NOT_OF_THE_GUEST = (
    os_traits.HW_CPU_HYPERTHREADING,
    os_traits.HW_CPU_AMD_SEV,
    os_traits.HW_CPU_X86_AMD_SEV,
)


def is_bare_metal(host: Host) -> bool:
    return host.hypervisor_type.lower() == 'ironic'


def why_fixed(server: Server, host: Host, is_lost: bool) -> str | None:
    """Why it cannot move at all. From a lost host, it is evacuated."""
    if is_lost:
        if server.state not in ('active', 'stopped', 'error'):
            return f'Nova does not evacuate a server that is {server.state}'
        return None
    if is_bare_metal(host):
        return 'it is on bare metal'
    if not host.is_up:
        return 'its host is down, so it can only be evacuated'
    if (
        'accel:device_profile' in server.flavor.extra_specs
        or _has_accelerator_port(server)
    ):
        return 'Nova does not migrate a server with Cyborg devices'
    if server.task:
        return f'it is busy: {server.task}'
    return None if server.state in _STATES else f'its state is {server.state}'


def why_not_evacuated(server: Server, spec: Any) -> str | None:
    """Beyond its state."""
    if hardware.get_vtpm_constraint(spec.flavor, spec.image):
        return 'Nova does not evacuate a server with a vTPM'
    if _has_accelerator_port(server):
        return 'Nova does not evacuate a server with an accelerator port'
    if server.has_share:
        return 'Nova does not evacuate a server with a Manila share'
    return None


def _has_accelerator_port(server: Server) -> bool:
    types = (port.vnic_type for port in server.ports or ())
    return any(each.startswith('accelerator') for each in types)


def why_not_cold(server: Server, hosts: Iterable[Host]) -> str | None:
    """``hosts`` are all of the cloud's."""
    if server.has_share and not _moves_shares(hosts):
        return 'this Nova does not migrate a server with a Manila share'
    return None if COLD in _STATES[server.state] else f'it is {server.state}'


def _moves_shares(hosts: Iterable[Host]) -> bool:
    # The API's module is slow to import, and few clouds have shares.
    from nova.compute import api

    since = getattr(api, 'MIN_COMPUTE_COLD_MIGRATE_WITH_SHARES', None)
    return since is not None and all(
        (host.service_version or since) >= since for host in hosts
    )


def why_not_live(
    server: Server, spec: Any, aliases: Iterable[Any]
) -> str | None:
    """Wherever it goes. ``aliases`` are its flavor's PCI requests."""
    flavor, image = spec.flavor, spec.image
    if LIVE not in _STATES[server.state]:
        return f'it is {server.state}'
    if server.has_share:
        return 'it has a Manila share'
    for request in aliases:
        # Before Nova 31, no such device migrates live.
        if not getattr(request, 'is_live_migratable', bool)():
            return f'its PCI alias {request.alias_name} is not live_migratable'
    if hardware.get_mem_encryption_constraint(flavor, image):
        return 'its memory is encrypted'
    secrets = getattr(hardware, 'get_tpm_secret_security_constraint', None)
    if hardware.get_vtpm_constraint(flavor, image) and not (
        secrets and secrets(flavor) == 'host'
    ):
        return 'it has a vTPM'
    return None


def why_not_live_between(
    source: Node, target: Node, has_mdevs: bool
) -> str | None:
    old, new = source.compute.host, target.compute.host
    if old.hypervisor_type != new.hypervisor_type:
        return 'another type of hypervisor'
    is_skipped = nova.conf.CONF.workarounds.skip_hypervisor_version_check_on_lm
    if new.hypervisor_version < old.hypervisor_version and not is_skipped:
        return 'an older hypervisor'
    # Version 0 is one that the cloud file does not give.
    if has_mdevs and any(
        host.hypervisor_type == 'QEMU'
        and 0 < host.hypervisor_version < _MDEVS_MIGRATE_SINCE
        for host in (old, new)
    ):
        return 'a vGPU migrates live only between hosts with QEMU 8.1'
    return 'fewer CPU features' if lacks_cpu_features(target, source) else None


def lacks_cpu_features(node: Node, other: Node) -> bool:
    """Any of those that the other has."""
    return any(
        trait.startswith('HW_CPU_') and not trait.startswith(_NOT_OF_THE_GUEST)
        for trait in other.root.traits - node.root.traits
    )
