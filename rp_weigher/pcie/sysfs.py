"""Reads a topology from sysfs, without privileges."""

from collections.abc import Iterator, Mapping
import os
import pathlib
import re

from rp_weigher import exceptions
from rp_weigher.pcie import address
from rp_weigher.pcie import topology

_ROOT_COMPLEX = re.compile(r'pci[0-9a-f]+:[0-9a-f]+')
_NUMBER = re.compile(r'-?[0-9]+|0x[0-9a-f]+')
# The longest attribute that is read has eight characters.
_MAX_ATTRIBUTE_BYTES = 64

_IFF_UP = 0x1


def read(root: str) -> topology.Topology:
    """Read the tree mounted at ``root``, setting aside what is unreadable."""
    directory = os.path.join(root, 'bus', 'pci', 'devices')
    try:
        names = sorted(os.listdir(directory))
    except OSError as error:
        raise exceptions.Error(
            f'cannot list {directory}: {error.strerror}; name the top of a '
            f'sysfs tree, such as /sys'
        ) from None

    try:
        disks = _use_of_disks(pathlib.Path(root))
    except (OSError, RuntimeError) as error:
        raise exceptions.Error(
            f'cannot tell which disks the host uses: {error}'
        ) from None

    functions, unreadable = [], []
    for name in names:
        entry = os.path.join(directory, name)
        iommu_group = _link_name(entry, 'iommu_group')
        try:
            functions.append(_read_function(entry, name, iommu_group, disks))
        except (OSError, ValueError) as error:
            cause = str(error)
            if isinstance(error, OSError):
                cause = f'cannot read {error.filename}: {error.strerror}'
            unreadable.append(topology.SkippedEntry(name, cause, iommu_group))

    nodes = _list(root, 'devices/system/node')
    node_count = sum(bool(re.fullmatch(r'node\d+', node)) for node in nodes)
    return topology.Topology(functions, unreadable, node_count)


def _read_function(
    entry: str, name: str, iommu_group: str | None, disks: Mapping[str, str]
) -> topology.Function:
    if not address.ADDRESS.fullmatch(name):
        raise ValueError('its name is not a PCI address')
    vendor, product = _number(entry, 'vendor'), _number(entry, 'device')
    # Kernels built without NUMA have no such file.
    numa_node = _number(entry, 'numa_node', default=-1)
    physical_function = _link_name(entry, 'physfn')

    domain, bus, slot, _ = address.split(name)
    # With ARI, the slot is part of the function number.
    if slot != '00' and _number(entry, 'ari_enabled', default=0):
        slot = '00'
    interfaces = _list(entry, 'net')
    nic_use = _use_of_nic(pathlib.Path(entry)) if interfaces else None
    return topology.Function(
        address=name,
        model=f'{vendor:04x}:{product:04x}',
        pci_class=f'{_number(entry, "class") >> 8:04x}',
        path=_path(entry),
        card=name if physical_function else f'{domain}:{bus}:{slot}',
        numa_node=numa_node if numa_node >= 0 else None,
        iommu_group=iommu_group,
        physical_function=physical_function,
        interfaces=interfaces,
        host_use=nic_use or disks.get(name),
    )


def _path(entry: str) -> topology.Path:
    if not os.path.islink(entry):
        raise ValueError(
            f'{entry} is not a link into devices/, so its place is unknown; '
            f'copy sysfs with its symbolic links'
        )
    path: list[str] = []
    for step in os.path.normpath(os.readlink(entry)).split(os.sep)[:-1]:
        # VMD and Hyper-V nest a root complex below another device.
        if _ROOT_COMPLEX.fullmatch(step):
            path = [step]
        elif path and address.ADDRESS.fullmatch(step):
            path.append(step)
    if not path:
        raise ValueError(f'{entry} does not lead to a PCI root complex')
    return tuple(path)


def _number(entry: str, name: str, default: int | None = None) -> int:
    path = f'{entry}/{name}'
    try:
        with open(path, 'rb', buffering=0) as attribute:
            content = attribute.read(_MAX_ATTRIBUTE_BYTES)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and default is not None:
            return default
        error.filename = path
        raise
    text = content.decode('ascii', 'replace').strip().lower()
    if not _NUMBER.fullmatch(text):
        raise ValueError(f'{path} holds {text!r}, which is not a number')
    return int(text, 0)


def _link_name(entry: str, name: str) -> str | None:
    try:
        return os.path.basename(os.readlink(f'{entry}/{name}').rstrip('/'))
    except OSError:
        return None


def _list(directory: str, name: str) -> tuple[str, ...]:
    try:
        return tuple(sorted(os.listdir(f'{directory}/{name}')))
    except OSError:
        return ()


def _use_of_nic(function: pathlib.Path) -> str | None:
    """How the host uses an interface of this PCI function, if it does.

    libvirt takes a device from the host without asking, when its guest starts.
    """
    for interface in sorted(function.glob('net/*')):
        # A bond, a bridge or a VLAN also needs a link that is down.
        for upper in sorted(interface.glob('upper_*')):
            above = upper.name.removeprefix('upper_')
            return f'its interface {interface.name} carries {above}'
        if _text(interface / 'operstate') == 'up' or (
            int(_text(interface / 'flags') or '0', 16) & _IFF_UP
        ):
            return f'its interface {interface.name} is up'
    return None


def _use_of_disks(root: pathlib.Path) -> dict[str, str]:
    """By the PCI address of a controller: how the host uses a disk on it."""
    # Unlike /proc/mounts, these show a container the host's mounts too.
    mounted = {
        path.name
        for pattern in ('fs/*/*', 'fs/btrfs/*/devices/*')
        for path in root.glob(pattern)
    }
    found: dict[str, str] = {}
    for disk in sorted(root.glob('block/*')):
        if disk.name in mounted:
            use = 'is mounted'
        elif holders := sorted(path.name for path in disk.glob('holders/*')):
            use = f'is part of {holders[0]}'
        elif any(disk.glob('*/partition')):
            # sysfs does not show swap, ZFS or the EFI partition in use.
            use = 'has partitions'
        else:
            continue
        for name in _controllers(disk.resolve()):
            found.setdefault(name, f'its disk {disk.name} {use}')
    return found


def _controllers(disk: pathlib.Path) -> Iterator[str]:
    # An NVMe disk may be in a subsystem, which links to its controllers.
    links = (path for path in disk.parent.glob('nvme*') if path.is_symlink())
    for path in (disk, *(link.resolve() for link in links)):
        yield from filter(address.ADDRESS.fullmatch, path.parts)


def _text(path: pathlib.Path) -> str:
    try:
        return path.read_text('ascii').strip()
    except FileNotFoundError:
        return ''
