from prometheus_client import parser
import pytest

from rp_weigher.capacity import count
from rp_weigher.capacity import result
from rp_weigher.cloud.data import Cloud, Flavor, NumaNode
from rp_weigher.sandbox.nova import seating
from rp_weigher.sandbox.workbench import Workbench
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server


def fits(done):
    return {row['Scope']: row['Fits'] for row in done.json()}


@pytest.fixture
def racks():
    """Three hosts of 8 CPUs, with 6, 3 and 8 free. The last is on its own."""
    return description(
        [host(n, aggregates=['one']) for n in 'ab']
        + [host('c', aggregates=['two'])],
        [server('s2', 'c2', 'a'), server('s5', 'c5', 'b')],
        aggregates={
            'one': {'rack': 'r1', 'availability_zone': 'east'},
            'two': {'rack': 'r2'},
        },
    )


def test_hosts_are_counted_one_by_one(capacity, racks):
    [row] = capacity(racks, '--flavor', 'c4').json()

    # Dividing the 17 free CPUs would give 4.
    assert (row['Flavor'], row['Scope'], row['Fits']) == ('c4', 'cloud', 3)
    assert row['Limited by'] == 'VCPU'
    assert row['Unusable']['VCPU'] == 17 - 3 * 4
    assert row['Exact']


@pytest.mark.parametrize(
    ('by', 'parts'),
    [
        ('rack', {'r1': 3, 'r2': 2}),
        (' Zone', {'east': 3, 'nova': 2}),
        ('aggregate', {'one': 3, 'two': 2}),
    ],
)
def test_parts(capacity, racks, by, parts):
    done = capacity(racks, '--flavor', 'c3', '--by', by)
    assert fits(done) == {'cloud': 5, **parts}


@pytest.mark.parametrize(
    ('details', 'specs', 'servers', 'limit'),
    [
        # Each node has 5 CPUs, and a server takes 3 of one.
        ({'numa_nodes': 2, 'vcpus': 10}, {'hw:numa_nodes': 1}, 2, 'NUMA'),
        (
            {'devices': [{'pci': described.GPU}]},
            {'pci_passthrough:alias': 'gpu:1'},
            1,
            'PCI 10de:2330',
        ),
        (
            {'devices': [{'count': 2, 'resources': {'VGPU': 3}}], 'vcpus': 9},
            {'resources:VGPU': 2},
            2,
            'VGPU',
        ),
        ({}, {'trait:CUSTOM_NEW': 'required'}, 0, 'CUSTOM_NEW'),
        ({}, {'rp_weigher:require': 'apart(rack)'}, 0, 'hard rule'),
    ],
)
def test_what_limits(capacity, details, specs, servers, limit):
    cloud = description([host('a', **details)], [], {'f': flavor(3, specs)})
    [row] = capacity(cloud, '--flavor', 'f').json()
    assert row['Fits'] == servers
    assert limit in row['Limited by']


def test_a_shared_pool_is_counted_once(capacity):
    cloud = lab.cloud_of(**{n: {'VCPU': 8, 'MEMORY_MB': 8192} for n in 'ab'})
    aggregate = cloud.add_aggregate('storage', 'ab', {})
    cloud.add_provider(
        'pool', {'DISK_GB': 100}, ['MISC_SHARES_VIA_AGGREGATE']
    ).aggregates.add(aggregate.uuid)
    cloud.flavors['f'] = Flavor('f', 1, 512, 30)

    [row] = capacity(cloud).json()

    assert row['Fits'] == 3
    assert 'DISK_GB' in row['Limited by']


def test_without_a_rack_whose_servers_fit(capacity, racks):
    done = capacity(racks, '--flavor', 'c1', '--without', 'one')
    [row] = done.json()
    assert (row['Fits'], row['Displaced'], row['Stuck']) == (8 - 7, 2, 0)
    assert 'fits elsewhere' in done.err


def test_without_hosts_whose_servers_do_not_fit(capacity, racks):
    done = capacity(racks, '--flavor', 'c1', '--without=a', '--without=c')
    assert [row['Stuck'] for row in done.json()] == [0]

    racks['servers'].append(server('large', 'c8', 'c'))
    done = capacity(racks, '--flavor', 'c1', '--without', 'two')
    assert [(row['Fits'], row['Stuck']) for row in done.json()] == [(9, 1)]
    assert 'large: no host takes it' in done.err


@pytest.mark.parametrize(
    'specs',
    [
        lab.PINNED,
        {'capabilities:cpu_info:vendor': 'AMD'},
        {
            'pci_passthrough:alias': 'gpu:2',
            'rp_weigher:require': 'same_numa(pci.gpu)',
        },
    ],
)
def test_what_the_apis_do_not_show_is_not_called_exact(capacity, specs):
    inventories = {'PCPU': 8, 'VCPU': 8, 'MEMORY_MB': 8192, lab.GPU_CLASS: 2}
    cloud = lab.cloud_of(a=inventories)
    cloud.flavors = {'f': Flavor('f', extra_specs=specs), 'g': Flavor('g')}
    conf = described.CONF.replace('[pci]', 'pci_in_placement = true\n[pci]')

    rows = capacity(cloud, conf=conf).json()

    assert [row['Exact'] for row in rows] == [False, True]
    assert rows[0]['Fits']


def test_one_unusable_flavor_spoils_no_other(capacity):
    cloud = description(
        [host('a')], [], {'bad': flavor(1, {'hw:cpu_policy': 'pinned'})}
    )
    bad, good = capacity(cloud, '--flavor=bad', '--flavor=c4').json()
    assert (bad['Fits'], good['Fits']) == (None, 2)
    assert bad['Limited by'].startswith('cannot tell')


def test_prometheus_text_keeps_names_as_they_are(capacity, tmp_path):
    name, path = 'a "b"\\c', tmp_path / 'capacity.prom'
    cloud = description([host('a')], [], {name: flavor(3)})

    capacity(cloud, '--flavor', name, '--prometheus', path).json()

    families = parser.text_string_to_metric_families(path.read_text())
    samples = {each.name: each.samples for each in families}
    [sample] = samples['rp_weigher_capacity_fits']
    assert (sample.labels['flavor'], sample.value) == (name, 2)


@pytest.mark.parametrize(
    ('arguments', 'words'),
    [
        (['--flavor', 'c9'], "flavor 'c9'"),
        (['--by', 'pod'], 'topology_levels'),
        (['--without', 'onee'], "'one'"),
    ],
)
def test_a_wrong_name_leaves_the_old_file(
    capacity, racks, tmp_path, arguments, words
):
    path = tmp_path / 'capacity.prom'
    path.write_text('old')
    assert words in capacity(racks, *arguments, '--prometheus', path).refusal()
    assert path.read_text() == 'old'


def test_nova_keeps_the_page_size_of_a_node_that_it_passed_over():
    """The node with huge pages is tried first, and lacks the CPUs."""
    cloud = Cloud()
    nodes = [
        NumaNode(8192, vcpus=6, vcpus_used=2),
        NumaNode(8192, vcpus=2, huge_pages={2048: (2048, 0)}),
    ]
    cloud.add_host('a', {'VCPU': (8, 2), 'MEMORY_MB': 16384}, numa_nodes=nodes)
    cloud.flavors['f'] = Flavor('f', 4, 4096, 0, {'hw:mem_page_size': 'any'})
    with lab.scheduler(seating.own_copy(cloud)) as nova:
        [row] = count.report(Workbench(nova), result.Question()).rows
    assert (
        row.fits == len(lab.boot(cloud, cloud.flavors['f'], stock=True)) == 0
    )
