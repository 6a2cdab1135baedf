"""A snapshot's history, replayed from the state at its start."""

import random

import pytest

from rp_weigher.cloud.data import Cloud, Flavor, PciPool, Server, uuid_for
from rp_weigher.simulator import configurations
from rp_weigher.simulator import replay
from rp_weigher.simulator.inputs import sources
from rp_weigher.tests import commands

START, END = 1000.0, 2000.0
HALF, WHOLE = Flavor('half', 4, 1024), Flavor('whole', 8, 1024)
GPU = Flavor('gpu', 1, 1024, extra_specs={'pci_passthrough:alias': 'gpu:1'})
CONF = """\
[filter_scheduler]
enabled_filters = PciPassthroughFilter
[pci]
alias = {"name": "gpu", "vendor_id": "10de", "product_id": "2330"}
"""


def cloud_of(*names):
    cloud = Cloud(history=(START, END))
    for name in names:
        cloud.add_host(name, {'VCPU': 8, 'MEMORY_MB': 8192})
    return cloud


def add(cloud, flavor, host, created, deleted=None, **details):
    """As a snapshot taken at the end would have it."""
    name = f's{len(cloud.servers) + len(cloud.deleted)}'
    server = Server(uuid_for(name), name, flavor, host and uuid_for(host))
    vars(server).update(details, created_at=created, deleted_at=deleted)
    server.allocations = {}
    if deleted:
        cloud.deleted.append(server)
        return
    cloud.servers[server.uuid] = server
    if host:
        amounts = {'VCPU': flavor.vcpus, 'MEMORY_MB': flavor.ram_mb}
        server.allocations = {server.host: amounts}
        for name, amount in amounts.items():
            cloud.providers[server.host].inventories[name].used += amount
        [its] = [each for each in cloud.hosts if each.uuid == server.host]
        its.instances.append(server.uuid)


@pytest.fixture
def simulate(tmp_path):
    def simulate(cloud, *arguments):
        done = commands.run(
            *('simulate', '-f', 'json', '--seeds', 1, '--jobs', 1),
            *('--cloud', commands.save(cloud, tmp_path / 'past.json')),
            *('--config-file', commands.write(tmp_path / 'nova.conf', CONF)),
            *('--strategy', 'pack', *arguments),
        )
        if done.status:
            return done.err
        simulate.notes = done.err
        return {r['Measure']: (r['stock'], r['pack']) for r in done.json()}

    return simulate


@pytest.mark.parametrize('placement', ['memory', 'real'])
def test_the_past_is_replayed_from_its_start(simulate, tmp_path, placement):
    cloud = cloud_of('a', 'b', 'c', 'd')
    add(cloud, WHOLE, 'd', 0)  # there throughout
    add(cloud, WHOLE, 'c', 0, 1500)
    add(cloud, HALF, 'a', 1100)
    add(cloud, HALF, 'b', 1200, 1900)
    add(cloud, WHOLE, None, 1300, 1310)  # refused, as the halves were spread
    add(cloud, WHOLE, 'c', 1600)  # for stock, only since the other has left
    add(cloud, WHOLE, None, 1700, state='shelved_offloaded')

    page = tmp_path / 'out.html'
    table = simulate(cloud, '--placement', placement, '--report', page)

    assert table['Placed: half'] == (2, 2)
    assert table['Placed: whole'] == (1, 2)
    assert table['Refused: whole'] == (1, 0)
    assert table['VCPU used (%)'] == (62.5, 62.5)
    assert table['Whole hosts free'] == (1, 1)
    assert table['VCPU stranded for whole (%)'] == (12.5, 12.5)
    assert table['VCPU stranded for half (%)'] == (0, 0)
    assert '1 of its servers are on no host' in simulate.notes
    assert (
        'Turn it on: pack gives 0 refused in all (stock 1)' in page.read_text()
    )


def test_devices_are_given_back_and_what_cannot_be_is_named(simulate):
    cloud = cloud_of('a', 'b')
    cloud.is_from_database = True
    cloud.hosts[0].pci_pools = [PciPool('10de', '2330', 1)]
    add(cloud, GPU, 'a', 1100, devices=[PciPool('10de', '2330', 1)])
    add(cloud, GPU, 'a', 0, 1150)
    add(cloud, GPU, None, 1120, 1130)  # both devices were taken
    add(cloud, GPU, 'a', 1200, 1300)
    retired = Flavor('old', 8, extra_specs={'pci_passthrough:alias': 'x:1'})
    add(cloud, retired, 'b', 1400)
    add(cloud, HALF, 'b', 0, 1010)

    table = simulate(cloud)

    assert table['Placed: gpu'] == (2, 2)
    assert table['Refused: gpu'] == (1, 1)
    assert table['VCPU used (%)'] == (56.2, 56.2)
    assert table['PCI 10de:2330 used (%)'] == (50, 50)
    assert "1 server(s) of the history are left out: flavor 'old'" in (
        simulate.notes
    )
    assert 'do not fit on their last hosts' in simulate.notes


def test_nothing_to_replay(simulate):
    cloud = cloud_of('a')
    assert '0 servers were created' in simulate(cloud)
    cloud.history = None
    assert 'take the snapshot with --history' in simulate(cloud)


@pytest.mark.parametrize('strategy', [None, 'spread'])
def test_groups_and_zones_place_as_in_the_real_scheduler(strategy):
    """The hosts differ in size, so that no choice is left to chance."""
    rng = random.Random(1)
    cloud = Cloud(history=(START, END))
    for number, size in enumerate((101, 131, 173, 211)):
        cloud.add_host(f'h{number}', {'VCPU': size, 'MEMORY_MB': size * 997})
    cloud.add_aggregate('east', ['h0', 'h1'], {'availability_zone': 'east'})
    groups = [
        cloud.add_server_group(policy, policy).uuid
        for policy in ('anti-affinity', 'soft-anti-affinity', 'soft-affinity')
    ]
    add(cloud, HALF, 'h3', 0, group=groups[0])
    add(cloud, HALF, 'h0', 0, 1300, group=groups[2])
    for time in range(1100, 1580, 20):
        add(
            cloud,
            rng.choice([HALF, WHOLE]),
            None,
            time,
            rng.choice([None, None, time + 150]),
            group=rng.choice([*groups, None]),
            zone=rng.choice([None, None, 'east']),
        )
    load = sources.load_history('past.json', cloud)
    configuration = configurations.stock()
    if strategy:
        configuration = configurations.plugin(strategy=strategy)

    fast, real = (
        replay.run(cloud, load, configuration, 1, is_real)
        for is_real in (False, True)
    )

    assert fast.hosts == real.hosts
    assert fast.timeline == real.timeline
    assert fast.refused  # only anti-affinity can refuse here
