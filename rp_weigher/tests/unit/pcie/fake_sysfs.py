"""Builds sysfs trees that are laid out as Linux lays them out."""

import collections
import os
import pathlib

GPU = '10de:2330'
AUDIO = '10de:22ba'
NIC = '15b3:1021'
VF = '15b3:101e'

_CLASSES = {GPU: '0302', AUDIO: '0403'}


class Sysfs:
    """Methods take the name of a parent, and return the name of a child."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = pathlib.Path(root)
        self._index = self.root / 'bus/pci/devices'
        self._index.mkdir(parents=True)
        self._directories: dict[str, pathlib.Path] = {}
        self._nodes: dict[str, int] = {}
        self._ports: collections.Counter[str] = collections.Counter()
        self._bus_count = 0

    def __getitem__(self, name: str) -> pathlib.Path:
        return self._directories[name]

    def root_complex(self, node: int = 0, name: str = '') -> str:
        name = name or f'pci{self._new_bus()}'
        self._directories[name] = self.root / 'devices' / name
        self._nodes[name] = node
        if node >= 0:
            nodes = self.root / 'devices/system/node'
            (nodes / f'node{node}').mkdir(parents=True, exist_ok=True)
        return name

    def switch(self, parent: str, address: str = '') -> str:
        """Plug a switch into a new port of a root complex or a switch."""
        address = address or f'{self._new_bus()}:00.0'
        return self.add(self._port(parent), address, '1000:c030', '0604')

    def card(
        self, parent: str, address: str, *models: str, iommu: int | None = None
    ) -> str:
        """Plug a card into a new port, with one function for each model."""
        port = self._port(parent)
        for number, model in enumerate(models):
            self.add(port, f'{address[:-1]}{number}', model, iommu=iommu)
        return address

    def virtual_function(self, physical: str, address: str) -> str:
        self.add(self[physical].parent.name, address, VF)
        (self[address] / 'physfn').symlink_to(f'../{physical}')
        return address

    def add(
        self,
        parent: str,
        address: str,
        model: str,
        pci_class: str = '',
        iommu: int | None = None,
    ) -> str:
        """Add one function directly below its parent."""
        directory = self._directories[address] = self[parent] / address
        directory.mkdir(parents=True)
        self._nodes[address] = self._nodes[parent]
        vendor, product = model.split(':')
        for name, value in {
            'vendor': f'0x{vendor}',
            'device': f'0x{product}',
            'class': f'0x{pci_class or _CLASSES.get(model, "0200")}00',
            'numa_node': self._nodes[address],
        }.items():
            self.write(address, name, value)
        self.tie(len(self._nodes) + 1000 if iommu is None else iommu, address)
        self.plug(address)
        return address

    def write(self, address: str, name: str, value: object) -> None:
        (self[address] / name).write_text(f'{value}\n')

    def tie(self, iommu: int, *addresses: str) -> None:
        for address in addresses:
            link = self[address] / 'iommu_group'
            link.unlink(missing_ok=True)
            group = self.root / 'kernel/iommu_groups' / str(iommu)
            link.symlink_to(os.path.relpath(group, self[address]))

    def plug(self, *addresses: str) -> None:
        for address in addresses:
            target = os.path.relpath(self[address], self._index)
            (self._index / address).symlink_to(target)

    def unplug(self, *addresses: str) -> None:
        for address in addresses:
            (self._index / address).unlink()

    def _port(self, parent: str) -> str:
        number = self._ports[parent]
        self._ports[parent] += 1
        # All the ports of a parent are on one bus, which is its own.
        bus = f'f{list(self._nodes).index(parent):03x}:00'
        address = f'{bus}:{number % 32:02x}.{number // 32}'
        return self.add(parent, address, '1000:c030', '0604')

    def _new_bus(self) -> str:
        domain, bus = divmod(self._bus_count, 256)
        self._bus_count += 1
        return f'e{domain:03x}:{bus:02x}'


def pairs(root: str | os.PathLike[str], nodes: list[int]) -> Sysfs:
    """One switch for each node listed, with a GPU and a NIC.

    The first has switch 0000:10:00.0, GPU 0000:11:00.0 and NIC 0000:12:00.0;
    the second is on buses 20 to 22, and so on.
    """
    tree = Sysfs(root)
    for number, node in enumerate(nodes, 1):
        bus = f'0000:{number:x}'
        switch = tree.switch(tree.root_complex(node), f'{bus}0:00.0')
        tree.card(switch, f'{bus}1:00.0', GPU)
        tree.card(switch, f'{bus}2:00.0', NIC)
    return tree
