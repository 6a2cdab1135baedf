import subprocess
import sys

import pytest

from rp_weigher import exceptions
from rp_weigher.pcie import overlap
from rp_weigher.tests.unit.pcie import fake_sysfs

GROUPS = """
[pcie_groups]
enabled = pair
[pcie_group_pair]
members = 10de:2330, 15b3:1021
"""
NIC_IDS = '"vendor_id": "15B3", "product_id": "1021"'


@pytest.fixture
def find(tmp_path):
    """The host has GPUs on buses 11 and 21, and NICs on 12 and 22."""
    tree = fake_sysfs.pairs(tmp_path / 'sys', [0, 1])
    tree.virtual_function('0000:22:00.0', '0000:22:00.1')
    (tree['0000:12:00.0'] / 'net/ens1').mkdir(parents=True)

    def find(spec='', cyborg='', nova='', on_host=False, groups=GROUPS):
        paths = tmp_path / 'cyborg.conf', tmp_path / 'nova.conf'
        paths[0].write_text(groups + cyborg)
        paths[1].write_text(nova or f'[pci]\ndevice_spec = {spec}')
        return overlap.find_in_files(
            [str(paths[0])],
            [str(paths[1])],
            str(tree.root) if on_host else None,
        )

    return find


@pytest.mark.parametrize(
    ('spec', 'buses'),
    [
        ('', []),
        ('{"vendor_id": "8086"}', []),
        (f'{{{NIC_IDS}}}', ['12', '22']),
        ('[{"address": "11:00.0"}, {"address": "*:21:*.*"}]', ['11', '21']),
        ('{"address": {"bus": "^1[12]$"}}', ['11', '12']),
        ('{"devname": "ens1", "physical_network": "a"}', ['12']),
        ('{"devname": "ens9"}', []),
        ('{"vendor_id": "15b3", "product_id": "101e"}', ['22']),
        ('{"address": "0000:22:00.0", "product_id": "101e"}', ['22']),
    ],
)
def test_device_spec_on_a_host(find, spec, buses):
    found = find(spec, on_host=True)

    assert [message[5:7] for message in found] == buses
    for message in found:
        assert "[pcie_group_pair] and Nova's [pci] device_spec" in message


@pytest.mark.parametrize(
    ('spec', 'lists', 'expected'),
    [
        (f'{{{NIC_IDS}}}', '', True),
        (f'{{{NIC_IDS}}}', 'deny_addresses = 12:00.0', True),
        ('{"vendor_id": "10de"}', '', True),
        ('{"vendor_id": "15b3", "product_id": "101e"}', '', False),
        (f'{{{NIC_IDS}, "address": "12:00.0"}}', '', True),
        (f'{{{NIC_IDS}, "address": "12:00.0"}}', 'deny_addresses=12:*', False),
        ('{"address": "0000:12:00.0"}', '', False),
        ('{"address": "0000:12:00.0"}', 'allow_addresses = 12:00.0', True),
        ('{"address": {"bus": "1."}}', 'allow_addresses = 12:00.0', True),
        ('{"address": {"bus": "2."}}', 'allow_addresses = 12:00.0', False),
        ('{"devname": "ens1"}', 'allow_addresses = 12:00.0', False),
    ],
)
def test_device_spec_from_the_files_alone(find, spec, lists, expected):
    found = find(spec, lists)

    assert len(found) == expected
    for message in found:
        assert "[pcie_group_pair] and Nova's [pci] device_spec" in message


@pytest.mark.parametrize('on_host', [False, True])
@pytest.mark.parametrize(
    ('drivers', 'owner'),
    [
        ('nvidia_gpu_driver', "Cyborg's nvidia_gpu_driver"),
        ('pci_driver', "Cyborg's pci_driver"),
        ('intel_nic_driver, fake_driver', None),
    ],
)
def test_other_cyborg_drivers(find, drivers, owner, on_host):
    found = find(
        cyborg=f'[agent]\nenabled_drivers = pcie_group_driver, {drivers}\n'
        f'[pci]\npassthrough_whitelist = {{{NIC_IDS}}}',
        on_host=on_host,
    )

    assert bool(found) == bool(owner)
    assert all(f'[pcie_group_pair] and {owner}' in each for each in found)


@pytest.mark.parametrize(
    'nova',
    [
        '[pci]\npassthrough_whitelist = {"address": "11:00.0"}',
        '[pci]\ndevice_spec = {"address": "11:00.0"}\n'
        'device_spec = {"vendor_id": "8086"}',
        '[devices]\nenabled_mdev_types = a\n'
        '[mdev_a]\ndevice_addresses = 0000:11:00.0',
    ],
)
def test_other_ways_to_give_nova_a_device(find, nova):
    [message] = find(nova=nova, on_host=True)

    assert message.startswith('0000:11:00.0 (10de:2330)')


def test_denying_the_device_settles_it(find):
    spec = '{"address": "11:00.0"}'

    assert not find(spec, 'deny_addresses = 0000:11:00.0', on_host=True)


def test_no_groups_no_overlap(find):
    assert find('{}', groups='') == []


@pytest.mark.parametrize(
    'spec',
    [
        '{"vendor_id": ',
        '[1]',
        '{"vendor_id": "nvidia"}',
        '{"address": "1:2:3:4"}',
        '{"address": {"bus": "("}}',
        pytest.param('[' * 100_000, id='deep'),
    ],
)
def test_a_broken_device_spec_is_an_error(find, spec):
    with pytest.raises(exceptions.ConfigError, match='device_spec'):
        find(spec)


def test_needs_neither_nova_nor_cyborg():
    code = (
        'import sys; sys.modules.update(nova=None, cyborg=None); '
        'import rp_weigher.cli.pcie_groups, rp_weigher.pcie.overlap'
    )
    subprocess.run([sys.executable, '-c', code], check=True)
