"""The command, from files to figures."""

import json
import shutil

import pytest

from rp_weigher.simulator.inputs import sources
from rp_weigher.tests import commands
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_cycle
from rp_weigher.tests.functional.scheduler import test_domains
from rp_weigher.tests.functional.scheduler import test_failure

CLOUD = """\
hosts:
  - name: gpu
    resources: {VCPU: 8, MEMORY_MB: 65536}
    devices: [{count: 2, resources: {VGPU: 2}}]
  - name: plain
    resources: {VCPU: 8, MEMORY_MB: 16384}
flavors:
  cpu: {vcpus: 8, ram_mb: 1024}
  vgpu: {vcpus: 1, ram_mb: 1024, extra_specs: {"resources:VGPU": 1}}
  "<b>$x^$": {vcpus: 99, ram_mb: 1024}
  nic: {vcpus: 1, ram_mb: 1, extra_specs: {"pci_passthrough:alias": "a:1"}}
"""


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'cloud.yaml').write_text(CLOUD)

    def simulate(arguments, trace='flavor\ncpu\nvgpu\n'):
        """The table by measure, or else the error."""
        (tmp_path / 'trace.csv').write_text(trace)
        if '--example' not in arguments:
            cloud = '' if '--cloud' in arguments else '--cloud cloud.yaml'
            arguments = f'{cloud} --workload trace.csv {arguments}'
        command = f'simulate -f json --seeds 1 --jobs 1 {arguments}'
        done = commands.run(*command.split())
        if done.status:
            return done.refusal()
        simulate.notes = done.err
        return {row.pop('Measure'): row for row in done.json()}

    return simulate


def pair(row):
    return row['stock'], row['spread']


@pytest.mark.parametrize('placement', ['memory', 'real'])
def test_stock_strands_the_gpus(simulate, placement):
    table = simulate(f'--strategy spread --placement {placement}')
    assert pair(table['Requests placed']) == (1, 2)
    assert pair(table['Refused: vgpu']) == (1, 0)
    assert pair(table['First flavor refused']) == ('vgpu', None)
    assert pair(table['VGPU used (%)']) == (0, 25)
    assert pair(table['VGPU stranded (%)']) == (100, 0)
    assert min(pair(table['Scheduling time (ms)'])) > 0


def test_departures_multi_create_and_pressure(simulate):
    table = simulate(
        '--strategy spread',
        'time,flavor,servers,lifetime,host,pressure\n'
        '0,vgpu,5,,,\n'  # one too many, so it keeps none
        '1,vgpu,2,1,,\n'
        '2,,,2,gpu,cpu\n'
        '3,cpu,1,1,,\n'  # stock takes the pressured host
        '4,cpu,2,,,\n',  # needs every earlier server gone, and no pressure
    )
    assert pair(table['Refused: vgpu']) == (1, 1)
    assert pair(table['Placed: cpu']) == (2, 2)
    assert pair(table['Servers put on pressured hosts']) == (1, 0)
    assert pair(table['VCPU used (%)']) == (100, 100)


def test_snapshot_and_changed_nova_conf(simulate, tmp_path):
    cloud = sources.load_cloud('cloud.yaml')
    commands.save(cloud, tmp_path / 'snap.json')
    (tmp_path / 'nova.conf').write_text(commands.ENABLED)
    (tmp_path / 'off.conf').write_text(
        '[filter_scheduler]\nresource_provider_devices_multiplier = 0\n'
    )
    table = simulate(
        '--cloud snap.json --config-file nova.conf --compare nova.conf '
        '--compare off.conf'
    )
    assert table['Placed: vgpu'] == {'stock': 0, 'nova.conf': 1, 'off.conf': 0}


