"""Tells accelerators from NICs and from everything else, by what they are."""

from collections.abc import Collection, Iterable, Mapping
import re
from typing import NamedTuple

import os_resource_classes
import os_traits


class Verdict(NamedTuple):
    """On one resource class."""

    is_scarce: bool
    why: str


LISTED = Verdict(True, 'resource_provider_device_classes lists it')
UNLISTED = Verdict(False, 'resource_provider_device_classes leaves it out')
STANDARD_ACCELERATOR = Verdict(True, 'it is a standard accelerator class')
WELL_KNOWN = Verdict(True, "it has an accelerator's name")
PCI_DEVICE = Verdict(True, 'it is a PCI device, and not a network one')
CHILD_DEVICE = Verdict(True, 'it is a device below the compute node')
NETWORK = Verdict(False, 'it is a network device')
OF_THE_HOST = Verdict(False, 'it is a resource of the host, not a device')

SRIOV_VF = 'SRIOV_NET_VF'
PCIE_GROUP_PREFIX = 'CUSTOM_PCIE_GROUP_'

_STANDARDS = frozenset(os_resource_classes.STANDARDS)
_ACCELERATORS = ('VGPU', 'PGPU', 'FPGA')
_PCI_CLASS = re.compile(r'CUSTOM_PCI_([0-9A-F]{4})_([0-9A-F]{4})')
_NETWORK_NAME = re.compile(r'.*_(NIC|SMARTNIC)(_.*)?')
_HOST_NAME = re.compile(r'.*_([VP]?CPUS?|MEMORY|RAM)(_.*)?')
_NETWORK_TAGS = frozenset({'physical_network', 'parent_ifname'})
_NETWORK_TRAITS = ('CUSTOM_PHYSNET_', 'CUSTOM_VNIC_TYPE_', 'HW_NIC_')
_HOST_TRAITS = ('HW_CPU_', os_traits.HW_NUMA_ROOT)
_HOST_CLASSES = frozenset({'VCPU', 'PCPU', 'MEMORY_MB'})

# A NIC's VFs need no tag, and have no interface while the PF is unbound.
# These are the PCI IDs of NICs, as vendor:product.
_NETWORK_MODEL = re.compile(
    # Not these makers' NVMe, storage and crypto functions.
    r'(?!15b3:6001|1dd8:100[5-7]|14e4:58[2-5].)('
    # Mellanox, Broadcom, Solarflare, Netronome, Pensando and Napatech
    r'(15b3|14e4|1924|19ee|1dd8|18f4):.*'
    # These also make Fibre Channel, FCoE and iSCSI adapters, which are left
    # out: QLogic, Emulex under its two IDs, Cisco and Chelsio.
    r'|1077:(16..|30.2|7.2.|80[02379]0|84[34]0|8[8c]30)'
    r'|10df:(0720|0728|e220|e228)|19a2:(02[12]1|07[01]0)'
    r'|1137:(0043|0044|0071|00cf|02b7)|1425:(?![4-6][56]).*'
    # Intel's Ethernet ranges, apart from its GPUs, FPGAs and QuickAssist
    r'|8086:(1[0256]..|145.|18[89].|37c[d-f]|37d.|579.|0d58)'
    # Huawei's NICs, apart from its Ascend NPUs; virtio-net
    r'|19e5:(182.|37[59].)|1af4:(1000|1041))'
)


def of_standard_class(name: str) -> Verdict | None:
    """None for a custom class, and for one that any PCI device may have."""
    if name not in _STANDARDS or name == 'PCI_DEVICE':
        return None
    if name in _ACCELERATORS:
        return STANDARD_ACCELERATOR
    return NETWORK if name.startswith(('SRIOV_', 'NET_')) else OF_THE_HOST


def of_pool(tags: Mapping[str, object]) -> Verdict:
    """A physical_network of null still marks a NIC, for overlay networks."""
    if _NETWORK_TAGS.isdisjoint(tags) and tags.get('dev_type') != 'vdpa':
        return of_model(f'{tags.get("vendor_id")}:{tags.get("product_id")}')
    return NETWORK


def class_of_pool(tags: Mapping[str, object]) -> str:
    """The class that it has, or would have, in Placement."""
    if 'physical_network' in tags:
        return SRIOV_VF
    return pci_class(tags.get('vendor_id'), tags.get('product_id'))


def pci_class(vendor_id: object, product_id: object) -> str:
    """Nova's name for it, unless the operator gives another."""
    return f'CUSTOM_PCI_{vendor_id}_{product_id}'.upper()


def of_model(model: str) -> Verdict:
    return NETWORK if _NETWORK_MODEL.fullmatch(model.lower()) else PCI_DEVICE


def of_name(name: str, alias_models: Mapping[str, str]) -> Verdict | None:
    """From the PCI IDs that an alias, or Nova's own naming, ties to it."""
    if name in alias_models:
        return of_model(alias_models[name])
    if ids := _PCI_CLASS.fullmatch(name):
        return of_model(f'{ids[1]}:{ids[2]}')
    return NETWORK if _NETWORK_NAME.fullmatch(name) else None


def of_child(
    name: str, classes: Iterable[str], traits: Collection[str]
) -> Verdict:
    """From the classes and traits of the child provider that has it."""
    if any(trait.startswith(_NETWORK_TRAITS) for trait in traits):
        return NETWORK
    if (
        _HOST_NAME.fullmatch(name)
        or not _HOST_CLASSES.isdisjoint(classes)
        or any(trait.startswith(_HOST_TRAITS) for trait in traits)
    ):
        return OF_THE_HOST
    return CHILD_DEVICE
