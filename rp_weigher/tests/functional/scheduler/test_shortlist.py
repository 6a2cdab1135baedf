"""Nova loads only the best hosts, and more when it must."""

import contextlib
import itertools

from nova import objects
import pytest

from rp_weigher.cloud.data import Inventory, uuid_for
from rp_weigher.nova_plugin import shortlist
from rp_weigher.tests.functional.scheduler import lab

_SERVERS = map(uuid_for, map(str, itertools.count()))


def forty():
    """h0 is the emptiest, and h39 the fullest."""
    return lab.cloud_of(
        **{f'h{n}': lab.size(100, 400, used=n / 50) for n in range(40)}
    )


@contextlib.contextmanager
def warm(cloud, size=4, **options):
    """Yields a scheduler that knows its hosts, and what it loads next."""
    with lab.scheduler(cloud, shortlist=size, **options) as nova:
        loaded, nodes = [], nova.computes.nodes
        nova.select(nova.spec(lab.flavor()), [next(_SERVERS)])
        nova.placement.load(cloud)

        def spy(uuids):
            loaded.extend(node.host for node in nodes(uuids))
            return nodes(uuids)

        nova.computes.nodes = spy
        yield nova, loaded


def hosts_of(nova, flavor=None, count=1, **fields):
    spec = nova.spec(flavor or lab.flavor(), **fields)
    return [each.host for each in nova.boot(spec, count)]


def test_only_the_best_are_loaded():
    assert lab.winner(forty(), stock=True) == 'h0'
    with warm(forty()) as (nova, loaded):
        assert hosts_of(nova) == ['h0']
    assert sorted(loaded) == ['h0', 'h1', 'h2', 'h3']


@pytest.mark.parametrize('options', [{'size': 0}, {'accelerate': False}])
def test_it_can_be_off(options):
    with warm(forty(), **options) as (nova, loaded):
        assert hosts_of(nova) == ['h0']
    assert len(loaded) == 40


def test_a_preferred_trait_gets_a_host_onto_it():
    cloud = forty()
    cloud.providers[uuid_for('h39')].traits.add('STORAGE_DISK_SSD')
    flavor = lab.flavor({'trait:STORAGE_DISK_SSD': 'preferred'})
    with warm(cloud) as (nova, loaded):
        assert hosts_of(nova, flavor) == ['h39']
    assert len(loaded) == 4


def test_it_widens_until_the_hosts_run_out():
    cloud = forty()
    for host in cloud.hosts[:-1]:
        host.is_up = False
    with warm(cloud) as (nova, loaded):
        assert hosts_of(nova) == ['h39']
    assert len(loaded) == len(set(loaded)) == 40


def test_it_widens_past_hosts_whose_builds_have_failed():
    with warm(forty()) as (nova, _):
        for number in range(10):
            node = nova.computes[uuid_for(f'h{number}')].node
            node.stats = {'failed_builds': '1'}
        assert hosts_of(nova) == ['h10']


def test_a_multi_create_can_use_every_host():
    cloud = lab.cloud_of(**{f'h{n}': lab.size(2 + n % 2) for n in range(12)})
    with warm(cloud) as (nova, _):
        assert len(set(hosts_of(nova, count=12))) == 12


def test_lost_claims_on_all_of_it_cause_no_refusal():
    with warm(forty()) as (nova, _):
        client = nova.manager.placement_client
        claim = client.claim_resources
        client.claim_resources = lambda context, uuid, wanted, *a, **kw: (
            uuid_for('h39') in wanted['allocations']
            and claim(context, uuid, wanted, *a, **kw)
        )
        assert hosts_of(nova) == ['h39']


@pytest.mark.parametrize(
    ('policy', 'members', 'expected'),
    [('soft-affinity', [39], 'h39'), ('soft-anti-affinity', range(9), 'h9')],
)
def test_a_server_groups_soft_policy_holds(policy, members, expected):
    cloud = forty()
    for number in members:
        cloud.hosts[number].instances.append(uuid_for(f'member {number}'))
    with warm(cloud) as (nova, loaded):
        group = objects.InstanceGroup(
            policy=policy,
            rules={},
            hosts=[f'h{number}' for number in members],
            members=[uuid_for(f'member {number}') for number in members],
        )
        assert hosts_of(nova, instance_group=group) == [expected]
    assert len(loaded) == len(members) + 4


def test_a_named_host_is_loaded():
    with warm(forty()) as (nova, _):
        assert hosts_of(nova, force_hosts=['h38']) == ['h38']
        destination = objects.Destination(host='h39', node=None)
        assert hosts_of(nova, requested_destination=destination) == ['h39']


def test_it_learns_which_hosts_have_devices_outside_placement():
    cloud = forty()
    for number in (0, 1, 2, 3, 4, 37, 38, 39):
        kind = lab.GPU if number < 5 else lab.VF
        name = f'h{number}'
        lab.add_pci(cloud, name, f'{name}-device', kind=kind, tracked=False)
    with warm(cloud, pci_in_placement=False) as (nova, loaded):
        assert hosts_of(nova) == ['h5']
        loaded.clear()
        [host] = hosts_of(nova, lab.flavor({'pci_passthrough:alias': 'vf:1'}))
    assert host in ('h37', 'h38', 'h39')
    assert len(loaded) < 10


def test_for_a_pinned_guest_hosts_without_pcpu_come_last():
    cloud = forty()
    for number in range(8):
        lab.add_numa_host(cloud, f'pinned{number}', [4, 4], ram_gib=16)
        root = cloud.providers[uuid_for(f'pinned{number}')]
        root.inventories['VCPU'] = Inventory(2)
    with warm(cloud) as (nova, loaded):
        assert hosts_of(nova, lab.flavor(lab.PINNED))
    assert {name[:-1] for name in loaded} == {'pinned'}


def test_hosts_not_seen_for_long_are_loaded_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(shortlist, 'REFRESH_AFTER', 0)
    with warm(forty()) as (nova, loaded):
        for _ in range(20):
            hosts_of(nova, lab.flavor(vcpus=1, ram_gib=1))
    assert len(set(loaded)) == 40
    assert len(loaded) == 20 * 6


def test_a_new_host_is_always_loaded():
    with warm(forty()) as (nova, loaded):
        larger = forty()
        larger.add_host('new', lab.size(used=0.9))
        nova.load(larger)
        hosts_of(nova)
    assert sorted(loaded) == ['h0', 'h1', 'h2', 'h3', 'new']
