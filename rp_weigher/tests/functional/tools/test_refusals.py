"""Why did it fail? The funnel, the nearest misses and the smallest change."""

import textwrap

import pytest

from rp_weigher.cloud.data import Flavor, Port, RequestGroup, uuid_for
from rp_weigher.explain import refusal
from rp_weigher.sandbox import reasons
from rp_weigher.sandbox.placement.shortfalls import ShortfallKind
from rp_weigher.tests import commands
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.tools.test_explain import PAIR
from rp_weigher.tests.functional.tools.test_explain import SMALL
from rp_weigher.tests.functional.tools.test_explain import properties

NFV = commands.ENABLED + (
    'enabled_filters = ComputeFilter,NUMATopologyFilter,PciPassthroughFilter,'
    'ServerGroupAntiAffinityFilter,DifferentHostFilter,ImagePropertiesFilter\n'
    '[pci]\nalias = {"name": "vf", "vendor_id": "8086", "product_id": "154c"}'
)
PINNED = """
    hosts:
      - name: edge
        count: 2
        resources: {PCPU: 16, MEMORY_MB: 65536, DISK_GB: 100}
        numa_nodes: 2
        devices: [{count: 2, pci: "8086:154c", numa_node: 1}]
    flavors:
      pinned:
        vcpus: 6
        ram_mb: 4096
        extra_specs: {"hw:cpu_policy": dedicated}
      plain: {vcpus: 6, ram_mb: 4096}
    server_groups: {db: anti-affinity}
"""


@pytest.fixture
def described(tmp_path):
    def described(text, *arguments, conf=NFV, form='json'):
        text = 'version: 2\n' + textwrap.dedent(text)
        return commands.run(
            *('explain', '-f', form, *arguments),
            *('--cloud', commands.write(tmp_path / 'cloud.yaml', text)),
            *('--config-file', commands.write(tmp_path / 'nova.conf', conf)),
        )

    return described


def changes(done, target):
    found = done.json()[0]['Changes']
    return [(c['steps'], c['host']) for c in found if c['to'] == target]


def test_the_funnel_counts_each_host_once_and_the_nearest_come_first(
    described,
):
    done = described(
        """
        hosts:
          - name: old
            count: 59
            resources: {PCPU: 4, MEMORY_MB: 65536}
            numa_nodes: 1
          - name: small
            count: 10
            resources: {PCPU: 4, MEMORY_MB: 65536}
            traits: [CUSTOM_X]
            numa_nodes: 1
          - name: near
            resources: {PCPU: 8, MEMORY_MB: 65536}
            traits: [CUSTOM_X]
            numa_nodes: 1
          - name: split
            count: 2
            resources: {PCPU: 16, MEMORY_MB: 65536}
            traits: [CUSTOM_X]
            numa_nodes: 2
        """,
        *('--vcpus=10', '--ram=4096'),
        *properties('hw:cpu_policy=dedicated', 'trait:CUSTOM_X=required'),
    )
    rows = done.json()
    assert rows[0]['Notes'][:5] == [
        'No valid host.',
        '59 hosts lack trait CUSTOM_X, 11 are short of PCPU, 2 removed by '
        'NUMATopologyFilter.',
        'Nearest misses: split-1 (removed by NUMATopologyFilter), split-2 '
        '(removed by NUMATopologyFilter), near (short of PCPU).',
        'Smallest change to the request: ask for 8 vCPUs, not 10. It then '
        f'fits on {changes(done, "request")[0][1]}.',
        f'Or: set hw:numa_nodes=2. It then fits on '
        f'{changes(done, "request")[1][1]}.',
    ]
    assert rows[0]['Funnel'] == {
        'lacks trait CUSTOM_X': 59,
        'short of PCPU': 11,
        'removed by NUMATopologyFilter': 2,
    }
    assert 'node 1 has free 8 dedicated CPUs, 32768 MiB' in rows[0]['Why']
    assert rows[2]['Why'].endswith('PCPU:10 does not fit (8 free)')


def test_one_host_and_many_causes():
    causes = [reasons.Reason(ShortfallKind.RESOURCE, 'X')]
    assert refusal.in_words(refusal.funnel(causes)) == '1 host is short of X.'
    causes = [reasons.removed_by(f'filter {n}') for n in range(11)]
    assert refusal.in_words(refusal.funnel(causes)).endswith(
        '1 removed by filter 6, 3 removed by other causes.'
    )


@pytest.fixture
def gpus():
    """a has three cards of four free, each on a node of its own."""
    cloud = lab.cloud_of(a=lab.size(used=0.75), b=lab.size(used=0.875))
    for n in range(4):
        stock = {'VGPU': (1, int(n == 0))}
        cloud.add_provider(f'gpu{n}', stock, [f'CUSTOM_NUMA_NODE_{n}'], 'a')
    cloud.add_aggregate('rack', ['b'], {'availability_zone': 'east'})
    return cloud


