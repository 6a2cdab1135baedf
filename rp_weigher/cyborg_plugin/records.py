"""Turns a group into the objects that Cyborg's conductor stores."""

import json
from typing import Any

from cyborg.common import constants
from cyborg.objects.driver_objects import driver_attach_handle
from cyborg.objects.driver_objects import driver_attribute
from cyborg.objects.driver_objects import driver_controlpath_id
from cyborg.objects.driver_objects import driver_deployable
from cyborg.objects.driver_objects import driver_device

from rp_weigher.cyborg_plugin import naming
from rp_weigher.pcie import address
from rp_weigher.pcie import kinds


def device(found: kinds.PcieGroup, provider_name: str) -> Any:
    """One device with one deployable, which disabling a device relies on."""
    # Keys that hold the trait's name stay right when other traits change.
    # The conductor treats any other key that appears later as a trait too.
    attributes = {'rc': found.kind.resource_class} | {
        f'trait_{name}': name
        for name in (constants.OWNER_CYBORG, *naming.traits(found))
    }
    deployable = driver_deployable.DriverDeployable(
        name=provider_name,
        driver_name='pcie_group',
        num_accelerators=len(found.functions),
        attribute_list=[
            driver_attribute.DriverAttribute(key=key, value=value)
            for key, value in attributes.items()
        ],
        attach_handle_list=[_attach_handle(a) for a in found.addresses],
    )
    place = {'numa_node': found.numa_node, 'switch': found.switch}
    members = {f.address: f.model for f in found.functions}
    return driver_device.DriverDevice(
        type=constants.DEVICE_PCI,
        vendor=next(iter(found.kind.members)).split(':')[0],
        model=found.kind.section,
        std_board_info=json.dumps({'name': found.name, **place}),
        vendor_board_info=json.dumps({'members': members}),
        controlpath_id=_control_path(provider_name),
        deployable_list=[deployable],
        stub=False,
    )


def stub(provider_name: str) -> Any:
    """Tell the conductor to leave a device's records as they are."""
    return driver_device.DriverDevice(
        controlpath_id=_control_path(provider_name),
        deployable_list=[],
        stub=True,
    )


def _control_path(provider_name: str) -> Any:
    # This is a device's identity, so it changes whenever the name does.
    return driver_controlpath_id.DriverControlPathID(
        cpid_type=constants.CPID_TYPE_PCI,
        cpid_info=json.dumps({'pcie_group': provider_name}),
    )


def _attach_handle(pci_address: str) -> Any:
    keys = ('domain', 'bus', 'device', 'function')
    info = dict(zip(keys, address.split(pci_address), strict=True))
    return driver_attach_handle.DriverAttachHandle(
        attach_type=constants.AH_TYPE_PCI,
        attach_info=json.dumps(info, sort_keys=True),
        in_use=False,
    )
