import pytest

from rp_weigher.cyborg_plugin import naming
from rp_weigher.pcie import kinds
from rp_weigher.pcie import topology

# Running clouds hold these in Placement: they must always be read.
PROVIDER_V1 = 'gpu1.example.org_pcie1_gpu_nic_0000_1b_00_0_54bb75d2'
TRAITS_V1 = [
    'CUSTOM_PCIE_SWITCH_0000_0A_00_0',
    'CUSTOM_PCIE_SWITCH_0000_1A_00_0',
    'CUSTOM_NUMA_NODE_8',
    'CUSTOM_PCIE_MEMBER_0000_1B_00_0',
    'CUSTOM_PCIE_MEMBER_10000_1C_00_1',
]
MEMBERS = {'0000:1b:00.0': '10de:2330', '10000:1c:00.1': '15b3:1021'}


def make(members):
    return kinds.PcieGroup(
        kinds.DeviceKind('gpu-nic', {}),
        [topology.Function(a, m, '', (), a, 8) for a, m in members.items()],
        ['0000:0a:00.0', '0000:1a:00.0'],
    )


def test_version_1_is_written_and_read():
    found = make(MEMBERS)

    assert naming.provider_name('gpu1.example.org', found.name) == PROVIDER_V1
    assert naming.traits(found) == TRAITS_V1
    assert naming.group_name(PROVIDER_V1) == found.name
    assert naming.members(TRAITS_V1) == set(MEMBERS)


def test_the_name_follows_the_membership():
    other_model = MEMBERS | {'10000:1c:00.1': '15b3:1023'}
    one_more = MEMBERS | {'10000:1d:00.0': '15b3:1021'}

    assert len({make(m).name for m in (MEMBERS, other_model, one_more)}) == 3


def test_long_host_names_fit_and_stay_distinct():
    name = make(MEMBERS).name

    providers = {naming.provider_name('h' * 250 + c, name) for c in 'ab'}

    assert [len(provider) for provider in providers] == [200, 200]
    assert set(map(naming.group_name, providers)) == {name}


@pytest.mark.parametrize(
    ('provider', 'address'),
    [
        ('gpu1_0000:3B:00.0', '0000:3b:00.0'),
        ('gpu1_pci_0000_84_00_0', '0000:84:00.0'),
        ('gpu1:NIC Switch agent:ens1', None),
        (PROVIDER_V1, None),
    ],
)
def test_the_address_in_another_owners_provider(provider, address):
    assert naming.foreign_address(provider) == address
