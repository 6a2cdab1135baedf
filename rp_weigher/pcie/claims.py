"""The devices that Nova and Cyborg's other drivers hand out."""

from collections.abc import Iterator, Sequence
import dataclasses
import json
import re
from typing import Any

from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher.conf import reader
from rp_weigher.pcie import address
from rp_weigher.pcie import topology


@dataclasses.dataclass(frozen=True)
class Claim:
    """Another owner's selection of devices. An unset field selects all."""

    owner: str
    vendor: str | None = None
    product: str | None = None
    pci_classes: Sequence[str] = ()
    where: address.Pattern = dataclasses.field(default_factory=address.Pattern)
    interface: str | None = None

    def matches_model(self, model: str) -> bool:
        vendor, product = model.split(':')
        return self.vendor in (None, vendor) and (
            self.product in (None, product)
        )

    def matches(
        self, function: topology.Function, host: topology.Topology
    ) -> bool:
        if not self.matches_model(function.model):
            return False
        if self.pci_classes and function.pci_class not in self.pci_classes:
            return False
        # As in Nova, naming a PF also names its VFs.
        named = [function]
        if function.physical_function and (
            self.interface or self.where.is_single
        ):
            named += host.relatives(function)
        if self.interface:
            return any(self.interface in f.interfaces for f in named)
        return any(self.where.matches(f.address) for f in named)


# These drivers of Cyborg 17 take every device that they recognise. Each has
# what it takes in words, as vendor:product, and by PCI class.
_DRIVERS = {
    'nvidia_gpu_driver': ('every NVIDIA GPU', ['10de:'], ('0300', '0302')),
    'intel_nic_driver': (
        'X710 and XXV710 NICs',
        ['8086:1572', '8086:158a', '8086:158b'],
        (),
    ),
    'intel_fpga_driver': ('Arria 10 cards', ['8086:09c4'], ()),
    'intel_qat_driver': ('C62x QuickAssist', ['8086:37c8'], ()),
    'inspur_fpga_driver': ('Inspur FPGAs', ['1bd4:'], ()),
    'inspur_nvme_ssd_driver': ('Inspur NVMe drives', ['1bd4:'], ('0108',)),
    'xilinx_fpga_driver': ('Xilinx FPGAs', ['10ee:'], ('1200',)),
    'huawei_ascend_driver': ('Ascend NPUs', [':d100'], ()),
}

_DEVICE_SPEC = cfg.MultiStrOpt(
    'device_spec',
    default=[],
    deprecated_opts=[
        cfg.DeprecatedOpt('passthrough_whitelist', group='pci'),
        cfg.DeprecatedOpt('pci_passthrough_whitelist', group='DEFAULT'),
    ],
)
_MDEV_TYPES = cfg.ListOpt(
    'enabled_mdev_types', default=[], deprecated_name='enabled_vgpu_types'
)
_WHITELIST = cfg.MultiStrOpt('passthrough_whitelist', default=[])


def of_nova(paths: Sequence[str]) -> list[Claim]:
    conf = reader.load(paths)
    specs = reader.value(conf, 'pci', _DEVICE_SPEC)
    claims = list(_from_specs("Nova's [pci] device_spec", specs))
    for name in reader.value(conf, 'devices', _MDEV_TYPES):
        option = cfg.ListOpt(
            'device_addresses', default=[], deprecated_group=f'vgpu_{name}'
        )
        owner = f"Nova's [mdev_{name}] device_addresses"
        listed = reader.value(conf, f'mdev_{name}', option)
        claims += [Claim(owner, where=p) for p in _globs(owner, listed)]
    return claims


def of_cyborg(conf: cfg.ConfigOpts) -> list[Claim]:
    """In the agent, call Cyborg's ``register_dynamic_opts`` first."""
    claims: list[Claim] = []
    for driver in _list(conf, 'agent', 'enabled_drivers'):
        if driver == 'pci_driver':
            claims += _from_specs(
                "Cyborg's pci_driver with [pci] passthrough_whitelist",
                reader.value(conf, 'pci', _WHITELIST),
            )
        elif driver == 'intel_nic_driver':
            claims += _of_intel_nic_driver(conf)
        elif driver in _DRIVERS:
            claims += _of_driver(driver)
    return claims


def _of_driver(driver: str) -> list[Claim]:
    what, models, pci_classes = _DRIVERS[driver]
    owner = f"Cyborg's {driver} in [agent] enabled_drivers ({what})"
    return [
        Claim(owner, vendor or None, product or None, pci_classes)
        for vendor, product in (model.split(':') for model in models)
    ]


def _of_intel_nic_driver(conf: cfg.ConfigOpts) -> list[Claim]:
    if 'x710_static' in _list(conf, 'nic_devices', 'enabled_nic_types'):
        owner = "Cyborg's intel_nic_driver with [x710_static] device_addresses"
        if listed := _list(conf, 'x710_static', 'device_addresses'):
            return [Claim(owner, where=p) for p in _globs(owner, listed)]
    return _of_driver('intel_nic_driver')


def _list(conf: cfg.ConfigOpts, section: str, name: str) -> list[str]:
    return list(reader.value(conf, section, cfg.ListOpt(name, default=[])))


def _globs(owner: str, texts: Sequence[str]) -> list[address.Pattern]:
    try:
        return [address.Pattern.from_glob(text) for text in texts if text]
    except ValueError as error:
        raise exceptions.ConfigError(f'{owner}: {error}; correct it') from None


def _from_specs(option: str, texts: Sequence[str]) -> Iterator[Claim]:
    for text in filter(None, texts):
        try:
            specs = json.loads(text)
            for spec in specs if isinstance(specs, list) else [specs]:
                yield _from_spec(option, spec)
        except (ValueError, RecursionError) as error:
            raise exceptions.ConfigError(
                f'{option} {text[:200]!r} cannot be read: {error}; write '
                f'JSON such as {{"vendor_id": "10de", "product_id": "2330"}}'
            ) from None


def _from_spec(option: str, spec: Any) -> Claim:
    if not isinstance(spec, dict):
        raise ValueError('it is not an object or a list of objects')
    where = spec.get('address') or '*'
    return Claim(
        owner=f'{option} {json.dumps(spec)}',
        vendor=_hex_id(spec, 'vendor_id'),
        product=_hex_id(spec, 'product_id'),
        where=(
            address.Pattern.from_regexes(where)
            if isinstance(where, dict)
            else address.Pattern.from_glob(str(where))
        ),
        interface=spec.get('devname'),
    )


def _hex_id(spec: dict[str, Any], key: str) -> str | None:
    text = str(spec.get(key, '*')).strip().lower()
    if text == '*':
        return None
    if not re.fullmatch(r'(0x)?0*[0-9a-f]{1,4}', text):
        raise ValueError(f'{key} is not four hexadecimal digits')
    return f'{int(text, 16):04x}'


def owners(claims: Sequence[Claim], host: topology.Topology) -> dict[str, str]:
    """Map each address that is not ours to hand out to its other owner."""
    found: dict[str, str] = {}
    for function in host.functions.values():
        for claim in claims:
            if claim.matches(function, host):
                found.setdefault(function.address, claim.owner)
    # Passing a PF to a guest removes its VFs, so neither side can be shared.
    for name, owner in list(found.items()):
        function = host.functions[name]
        role = 'VF' if function.physical_function else 'PF'
        for relative in host.relatives(function):
            found.setdefault(
                relative.address, f'{owner}, through its {role} {name}'
            )
    return found
