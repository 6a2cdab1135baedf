"""Discovery on published descriptions of real servers.

They are from aws-ofi-nccl (p4d.24xlarge), ROCm's RCCL (eight MI300X), LLNL's
mpibind (Lassen) and hwloc (DGX-2, and a host with a five-digit domain). The
expected groups are model-labelled, except those of p4d, which its file states.
The files are not shipped: put them in $RP_WEIGHER_DATA/topologies.
"""

import os
import pathlib
import tarfile
from xml.etree import ElementTree

import pytest

from rp_weigher.pcie import grouping
from rp_weigher.pcie import kinds
from rp_weigher.pcie import sysfs
from rp_weigher.tests.unit.pcie import fake_sysfs


@pytest.fixture
def data():
    if not os.environ.get('RP_WEIGHER_DATA'):
        pytest.skip('set RP_WEIGHER_DATA to a directory holding topologies/')
    return pathlib.Path(os.environ['RP_WEIGHER_DATA'], 'topologies')


def from_nccl(path, tree):
    """NCCL lists switches and endpoints, without the ports between them."""

    def add(element, parent):
        for pci in element.findall('pci'):
            model = f'{pci.get("vendor")[2:]}:{pci.get("device")[2:]}'
            if pci.get('class').startswith('0x0604'):
                add(pci, tree.switch(parent, pci.get('busid')))
            else:
                tree.card(parent, pci.get('busid'), model)

    for cpu in ElementTree.parse(path).findall('cpu'):
        add(cpu, tree.root_complex(int(cpu.get('numaid'))))


def from_hwloc(path, tree):
    def add(element, parent, node):
        for child in element.findall('object'):
            below = parent
            if child.get('type') == 'Package':
                node = int(child.get('os_index'))
            elif child.get('pci_busid'):
                pci_class, model = child.get('pci_type').split()[:2]
                below = tree.add(
                    parent, child.get('pci_busid'), model[1:-1], pci_class
                )
            elif child.get('type') == 'Bridge':
                below = tree.root_complex(node)
            add(child, below, node)

    add(ElementTree.parse(path).getroot(), None, -1)


@pytest.fixture
def discover(data, tmp_path):
    def discover(convert, name, members, scope='switch'):
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        convert(data / name, fake_sysfs.Sysfs(root))
        host = sysfs.read(str(root))
        assert not host.unreadable
        return grouping.form(
            host, [kinds.DeviceKind('k', members, scope)]
        ).groups

    return discover


def summary(groups):
    return [(g.numa_node, *(a[5:7] for a in g.addresses)) for g in groups]


def test_p4d(discover):
    members = {'10de:20b0': 2, '1d0f:efa0': 1}

    assert summary(discover(from_nccl, 'p4d-24xl-topo.xml', members)) == [
        (node, bus, bus, bus)
        for node, bus in [(0, '10'), (0, '20'), (1, '90'), (1, 'a0')]
    ]


def test_mi300x(discover):
    members = {'1002:74a1': 1, '15b3:1021': 1}

    assert summary(discover(from_nccl, 'topo_8p_940.xml', members)) == [
        (0, '07', '0c'),
        (0, '10', '15'),
        (0, '19', '1e'),
        (0, '64', '69'),
        (1, '9a', '9f'),
        (1, 'aa', 'af'),
        (1, 'ba', 'bf'),
        (1, 'da', 'df'),
    ]


@pytest.mark.parametrize('count', [1, 2])
def test_lassen(discover, count):
    arguments = 'coral-lassen.xml', {'10de:1db1': count, '15b3:1019': count}

    groups = discover(from_hwloc, *arguments, 'numa')

    assert [(g.numa_node, {a[:4] for a in g.addresses}) for g in groups] == [
        (0, {'0003', '0004'}),
        (8, {'0033', '0035'}),
    ]
    assert not discover(from_hwloc, *arguments, 'switch')


def test_dgx2(discover):
    groups = discover(from_hwloc, 'nvidiaDGX2.xml', {'10de:1db8': 2})

    assert summary(groups) == [
        (0, '34', '36'),
        (0, '39', '3b'),
        (0, '57', '59'),
        (0, '5c', '5e'),
        (1, 'b7', 'b9'),
        (1, 'bc', 'be'),
        (1, 'e0', 'e2'),
        (1, 'e5', 'e7'),
    ]
    assert len({group.switch for group in groups}) == 8


def test_a_real_sysfs_with_a_five_digit_domain(data, tmp_path):
    with tarfile.open(data / '2pa-pcidomain32bits.tar.bz2') as archive:
        archive.extractall(tmp_path, filter='tar')
    pair = kinds.DeviceKind('pair', {'10de:2330': 1, '15b3:1021': 1})

    host = sysfs.read(str(tmp_path / '2pa-pcidomain32bits/sys'))

    assert (len(host.functions), host.unreadable) == (9, ())
    assert host.functions['10000:00:04.0'].numa_node is None
    assert not grouping.form(host, [pair]).groups
