"""Builds the RequestSpec that nova-api would send for a flavor."""

from collections.abc import Iterable, Sequence
from typing import Any

from nova import objects
from nova.pci import request as pci_request
from nova.virt import hardware
from oslo_utils import uuidutils

from rp_weigher.cloud.data import Flavor
from rp_weigher.scoring import model


def build(
    context: Any,
    flavor: Flavor,
    groups: Sequence[Any] = (),
    **fields: Any,
) -> Any:
    """``groups`` are the RequestGroups of ports and of a device profile.

    ``fields`` are set on the result, such as ``is_bfv`` or ``force_hosts``.
    """
    nova_flavor = objects.Flavor(
        id=1,
        flavorid=flavor.name,
        name=flavor.name,
        vcpus=flavor.vcpus,
        memory_mb=flavor.ram_mb,
        root_gb=flavor.disk_gb,
        ephemeral_gb=flavor.ephemeral_gb,
        swap=flavor.swap_mb,
        extra_specs=dict(flavor.extra_specs),
        rxtx_factor=1.0,
        vcpu_weight=0,
        disabled=False,
        is_public=True,
        description=None,
        projects=[],
    )
    image = objects.ImageMeta(properties=objects.ImageMetaProps())
    numa_policy = hardware.get_pci_numa_policy_constraint(nova_flavor, image)
    spec = objects.RequestSpec.from_components(
        context,
        uuidutils.generate_uuid(),
        image,
        nova_flavor,
        hardware.numa_get_constraints(nova_flavor, image),
        pci_request.get_pci_requests_from_flavor(nova_flavor, numa_policy),
        {},
        None,
        None,
        port_resource_requests=[group.obj_clone() for group in groups],
    )
    spec.is_bfv = False
    for name, value in fields.items():
        setattr(spec, name, value)
    return spec


def device_group(number: int, group: model.Group) -> Any:
    """The RequestGroup for one group of a Cyborg device profile."""
    return objects.RequestGroup(
        requester_id=f'device_profile_{number}',
        resources=dict(group.resources),
        required_traits=set(group.required),
        forbidden_traits=set(group.forbidden),
    )


def hints(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Scheduler hints, as a RequestSpec holds them."""
    found: dict[str, list[str]] = {}
    for key, value in pairs:
        found.setdefault(key, []).append(value)
    return found