FOUR = properties(
    *(f'resources{n}:VGPU=1' for n in '1234'), 'group_policy=none'
)


@pytest.mark.parametrize(
    ('asked', 'cause', 'of_request', 'of_cloud'),
    [
        (
            ['--vcpus=11', '--ram=512'],
            'short of VCPU',
            ['ask for 8 vCPUs, not 11'],
            ['free 3 VCPU on a'],
        ),
        (
            ['--vcpus=11', '--ram=40000'],
            'short of MEMORY_MB',
            ['ask for 8 vCPUs, not 11', 'ask for 32768 MiB of RAM, not 40000'],
            ['free 7232 MEMORY_MB on a', 'free 3 VCPU on a'],
        ),
        (
            [*SMALL, *FOUR],
            'short of VGPU',
            ['ask for 0 of resources1:VGPU, not 1'],
            ['free 1 VGPU on gpu0'],
        ),
        (
            ['--vcpus=8', '--ram=1', '--property=trait:CUSTOM_NEW=required'],
            'lacks trait CUSTOM_NEW',
            ['drop trait:CUSTOM_NEW=required'],
            ['give a the trait CUSTOM_NEW'],
        ),
        (
            [*SMALL, *PAIR, '--property=rp_weigher:require=same_numa(1:2)'],
            'removed by rp-weigher (same_numa(1:2))',
            ['drop the rule same_numa(1:2), setting group_policy=none'],
            None,
        ),
        (
            [
                *SMALL,
                '--property=resources:VGPU=1',
                '--availability-zone=east',
            ],
            'outside zone east',
            ['ask for no zone, not east'],
            None,
        ),
    ],
)
def test_the_smallest_changes(
    explain, gpus, asked, cause, of_request, of_cloud
):
    done = explain(gpus, *asked)
    causes = {row['Host']: row['Cause'] for row in done.json()}
    assert causes['a'] == cause
    assert changes(done, 'request')[0] == (of_request, 'a')
    assert changes(done, 'cloud') == ([(of_cloud, 'a')] if of_cloud else [])


def test_a_change_that_a_filter_would_still_refuse_is_not_offered(
    explain, gpus
):
    """Placement would offer a after either, but its service is down."""
    gpus.hosts[0].is_up = False
    done = explain(gpus, '--vcpus=11', '--ram=512')
    assert changes(done, 'request') == [(['ask for 4 vCPUs, not 11'], 'b')]
    assert changes(done, 'cloud') == [(['free 7 VCPU on b'], 'b')]


def test_disabled_hosts(explain):
    cloud = lab.cloud_of(a=(lab.size(), ['COMPUTE_STATUS_DISABLED']))
    cloud.hosts[0].is_enabled = False
    done = explain(cloud, *SMALL)
    assert '1 host is disabled.' in done.err
    assert changes(done, 'request') == []
    assert changes(done, 'cloud') == [
        (['have its compute service enabled and up'], 'a')
    ]


def test_a_query_that_placement_refuses(explain, gpus):
    done = explain(gpus, *SMALL, *PAIR)
    assert done.json()[0]['Cause'].endswith('which refuses the query')
    assert changes(done, 'request')[0] == (['set group_policy=none'], 'a')


def test_a_failed_server_keeps_its_group_hints_and_image(described):
    cloud = f"""{PINNED}
    servers:
      - {{name: db1, flavor: pinned, host: edge-1, group: db}}
      - {{name: web, flavor: pinned, host: edge-2}}
      - name: db2
        flavor: plain
        state: error
        group: db
        hints: {{different_host: [web]}}
        image_properties: {{hw_cpu_policy: dedicated}}
    """
    done = described(cloud, '--server', uuid_for('server db2').upper())
    assert {row['Host']: row['Cause'] for row in done.json()} == {
        'edge-1': 'removed by ServerGroupAntiAffinityFilter',
        'edge-2': 'removed by DifferentHostFilter',
    }
    assert done.json()[0]['Server'] == uuid_for('server db2')
    assert changes(done, 'request') == [
        ([f'drop the hint different_host={uuid_for("server web")}'], 'edge-2'),
        (['boot outside the server group'], 'edge-1'),
    ]
    # Options change its request.
    hint = f'--hint=different_host={uuid_for("server db1")}'
    chosen = described(cloud, '--server=db2', hint).json()[0]
    assert (chosen['Host'], chosen['Result']) == ('edge-2', 'chosen')
    assert 'or because it named a host' in chosen['Notes'][-1]
    assert 'named a host' not in done.err


def test_a_running_server_does_not_stand_in_its_own_way(described):
    cloud = f"""{PINNED}
    servers:
      - {{name: db, count: 2, flavor: pinned, host: edge, group: db}}
      - {{name: web, count: 2, flavor: pinned, host: edge}}
    """
    done = described(cloud, '--server=db-2')
    assert [(row['Host'], row['Result']) for row in done.json()] == [
        ('edge-2', 'chosen'),
        ('edge-1', 'removed'),
    ]
    assert 'is in the state active, on edge-2' in done.err


