import collections

import pytest

from rp_weigher import exceptions
from rp_weigher.simulator import workload
from rp_weigher.simulator.inputs import sources

# Version 1 of the format.
CLOUD = """\
version: 1
hosts:
  - name: gpu
    count: 2
    resources: {VCPU: 8, pcpu: 8, MEMORY_MB: 4096}
    allocation_ratios: {VCPU: 4}
    numa_nodes: 2
    aggregates: [rack]
    devices:
      - {count: 2, resources: {VGPU: 4}, traits: [CUSTOM_A100]}
      - {count: 6, pci: "8086:154C"}
aggregates:
  rack: {ram_weight_multiplier: -1}
flavors:
  small: &small {vcpus: 1, ram_mb: 0512}
  1.10: {<<: *small, extra_specs: {"resources:VGPU": 1}}
workload:
  requests: 1000
  lifetime: 50
  mix: {small: 3, 1.10: {servers: 2, lifetime: 5}}
  pressure: [{kind: CPU, share: 0.5, duration: 100}]
"""
TRACE = """\
time,flavor,servers,lifetime,host,pressure
5,small,,,,
0,1.10,2,2.5,,
1,,,10,gpu-2,memory
"""
EVENTS = [
    workload.Boot(0, '1.10', 2, 2.5),
    workload.Pressure(1, 'gpu-2', 'CUSTOM_PRESSURE_MEMORY', 10),
    workload.Boot(5, 'small'),
]


@pytest.fixture
def read(tmp_path):
    def read(cloud_text=CLOUD, trace=None, **options):
        path = tmp_path / 'cloud.yaml'
        path.write_text(cloud_text)
        cloud = sources.load_cloud(str(path))
        if trace is not None:
            path = tmp_path / 'trace.csv'
            path.write_bytes(
                trace.encode() if isinstance(trace, str) else trace
            )
        return cloud, sources.load_workload(str(path), cloud, **options)

    return read


def test_cloud(read):
    cloud, _ = read()
    host = cloud.hosts[1]
    root, *cards = cloud.trees()[host.uuid]
    assert host.name == 'gpu-2'
    assert root.inventories['VCPU'].capacity == 32
    assert [(n.pcpus, n.memory_mb) for n in host.numa_nodes] == [(4, 2048)] * 2
    assert [card.traits for card in cards] == [
        {'CUSTOM_A100', f'CUSTOM_NUMA_NODE_{node}'} for node in (0, 1)
    ]
    assert [(p.product_id, p.count, p.numa_node) for p in host.pci_pools] == [
        ('154c', 3, 0),
        ('154c', 3, 1),
    ]
    assert cloud.aggregates[0].metadata == {'ram_weight_multiplier': '-1'}
    assert cloud.flavors['1.10'].ram_mb == 512


def test_a_mix_is_drawn_by_weight_and_by_seed(read):
    _, mix = read()
    events = mix.events(1, ['gpu-1', 'gpu-2'])
    assert events == mix.events(1, ['gpu-1', 'gpu-2'])
    assert events != mix.events(2, ['gpu-1', 'gpu-2'])
    kinds = collections.Counter(type(event) for event in events)
    assert kinds == {workload.Boot: 1000, workload.Pressure: 10}
    small = [e.lifetime for e in events if e[1] == 'small']
    assert len(small) == pytest.approx(750, abs=50)
    assert sum(small) / len(small) == pytest.approx(50, rel=0.15)


@pytest.mark.parametrize(
    'text',
    [
        TRACE,
        '\ufeff' + TRACE.replace('\n', '\r\n'),
        TRACE.replace(',', ';'),
        TRACE.replace(',', '\t'),
        TRACE.replace(',', ' , '),
        TRACE.replace('flavor', '"Flavor"').replace('\n', '\n,,,\n\n'),
        'Boots in March\n\n' + TRACE,
    ],
)
def test_trace_as_people_save_it(read, text):
    assert read(trace=text)[1].events(0, []) == EVENTS


