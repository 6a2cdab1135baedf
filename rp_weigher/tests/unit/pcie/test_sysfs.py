import shutil

import pytest

from rp_weigher import exceptions
from rp_weigher.pcie import sysfs
from rp_weigher.tests.unit.pcie import fake_sysfs

GPU, NIC = '0000:11:00.0', '0000:12:00.0'


@pytest.fixture
def tree(tmp_path):
    return fake_sysfs.pairs(tmp_path, [1])


def read(tree):
    return sysfs.read(str(tree.root))


def test_reads_a_function(tree):
    tree.tie(7, NIC)
    (tree[NIC] / 'net/ens1').mkdir(parents=True)

    nic = read(tree).functions[NIC]

    assert (nic.model, nic.pci_class) == ('15b3:1021', '0200')
    assert (nic.numa_node, nic.iommu_group) == (1, '7')
    assert nic.interfaces == ('ens1',)
    assert nic.path[2] == '0000:10:00.0'


@pytest.mark.parametrize(
    ('damage', 'cause'),
    [
        (lambda d: (d / 'vendor').unlink(), 'vendor: No such file'),
        (lambda d: (d / 'device').write_bytes(b'\xff'), 'not a number'),
        (lambda d: (d / 'numa_node').write_text(''), 'not a number'),
        (shutil.rmtree, 'cannot read'),
    ],
)
def test_an_unreadable_entry_is_set_aside(tree, damage, cause):
    damage(tree[GPU])

    host = read(tree)

    [skipped] = host.unreadable
    assert skipped.address == GPU
    assert cause in skipped.cause
    assert NIC in host.functions


def test_an_unreadable_switch_is_still_a_switch(tree):
    (tree['0000:10:00.0'] / 'class').unlink()

    assert read(tree).switches == {'0000:10:00.0'}


def test_a_kernel_without_numa(tree):
    (tree[GPU] / 'numa_node').unlink()

    assert read(tree).functions[GPU].numa_node is None


def test_a_root_complex_nested_by_vmd(tree):
    nested = tree[NIC] / 'pci10000:00/10000:00:04.0'
    shutil.copytree(tree[GPU], nested, symlinks=True)
    (tree.root / 'bus/pci/devices/10000:00:04.0').symlink_to(nested)

    assert read(tree).functions['10000:00:04.0'].path == ('pci10000:00',)


def test_ari_functions_past_seven_are_on_the_same_card(tree):
    ninth = tree.add(tree[NIC].parent.name, '0000:12:01.0', fake_sysfs.NIC)
    tree.write(ninth, 'ari_enabled', 1)

    host = read(tree)

    assert host.functions[ninth].card == host.functions[NIC].card
    assert host.switches == {'0000:10:00.0'}


def test_a_copy_that_lost_its_links_says_so(tree):
    tree.unplug(GPU)
    shutil.copytree(tree[GPU], tree.root / 'bus/pci/devices' / GPU, True)

    assert 'symbolic links' in read(tree).unreadable[0].cause


def test_a_directory_that_is_not_sysfs(tmp_path):
    with pytest.raises(exceptions.Error, match='such as /sys'):
        sysfs.read(str(tmp_path))
