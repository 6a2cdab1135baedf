import io
import json
import logging
import pathlib

import pytest

from rp_weigher.cli import main
from rp_weigher.pcie import conf
from rp_weigher.tests.unit.pcie import fake_sysfs

NIC = '0000:12:00.0'
CONFIG = """
[pcie_groups]
enabled = pair
nova_config_files =
[pcie_group_pair]
members = 10de:2330, 15b3:1021
"""


@pytest.fixture
def tree(tmp_path):
    tree = fake_sysfs.pairs(tmp_path / 'sys', [0, 1])
    tree.unplug('0000:22:00.0')
    return tree


@pytest.fixture
def run(tmp_path, tree, monkeypatch):
    root = logging.getLogger()
    monkeypatch.setattr(root, 'handlers', [])
    level = root.level

    def run(*arguments, config=CONFIG):
        path = tmp_path / 'cyborg.conf'
        path.write_text(config)
        app = main.App()
        app.stdout, app.stderr = io.StringIO(), io.StringIO()
        where = ['--config-file', str(path), '--sysfs', str(tree.root)]
        status = app.run(['pcie-groups', *where, *arguments])
        return status, app.stdout.getvalue(), app.stderr.getvalue()

    yield run
    root.setLevel(level)


def test_lists_groups(run):
    status, out, err = run('-f', 'json')

    [row] = json.loads(out)
    assert (status, err) == (0, '')
    assert row.pop('name').startswith('pair_0000_11_00_0_')
    assert row == {
        'kind': 'pair',
        'numa_node': 0,
        'switch': '0000:10:00.0',
        'devices': ['0000:11:00.0', '0000:12:00.0'],
    }
    assert '| 0000:11:00.0 0000:12:00.0 |' in run()[1]


def test_draws_the_tree(run):
    lines = run('--tree')[1].splitlines()

    assert [line[:44] for line in lines] == [
        'pcie000:00',
        '`- switch 0000:10:00.0',
        '   |- 0000:11:00.0  10de:2330  node 0  group',
        '   `- 0000:12:00.0  15b3:1021  node 0  group',
        'pcie000:01',
        '`- switch 0000:20:00.0',
        '   `- 0000:21:00.0  10de:2330  node 1  left ',
    ]


@pytest.mark.parametrize(
    ('arguments', 'address', 'reason'),
    [
        ([], '0000:21:00.0', 'switch 0000:20:00.0 has too few free devices'),
        (['11:00.0'], '0000:11:00.0', 'it is in pair_0000_11_00_0_'),
        (['0000:10:00.0'], '0000:10:00.0', 'no kind lists it'),
    ],
)
def test_says_why(run, arguments, address, reason):
    [row] = json.loads(run('-f', 'json', '--why', *arguments)[1])

    assert row['address'] == address
    assert reason in row['reason']


def test_prints_the_device_profile(run):
    groups = [{'resources:CUSTOM_PCIE_GROUP_PAIR': '2'}]

    assert run('--device-profile')[1] == (
        f'openstack accelerator device profile create pair '
        f"'{json.dumps(groups)}'\n"
    )
    assert json.loads(run('--device-profile', '-f', 'json')[1]) == [
        {'name': 'pair', 'groups': groups}
    ]


def test_warns_of_unreadable_and_claimed_devices(run, tree, tmp_path):
    tree.write('0000:21:00.0', 'vendor', 'x')
    nova = tmp_path / 'nova.conf'
    nova.write_text('[pci]\ndevice_spec = {"vendor_id": "15b3"}')

    status, out, err = run('--nova-config-file', str(nova), '-f', 'json')

    assert (status, json.loads(out)) == (0, [])
    assert 'skipped PCI device 0000:21:00.0' in err
    assert "[pcie_group_pair] and Nova's [pci] device_spec" in err


@pytest.mark.parametrize(
    ('arguments', 'config', 'message'),
    [
        ([], '', 'enabled names no kind'),
        (['--why', '99:00.0'], CONFIG, 'no device 99:00.0'),
        (['--why', 'gpu'], CONFIG, 'is not a PCI address'),
        (['--tree', '-f', 'json'], CONFIG, 'text only'),
    ],
)
def test_errors_are_one_line(run, arguments, config, message):
    status, out, err = run(*arguments, config=config)

    assert (status, out) == (1, '')
    [line] = err.splitlines()
    assert message in line


def test_with_no_nova_configuration_it_says_that_none_is_offered(
    run, monkeypatch, tmp_path
):
    monkeypatch.setattr(conf, '_USUAL_NOVA_FILES', [str(tmp_path / 'none')])
    err = run(config=CONFIG.replace('nova_config_files =', ''))[2]
    assert 'would offer no group' in err


def write(path, text=''):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ('name', 'text', 'use'),
    [
        ('flags', '0x1002', None),
        ('flags', '0x1003', 'is up'),
        ('operstate', 'up', 'is up'),
        ('upper_bond0', '', 'carries bond0'),
    ],
)
def test_a_nic_that_the_host_uses_joins_no_group(run, tree, name, text, use):
    write(tree[NIC] / 'net/eth0' / name, text)

    assert len(json.loads(run('-f', 'json')[1])) == (not use)
    if use:
        said = run('--why', NIC)[1]
        assert f'the host uses it: its interface eth0 {use}' in said


def test_the_host_needs_the_pf_of_its_vf_but_not_the_reverse(run, tree):
    vf = tree.virtual_function(NIC, '0000:12:00.2')
    write(tree[NIC] / 'net/eth0/flags', '0x1003')
    of_vfs = CONFIG.replace(fake_sysfs.NIC, fake_sysfs.VF)
    assert len(json.loads(run('-f', 'json', config=of_vfs)[1])) == 1

    (tree[NIC] / 'net').rename(tree[vf] / 'net')
    assert f'the host uses its VF {vf}' in run('--why', NIC)[1]


@pytest.mark.parametrize('has_subsystem', [False, True])
@pytest.mark.parametrize(
    ('path', 'use'),
    [
        ('fs/xfs/sda/stats', None),
        ('fs/xfs/nvme0n1/stats', 'is mounted'),
        ('block/nvme0n1/holders/dm-0', 'is part of dm-0'),
        ('block/nvme0n1/nvme0n1p1/partition', 'has partitions'),
    ],
)
def test_a_disk_that_the_host_uses_joins_no_group(
    run, tree, has_subsystem, path, use
):
    drive = tree.card('0000:10:00.0', '0000:13:00.0', '144d:a80a')
    parent = controller = tree[drive] / 'nvme/nvme0'
    controller.mkdir(parents=True)
    if has_subsystem:
        parent = tree.root / 'devices/virtual/nvme-subsystem/nvme-subsys0'
        parent.mkdir(parents=True)
        (parent / 'nvme0').symlink_to(controller)
    (parent / 'nvme0n1').mkdir()
    (tree.root / 'block').mkdir()
    (tree.root / 'block/nvme0n1').symlink_to(parent / 'nvme0n1')
    write(tree.root / path)
    config = CONFIG.replace(fake_sysfs.NIC, '144d:a80a')

    said = run('--why', drive, config=config)[1]

    assert (f'its disk nvme0n1 {use}' if use else 'it is in pair_') in said


def test_the_example_file_works(run):
    example = pathlib.Path(__file__).parents[4] / 'etc/cyborg-pcie-groups.conf'
    if not example.exists():
        pytest.skip('etc/ is only in the source tree')
    no_nova = '[pcie_groups]\nnova_config_files =\n'

    out = run('-f', 'json', config=example.read_text() + no_nova)[1]

    assert [row['kind'] for row in json.loads(out)] == ['pair']