@pytest.mark.parametrize('in_placement', [True, False])
def test_hosts_that_show_no_numa_nodes_or_pools(
    simulate, tmp_path, in_placement
):
    (tmp_path / 'cloud.yaml').write_text(
        CLOUD.replace('VGPU: 2', 'CUSTOM_PCI_10DE_2330: 1').replace(
            '"a:1"', '"a:1", "hw:numa_nodes": 1'
        )
    )
    (tmp_path / 'nova.conf').write_text(
        f'[filter_scheduler]\npci_in_placement = {in_placement}\n'
        'enabled_filters = NUMATopologyFilter,PciPassthroughFilter\n[pci]\n'
        'alias = {"name": "a", "vendor_id": "10de", "product_id": "2330"}\n'
    )
    result = simulate(
        '--config-file nova.conf --strategy spread --report out.html',
        'flavor\nnic\nnic\nnic',
    )
    if in_placement:
        assert pair(result['Placed: nic']) == (2, 2)
        assert pair(result['Unknown']) == ('NUMA', 'NUMA, PCI')
        assert 'NUMATopologyFilter' in (tmp_path / 'out.html').read_text()
    else:
        assert 'describe the hosts in YAML' in result


@pytest.mark.parametrize('placement', ['memory', 'real'])
def test_a_rule_that_a_snapshot_cannot_judge_is_left_out_and_named(
    simulate, tmp_path, placement
):
    rule = 'same_numa(pci.gpu:pci.vf)'
    cloud = lab.cloud_of(a=lab.size())
    for number in range(4):
        lab.add_pci(cloud, 'a', f'gpu{number}', number % 2)
        lab.add_pci(cloud, 'a', f'vf{number}', number % 2, lab.VF)
    specs = {'pci_passthrough:alias': 'gpu:1,vf:1', 'rp_weigher:require': rule}
    flavor = cloud.flavors['flavor'] = lab.flavor(specs)
    assert lab.in_turn(cloud, [flavor] * 4) == ['a'] * 4
    cloud.hosts[0].pci_pools = []  # the APIs do not show them
    commands.save(cloud, tmp_path / 'snap.json')
    (tmp_path / 'nova.conf').write_text(
        commands.ENABLED + 'pci_in_placement = true\n[pci]\n'
        f'alias = {json.dumps({"name": "gpu", **lab.GPU})}\n'
        f'alias = {json.dumps({"name": "vf", **lab.VF})}\n'
    )
    given = '--cloud snap.json --config-file nova.conf'

    table = simulate(
        f'{given} --strategy spread --placement {placement}',
        'flavor\n' + 'flavor\n' * 4,
    )
    explained = commands.run('explain', '--flavor=flavor', *given.split())

    assert pair(table['Requests placed']) == (4, 4)
    assert f'the rule {rule}' in simulate.notes
    assert f'the rule {rule}' in explained.out


def test_bursts_have_late_refusals_and_alternates(simulate, tmp_path):
    (tmp_path / 'cloud.yaml').write_text(
        CLOUD.replace(
            'name: plain', 'name: few\n    devices: [{pci: "10de:2330"}]'
        ).replace(
            'count: 2, resources: {VGPU: 2}', 'count: 2, pci: "10de:2330"'
        )
    )
    (tmp_path / 'nova.conf').write_text(
        '[filter_scheduler]\nenabled_filters = PciPassthroughFilter\n[pci]\n'
        'alias = {"name": "a", "vendor_id": "10de", "product_id": "2330"}\n'
    )
    table = simulate(
        '--config-file nova.conf --strategy spread --burst 4 --workers 4',
        'flavor\n' + 'nic\n' * 5,
    )
    assert pair(table['Requests placed']) == (3, 3)
    assert pair(table['Servers lost after a late refusal']) == (1, 1)
    assert min(pair(table['Late refusals'])) >= 3
    assert pair(table['Failed claims']) == (0, 0)


def test_what_is_left_out_or_in_doubt_is_said(simulate, tmp_path):
    (tmp_path / 'nova.conf').write_text(
        commands.ENABLED.replace('= ', '= acme.Weigher,')
        + 'available_filters = nova.scheduler.filters.all_filters\n'
        'available_filters = acme.RackFilter\n'
        'enabled_filters = ComputeFilter,RackFilter\n'
    )
    table = simulate(
        '--config-file nova.conf --strategy spread --skip-unknown-flavors '
        '--report out.html',
        'flavor;lifetime\ncpu;3.6\nold;\nvgpu;\n',
    )
    assert pair(table['Requests placed']) == (1, 2)
    for words in ('RackFilter', 'acme.Weigher', 'Skipped 1 '):
        assert simulate.notes.count(words) == 1
        assert words in (tmp_path / 'out.html').read_text()