def test_the_node_and_the_devices_of_the_chosen_host(described):
    asked = '--flavor=pinned', '--property=pci_passthrough:alias=vf:2'
    chosen = described(PINNED, *asked).json()[0]
    assert (chosen['Result'], chosen['NUMA nodes']) == ('chosen', [1])
    assert chosen['PCI devices'] == {'8086:154c on node 1': 2}
    assert (
        'guest on NUMA node 1' in described(PINNED, *asked, form='table').out
    )

    done = described(PINNED, asked[0], '--property=pci_passthrough:alias=vf:3')
    assert (
        'free PCI devices: 2 of 8086:154c on node 1' in done.json()[0]['Why']
    )
    assert changes(done, 'request')[0][0] == [
        'ask for 2 of the PCI alias vf, not 3'
    ]


def test_a_port_with_bandwidth(explain, gpus):
    gpus.is_from_database = True
    stock = {'NET_BW_EGR_KILOBIT_PER_SEC': (1000, 600)}
    gpus.add_provider('eth0', stock, ['CUSTOM_PHYSNET_A'], 'b')
    wanted = dict.fromkeys(stock, 500)
    group = RequestGroup(uuid_for('group'), wanted, ['CUSTOM_PHYSNET_A'])
    known = {'image_properties': {}, 'hints': {}}
    ports = [Port(uuid_for('port'), groups=[group])]
    server = gpus.add_server('vm', Flavor('f'), 'a', ports=ports, **known)
    server.host = None
    done = explain(gpus, '--server=vm')
    assert changes(done, 'cloud') == [
        (['free 100 NET_BW_EGR_KILOBIT_PER_SEC on eth0'], 'b')
    ]


@pytest.mark.parametrize(
    ('asked', 'conf', 'doubt'),
    [
        ([], '', None),
        (['--property=hw:numa_nodes=1'], '', "not show hosts' NUMA nodes"),
        (['--property=capabilities:x=1'], '', "hosts' capabilities"),
        (['--property=accel:device_profile=p'], '', 'No --device-group'),
        ([], 'enabled_filters = IoOpsFilter', 'I/O load'),
        ([], 'enabled_filters = SiteFilter', 'not installed here'),
        ([], '[scheduler]\nmax_placement_results = 1', 'may cut off'),
        # a leads by less than 1.
        ([], '[metrics]\nweight_setting = cpu.percent=-1', 'metrics'),
        ([], '[metrics]\nweight_setting = x=1\nweight_multiplier = .01', None),
        (['--server=vm'], '', "The server's image is not known"),
    ],
)
def test_what_is_unknown_and_matters_is_not_called_chosen(
    explain, asked, conf, doubt
):
    traits = ['COMPUTE_ACCELERATORS']
    cloud = lab.cloud_of(
        a=(lab.size(), traits), b=(lab.size(used=0.1), traits)
    )
    cloud.add_server('vm', Flavor('f'), 'a', state='error').host = None
    first = explain(
        cloud, *SMALL, *asked, conf=commands.ENABLED + conf
    ).json()[0]
    assert first['Result'] == ('cannot tell' if doubt else 'chosen')
    assert (doubt or 'beats b') in first['Why']


def test_a_down_cell_may_have_had_room(explain, gpus):
    gpus.down_cells = ['cell2']
    assert explain(gpus, *SMALL).json()[0]['Result'] == 'cannot tell'
    done = explain(gpus, '--vcpus=99', '--ram=1')
    assert done.err.startswith('Cannot tell: none of the hosts that were seen')
    assert 'as far as is known' in done.err


@pytest.mark.parametrize(
    ('asked', 'message'),
    [
        ('--server=db-', "no server 'db-': did you mean 'db'?"),
        (f'--server={uuid_for("other")}', 'take a new snapshot'),
        ('--server=twin', "2 servers are named 'twin': give a UUID"),
    ],
)
def test_a_server_that_is_not_there(explain, gpus, asked, message):
    for name in ('db', 'one', 'two'):
        server = gpus.add_server(name, Flavor('f'), 'a')
        server.name = name if name == 'db' else 'twin'
    assert message in explain(gpus, asked).refusal()


def test_eight_devices(explain):
    cloud = lab.cloud_of(a=lab.size())
    for n in range(8):
        cloud.add_provider(f'gpu{n}', {'PGPU': (1, int(n < 2))}, parent='a')
    eight = properties(*(f'resources{n}:PGPU=1' for n in range(1, 9)))
    done = explain(
        cloud, *SMALL, *eight, '--property=group_policy=none', '--host=a'
    )
    assert 'PGPU:8 does not fit (6 free, on 6 of 8' in done.json()[0]['Why']
    assert len(changes(done, 'request')[0][0]) == 2
    assert changes(done, 'cloud') == [
        (['free 1 PGPU on gpu0', 'free 1 PGPU on gpu1'], 'a')
    ]