@pytest.mark.parametrize(
    ('separator', 'second'), [(',', '7.200'), (';', '7.2'), ('\t', '7.2000')]
)
def test_a_point_that_cannot_mark_thousands(read, separator, second):
    text = f'flavor,lifetime\nsmall,3.600\nsmall,{second}\n'
    _, trace = read(trace=text.replace(',', separator))
    assert [boot.lifetime for boot in trace.events(0, [])] == [3.6, 7.2]


@pytest.mark.parametrize(
    ('text', 'form', 'hours'),
    [
        ('2025-01-03T14:00:00Z', None, 14),
        ('2025-01-03 15:00:00.0 +0100', None, 14),
        ('2025-01-03 15:00 UTC+1', None, 14),
        ('2025-01-03 14:00:00 UTC', None, 14),
        ('20250103T14', None, 14),
        ('2025/01/03 14:00', None, 14),
        ('2025/01/03', 'day-first', 0),
        ('3 Jan 2025', None, 0),
        ('"Jan 3, 2025 2:00 PM"', None, 14),
        ('13.01.2025', None, 240),
        ('1/13/2025', None, 240),
        ('03.01.2025', 'day-first', 0),
        ('3-Jan-25', 'day-first', 0),
        ('1/3/25 14:00', 'month-first', 14),
        ('202501031400', 'date', 14),
        ('45660.75', 'spreadsheet', 18),
        ('45660.75', 'number', None),
        ('20250103', 'number', None),
        ('20251303', None, None),
        ('1735862400', None, None),
        ('1735862400000', 'number', None),
    ],
)
def test_a_time_with_one_meaning(read, text, form, hours):
    _, trace = read(trace=f'time,flavor\n{text},small', time_format=form)
    midnight = 1_735_862_400
    meant = float(text) if hours is None else midnight + hours * 3600
    assert (trace.listed, trace.notes) == ([workload.Boot(meant, 'small')], [])


def test_a_date_against_the_order_given_is_refused(read):
    with pytest.raises(exceptions.Error, match='does not match --time-format'):
        read(trace='time,flavor\n1/13/2025,small', time_format='day-first')


@pytest.mark.parametrize(
    ('text', 'time'),
    [
        ('"ID","Name","Networks","Flavor"\n"1","a","n=1, 2","small"', 0),
        ('ID,Flavor Name,Flavor ID,Host,Host Status\n1,small,9,gpu-1,UP', 0),
        ('ID,Flavor,Created At\n1,small,1970-01-01T00:01:00Z', 60),
    ],
)
def test_a_list_of_servers_is_a_trace(read, text, time):
    _, trace = read(trace=text)
    assert trace.listed == [workload.Boot(time, 'small')]
    assert "columns are not read: 'id'" in trace.notes[0]


def test_unknown_flavors_are_skipped_and_counted(read):
    _, trace = read(trace='flavor\nold\nsmall\nold\nx\n', skip_unknown=True)
    assert trace.listed == [workload.Boot(1, 'small')]
    assert trace.notes == [
        "Skipped 3 row(s) with an unknown flavor: 'old' (2), 'x' (1)."
    ]
    _, mix = read(CLOUD.replace('{small: 3', '{old: 3'), skip_unknown=True)
    assert mix.flavors == ['1.10']
    assert "'old'" in mix.notes[0]