def test_a_rule_that_raises_is_named(simulate, monkeypatch):
    test_cycle.install(monkeypatch, broken=test_failure.ScoresNan)
    table = simulate('--strategy spread')
    assert pair(table['Requests placed']) == (1, 2)
    assert simulate.notes.count('skipped the rule broken, which failed') == 1


def test_nfv_example_is_repeatable_in_parallel(simulate, tmp_path):
    (tmp_path / 'short.yaml').write_text(
        'workload: {requests: 8, mix: {control: 3, router: 1, firewall: 1}}'
    )
    command = '--example nfv --workload short.yaml --strategy spread --seeds 2'
    alone, parallel = simulate(command), simulate(f'{command} --jobs 2')
    del alone['Scheduling time (ms)'], parallel['Scheduling time (ms)']
    assert alone == parallel
    assert sum(pair(alone['Requests placed'])) == 2 * 8


def test_preferences_and_local_devices(simulate, tmp_path):
    (tmp_path / 'cloud.yaml').write_text(
        """
        hosts:
          - name: large
            resources: {PCPU: 8, MEMORY_MB: 8192}
            numa_nodes: 2
            devices: [{count: 2, pci: "8086:154c", numa_node: 1}]
          - name: ssd
            resources: {VCPU: 1, MEMORY_MB: 1}
            traits: [STORAGE_DISK_SSD]
          - {name: hdd, resources: {VCPU: 8, MEMORY_MB: 8}}
        flavors:
          db:
            vcpus: 1
            ram_mb: 1
            extra_specs: {"trait:STORAGE_DISK_SSD": preferred}
          vnf:
            vcpus: 4
            ram_mb: 1024
            extra_specs:
              "hw:cpu_policy": dedicated
              "pci_passthrough:alias": "vf:1"
        """
    )
    shutil.copy(sources.EXAMPLES / 'nfv.conf', tmp_path)
    table = simulate(
        '--config-file nfv.conf --strategy spread', 'flavor\ndb\ndb\nvnf\nvnf'
    )
    assert pair(table['Preferences met (%)']) == (0, 50)
    # The second guest gets the node without devices.
    assert pair(table['Local devices (%)']) == (50, 50)


def test_report_stands_alone_and_escapes_names(simulate, tmp_path):
    simulate('--strategy spread --report out.html', 'flavor\ncpu\n<b>$x^$\n')
    page = (tmp_path / 'out.html').read_text()
    assert 'Refused: &lt;b&gt;$x^$' in page
    assert '<b>' not in page
    assert page.count('src="data:image/svg') == page.count('src=') == 3


@pytest.mark.parametrize(
    ('arguments', 'text', 'message'),
    [
        ('--cloud none.yaml', '', 'cannot read none.yaml'),
        ('--cloud bad', '{"format"', 'cut short'),
        ('--workload bad', 'flavor\nnic', '[pci] alias'),
        ('--report none/out.html', '', 'cannot write'),
        ('--compare none.conf', '', 'none.conf'),
        ('--compare bad', 'resource_provider_strategy = x', 'not a strategy'),
        ('--config-file bad', 'ram_weight_multiplier = x', 'ram_weight_mul'),
    ],
)
def test_bad_input_is_one_line(simulate, tmp_path, arguments, text, message):
    section = '[filter_scheduler]\n' * ('=' in text)
    (tmp_path / 'bad').write_text(section + text)
    error = simulate(f'--report out.html {arguments}')
    assert message in error
    assert not list(tmp_path.glob('out.html*'))


