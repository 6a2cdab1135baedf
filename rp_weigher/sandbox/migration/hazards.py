"""What a server could lose in a move that Nova accepts without complaint."""

from collections.abc import Collection, Mapping
import re
from typing import Any, NamedTuple

from nova.virt import hardware

from rp_weigher.cloud.data import Server
from rp_weigher.sandbox.migration.movables import MovableServer
from rp_weigher.sandbox.node import Node
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.scoring import device_kinds

# Nova does not record a PCI device's class, so its IDs and names must tell.
_ACCELERATOR_MODEL = re.compile(
    # NVIDIA, AMD's GPUs, Habana, Xilinx, Altera, Graphcore and Tenstorrent
    r'(10de|1002|1da3|10ee|1172|1d95|1e52):.*'
    # Intel's GPUs, QuickAssist, FPGAs and vRAN cards; Huawei's Ascend
    r'|8086:(56..|0bd.|04(35|43)|37c[89]|19e[23]|494.|09c4|0b(2b|30)|0d5[cd])'
    r'|19e5:d...'
)
_ACCELERATOR_NAME = re.compile('gpu|fpga|qat', re.IGNORECASE)
_DISK_NAME = re.compile('nvme|ssd|hdd|disk|raid|storage', re.IGNORECASE)


class Hazards(NamedTuple):
    # Data that only a live migration takes along, if anything does.
    device_data: str | None
    # The PCI alias that is taken for a disk, for want of knowing better.
    doubtful_alias: str | None
    # Whether a root or ephemeral disk may be on the host itself.
    has_local_disk: bool
    # What has a secret that Nova reads with the token of whoever asks.
    secret: str | None

    @property
    def lost_with_host(self) -> str | None:
        return 'a local disk' if self.has_local_disk else self.device_data


def of(
    bench: Workbench, movable: MovableServer, not_disks: Collection[str]
) -> Hazards:
    """``not_disks`` are PCI aliases that the operator vouches for."""
    server, prepared = movable.server, movable.shape.prepared
    spec, data, doubtful = prepared.spec, None, None
    for request in prepared.aliases:
        if (alias := request.alias_name) in not_disks:
            continue
        names = _names(alias, request.spec)
        if _DISK_NAME.search(names):
            data, doubtful = f'a passed-through disk ({alias})', None
            break
        if not (
            _ACCELERATOR_NAME.search(names)
            or all(map(_is_known, request.spec))
        ):
            data, doubtful = f'a device that may be a disk ({alias})', alias
    if hardware.get_vpmems(spec.flavor):
        data, doubtful = 'persistent memory', None
    for group in server.device_groups or ():
        if _DISK_NAME.search(' '.join(group.resources)):
            data, doubtful = "a disk of Cyborg's", None
    is_local = _has_local_disk(
        bench, server, bench.fleet.nodes[movable.trail[0]]
    )
    return Hazards(data, doubtful, is_local, _secret(server, spec))


def _names(alias: str, specs: list[Mapping[str, str]]) -> str:
    keys = 'resource_class', 'traits'
    return ' '.join([alias, *(s.get(k) or '' for s in specs for k in keys)])


def _is_known(spec: Mapping[str, str]) -> bool:
    """As a NIC or an accelerator."""
    model = f'{spec.get("vendor_id")}:{spec.get("product_id")}'.lower()
    return bool(
        _ACCELERATOR_MODEL.fullmatch(model)
        or device_kinds.of_model(model) == device_kinds.NETWORK
    )


def _has_local_disk(bench: Workbench, server: Server, node: Node) -> bool:
    flavor = server.flavor
    # With a size of 0, a real server's root disk is as large as its image.
    has_root = bool(flavor.disk_gb) or bench.cloud.is_snapshot
    if not (
        flavor.ephemeral_gb or (has_root and not server.boots_from_volume)
    ):
        return False
    if (node.compute.host.images_type or bench.images_type) == 'rbd':
        return False
    own, shared = (
        {p.uuid for p in providers if 'DISK_GB' in p.inventories}
        for providers in (node.tree, node.providers[len(node.tree) :])
    )
    held = server.allocations or {}
    # With no allocation to tell, the disk may be in any of those places.
    places = {uuid for uuid in held if 'DISK_GB' in held[uuid]} or own | shared
    return not (places and places <= shared)


def _secret(server: Server, spec: Any) -> str | None:
    # Only with this policy does Nova read the secret as its own service user.
    policy = server.flavor.extra_specs.get('hw:tpm_secret_security')
    if policy != 'deployment' and hardware.get_vtpm_constraint(
        spec.flavor, spec.image
    ):
        return 'vTPM'
    return 'encrypted volume' if server.has_encrypted_volume else None
