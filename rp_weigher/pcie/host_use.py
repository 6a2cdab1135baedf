"""Finds in sysfs the NICs and disks that the host itself uses.

libvirt takes a device from the host without asking, when its guest starts.
"""

from collections.abc import Iterator
import pathlib

from rp_weigher.pcie import address

_IFF_UP = 0x1


def of_nic(function: pathlib.Path) -> str | None:
    """How the host uses an interface of this PCI function, if it does."""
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


def of_disks(root: pathlib.Path) -> dict[str, str]:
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