@pytest.mark.parametrize('lifetime', ['lifetime: 90', *soak.cases([], [''])])
def test_defragment_keeps_hosts_whole_in_a_mixed_cloud(
    simulate, tmp_path, lifetime
):
    """Plain servers are most of the requests, but have hosts of their own."""
    (tmp_path / 'cloud.yaml').write_text(
        f"""
        hosts:
          - {{name: plain, count: 4, resources: {{VCPU: 512, MEMORY_MB: 512}}}}
          - name: gpu
            count: 4
            resources: {{VCPU: 90, MEMORY_MB: 90}}
            devices: [{{count: 8, pci: "10de:2330"}}]
        flavors:
          plain: {{vcpus: 8, ram_mb: 8}}
          one:
            vcpus: 10
            ram_mb: 10
            extra_specs: {{pci_passthrough:alias: "a:1"}}
          eight:
            vcpus: 80
            ram_mb: 80
            extra_specs: {{pci_passthrough:alias: "a:8"}}
        workload:
          requests: 100
          mix: {{plain: 30, one: 4, eight: 2}}
          {lifetime}
        """
    )
    (tmp_path / 'nova.conf').write_text(
        '[filter_scheduler]\nenabled_filters = PciPassthroughFilter\n[pci]\n'
        'alias = {"name": "a", "vendor_id": "10de", "product_id": "2330"}\n'
    )
    refused = simulate(
        '--config-file nova.conf --workload cloud.yaml --seeds 3 '
        '--strategy spread --strategy defragment'
    )['Refused: eight']
    assert refused['defragment'] <= refused['spread'], refused
    assert refused['defragment'] <= refused['stock'], refused
    # Without departures, so small a cloud is full before it is fragmented.
    assert not lifetime or refused['defragment'] < refused['stock'], refused


def test_groups_domains_and_hints(simulate, tmp_path):
    cloud = test_domains.racks(a=[9, 8, 7], b=[4, 4, 4], c=[4])
    cloud.flavors['flavor'] = lab.flavor()
    commands.save(cloud, tmp_path / 'snap.json')
    (tmp_path / 'nova.conf').write_text(
        '[filter_scheduler]\nresource_provider_topology_levels = pod,rack'
    )
    given = '--cloud snap.json --config-file nova.conf --strategy spread'
    table = simulate(
        given, 'flavor,group,policy\n' + 'flavor,db,Anti-Affinity\n' * 3
    )
    assert pair(table['Largest share of a group in one rack (%)']) == (
        100,
        33.3,
    )
    (tmp_path / 'jobs.yaml').write_text(
        'workload: {requests: 1, mix: {flavor: {servers: 4, '
        'policy: anti-affinity, hints: {"rp_weigher:prefer": "apart(rack)"}}}}'
    )
    table = simulate(f'{given} --workload jobs.yaml')
    assert pair(table['Domains a group spans: rack']) == (2, 3)


def test_devices_that_only_small_flavors_can_use(simulate, tmp_path):
    (tmp_path / 'cloud.yaml').write_text(
        """
        hosts:
          - name: h
            count: 2
            resources: {VCPU: 8, MEMORY_MB: 8}
            devices: [{count: 4, resources: {PGPU: 1}}]
        flavors:
          one: {vcpus: 1, ram_mb: 1, extra_specs: {"resources:PGPU": 1}}
          two:
            vcpus: 8
            ram_mb: 1
            extra_specs:
              {"resources1:PGPU": 1, "resources2:PGPU": 1, group_policy: none}
        """
    )
    table = simulate('--strategy spread', 'flavor\none\none\ntwo\n')
    assert pair(table['Refused: two']) == (1, 0)
    assert pair(table['PGPU stranded for two (%)']) == (75, 50)
    assert pair(table['PGPU stranded for one (%)']) == (0, 25)
    assert pair(table['PGPU stranded (%)']) == (0, 25)


def test_a_wide_flavor_on_many_devices_ends(simulate, tmp_path):
    """The devices differ, so no two candidates are alike."""
    devices = [{'resources': {'SRIOV_NET_VF': n}} for n in range(1, 65)]
    specs = {f'resources{n}:SRIOV_NET_VF': 1 for n in range(8)}
    cloud = {
        'hosts': [
            {
                'name': 'h',
                'resources': {'VCPU': 8, 'MEMORY_MB': 8},
                'devices': devices,
            }
        ],
        'flavors': {
            'vf8': {
                'vcpus': 1,
                'ram_mb': 1,
                'extra_specs': {'group_policy': 'isolate', **specs},
            }
        },
    }
    (tmp_path / 'cloud.yaml').write_text(json.dumps(cloud))
    (tmp_path / 'slow.conf').write_text(
        commands.ENABLED + 'resource_provider_accelerate = false'
    )
    table = simulate(
        '--strategy spread --compare slow.conf', 'flavor\nvf8\nvf8\n'
    )
    assert pair(table['Requests placed']) == (2, 2)
    assert pair(table['SRIOV_NET_VF stranded (%)']) == (0, 0)