def test_trace_with_dates_or_no_times(read):
    _, trace = read(trace='time,flavor\n1970-01-01 01:00+01:00,small\n')
    assert trace.listed == [workload.Boot(0, 'small')]
    _, trace = read(trace='flavor\nsmall\nsmall\n')
    assert [event.time for event in trace.listed] == [0, 1]


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('', 'no header'),
        ('flavor\n', 'no row'),
        ('flavor\nsmal\n', "line 2: there is no flavor 'smal': did you mean"),
        ('flavor,lifetme\n', "did you mean 'lifetime'"),
        ('flavor,flavor\n', 'twice'),
        ('flavor\nsmall,2\n', 'line 2: it has more cells'),
        ('flavor\n"small\n', 'unexpected end'),
        ('flavor;lifetime\nsmall;2,5\n', "lifetime is '2,5'"),
        ('flavor,lifetime\nsmall,nan\n', "lifetime is 'nan'"),
        ('flavor,servers\nsmall,0\n', "servers is '0'"),
        ('time,flavor\n01/02/2025,small\n', 'be 2025-01-02 or 2025-02-01'),
        ('time,flavor\n13-Jan-25,small\n', '2013-01-25 or 2025-01-13'),
        ('time,flavor\n20250103,small\n', 'or --time-format date'),
        ('time,flavor\n1735862400000,small\n', 'could be milliseconds'),
        ('time,flavor\n14:00,small\n', 'a whole date'),
        ('time,flavor\nMarch 2025,small\n', 'a whole date'),
        ('time,flavor\n2025-01-03 14:00 CST,small\n', 'a whole date'),
        ('time,flavor\n"1,500",small\n', 'could be 1500 or 1.5'),
        ('flavor,zone\nsmall,east\n', "no zone 'east'"),
        ('flavor,sriov_ports\nsmall,p1\n', 'have a physical_network'),
        ('time,flavor\n1,small\n2025-01-02,small\n', 'mixes'),
        ('flavor,host,pressure\n,gpu-9,cpu\n', "no host 'gpu-9'"),
        ('flavor,host,pressure\n,gpu-1,heat\n', 'not a kind of pressure'),
        ('flavor,host,pressure\nsmall,gpu-1\n', 'either a flavor, or a host'),
        ('flavor,id\n,7\n', '--skip-unknown-flavors'),
        ('time,flavor\n2025-01-02,small\n2025,small\n', "3: time is '2025'"),
        (TRACE.encode('utf-16'), 'save it as UTF-8'),
    ],
)
def test_bad_trace(read, text, message):
    with pytest.raises(exceptions.Error, match=r'trace\.csv') as caught:
        read(trace=text)
    assert message in str(caught.value)


LAUGHS = 'a0: &a0 [x, x]\n' + ''.join(
    f'a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n' for n in range(40)
)


@pytest.mark.parametrize(
    ('old', 'new', 'message'),
    [
        (CLOUD, '', 'has no "hosts:"'),
        (CLOUD, '[' * 5000, 'nests over'),
        (CLOUD, LAUGHS, 'over 200000 values'),
        (CLOUD, 'hosts: &a [*a]', 'its own anchor'),
        (CLOUD, '#' * 2**21, 'over the limit of 1 MiB'),
        ('version: 1', 'version: 5', 'upgrade rp-weigher'),
        ('version: 1', 'version: "5"', 'upgrade rp-weigher'),
        ('    count: 2', '    count: "2.000"', "found '2.000'; write a whole"),
        ('    count: 2', '\tcount: 2', 'line 4: bad YAML'),
        ('    count: 2', '    name: cpu', "'name' is given twice"),
        ('    count: 2', '    cuont: 2', "hosts[1]: there is no key 'cuont'"),
        ('    count: 2', '    count: two', 'write a whole number'),
        ('    count: 2', '    count: 20001', 'maximum of 20000'),
        ('lifetime: 50', 'lifetime: .nan', 'write a number'),
        ('pcpu: 8', 'GPU: 8', "'GPU' is not a resource class"),
        ('numa_nodes: 2', 'numa_nodes: 3', 'must divide by 3'),
        ('CUSTOM_A100', 'A100', "'A100' is not a trait"),
        ('"8086:154C"', 'intel', 'VENDOR:PRODUCT'),
        ('  rack: {', '  row: {', "no host lists 'row'"),
        ('vcpus: 1, ', '', "add the key 'vcpus'"),
        ('{small: 3', '{smal: 3', "did you mean 'small'"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_yaml(read, old, new, message):
    with pytest.raises(exceptions.Error, match=r'cloud\.yaml') as caught:
        read(CLOUD.replace(old, new))
    assert message in str(caught.value)
    assert '\n' not in str(caught.value)
