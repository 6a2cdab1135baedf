"""Holds what doc/source/public-interface.rst promises.

The expectations are those of release 0.1.0. Add to them; never change one.
"""

import ast
import dataclasses
import importlib
from importlib import metadata
import inspect
import json
import pathlib

from oslo_utils import importutils
import pytest

import rp_weigher
from rp_weigher import exceptions
from rp_weigher.cli import main
from rp_weigher.clients import sign_in
from rp_weigher.cloud import capture
from rp_weigher.cloud import snapshot
from rp_weigher.conf import policies
from rp_weigher.explain import past
from rp_weigher.pressure import config_file
from rp_weigher.pressure import source
from rp_weigher.scoring import model
from rp_weigher.scoring import policy
from rp_weigher.scoring import rule
from rp_weigher.scoring import topology
from rp_weigher.tests import commands
from rp_weigher.tests.unit.pcie import fake_sysfs

PACKAGE = pathlib.Path(rp_weigher.__file__).parent
HERE = pathlib.Path(__file__).parent
SNAPSHOT = PACKAGE / 'tests/unit/cloud/version-1.json'
DECISION = PACKAGE / 'tests/unit/explain/version-1.log'

# A field or parameter that ends in ? may be left out.
FIELDS = {
    'scoring.model:Inventory': 'capacity used',
    'scoring.model:Provider': 'uuid parent inventories traits',
    'scoring.model:Host': 'name uuid tree providers traits memo pci_pools? '
    'numa_nodes? cpu_ratio? ram_ratio?',
    'scoring.model:Candidate': 'host allocations mappings',
    'scoring.model:Group': 'name resources required? forbidden? origin?',
    'scoring.model:Request': 'groups specs required_traits? guest? '
    'pci_requests? mix?',
    'scoring.policy:ClassSetting': 'pattern weight? strategy?',
    'scoring.policy:Policy': 'weight_multiplier? strategy? resources? '
    'device_classes? traits? preferred_traits? avoided_traits? '
    'preferred_trait_multiplier? avoided_trait_multiplier? profile? '
    'collapse_candidates? decision_records? rule_multipliers?',
    'scoring.topology:Pages': 'size_kb total free',
    'scoring.topology:NumaNode': 'id socket shared_cpus shared_cpus_used '
    'dedicated_cpus dedicated_cpus_free memory_mb memory_mb_used pages '
    'threads_per_core free_threads_by_core one_cpu_set networks',
    'scoring.topology:GuestCell': 'shared_cpus dedicated_cpus memory_mb '
    'cpu_policy thread_policy page_size_kb',
    'scoring.topology:Guest': 'cells isolates_emulator networks packs_nodes '
    'pins_by_pages?',
    'scoring.topology:PciPool': 'free node provider resource_class '
    'port_provider tags',
    'scoring.topology:PciRequest': 'amount specs numa_policy groups port',
    'pressure.source:Readings': 'values? warnings? errors?',
}
DATACLASSES = ('Request', 'Policy', 'Readings')
PARAMETERS = {
    'scoring.rule:Rule': 'request policy',
    'scoring.rule:Rule.applies': 'self',
    'scoring.rule:Rule.score': 'self candidate',
    'scoring.rule:Rule.reason': 'self candidate',
    'scoring.model:traits_of': 'providers',
    'scoring.model:Host.lineage': 'self uuid',
    'scoring.model:Host.totals': 'self',
    'scoring.model:Candidate.traits': 'self',
    'scoring.model:Candidate.providers_of': 'self groups',
    'scoring.model:Request.groups_named': 'self name',
    'scoring.policy:Policy.setting_for': 'self resource_class',
    'scoring.policy:Policy.directed': 'self strategy',
    'pressure.source:Readings.add': 'self host measure value',
    'pressure.source:Source': 'conf',
    'pressure.source:Source.read': 'self',
}
DEVICE_CLASSES = (
    'VGPU PGPU FPGA CUSTOM_PCI_* CUSTOM_PCIE_GROUP_* CUSTOM_GPU CUSTOM_GPU_* '
    'CUSTOM_VGPU* CUSTOM_PGPU* CUSTOM_FPGA* CUSTOM_ACCELERATOR_* '
    'CUSTOM_AICHIP CUSTOM_QAT'
)
MEASURES = {
    'cpu': 'CUSTOM_PRESSURE_CPU',
    'memory': 'CUSTOM_PRESSURE_MEMORY',
    'disk': 'CUSTOM_PRESSURE_DISK',
    'network': 'CUSTOM_PRESSURE_NETWORK',
    'network_drops': 'CUSTOM_PRESSURE_NETWORK',
}
ENTRY_POINTS = {
    'console_scripts': 'rp-weigher rp-weigher-pressure-agent',
    'cyborg.accelerator.driver': 'pcie_group_driver',
    'nova.api.extra_spec_validators': 'rp_weigher',
    'oslo.config.opts': 'rp_weigher rp_weigher.pcie rp_weigher.pressure',
    'rp_weigher.cli': 'capacity check demo explain pcie-groups simulate '
    'snapshot plan_consolidate plan_empty plan_relieve plan_room-for '
    'apply plan_balance plan_evacuate plan_maintain',
    'rp_weigher.pressure_sources': 'prometheus psi',
    'rp_weigher.rules': 'affinity capacity devices locality traits',
    'rp_weigher.weighers': 'resource_provider',
}
# Each after resource_provider_.
SCHEDULER_OPTIONS = (
    'weight_multiplier strategy profile resources device_classes traits '
    'preferred_traits avoided_traits preferred_trait_multiplier '
    'avoided_trait_multiplier collapse_candidates decision_records '
    'affinity_multiplier capacity_multiplier devices_multiplier '
    'locality_multiplier traits_multiplier accelerate'
)
OTHER_OPTIONS = {
    'pcie_groups': 'enabled nova_config_files sysfs_root',
    'pcie_group_<kind>': 'members scope allow_addresses deny_addresses '
    'split_cards',
    'DEFAULT': 'host',
    'pressure': 'source interval raise_after clear_after stale_after '
    'cpu_raise_threshold cpu_clear_threshold memory_raise_threshold '
    'memory_clear_threshold disk_raise_threshold disk_clear_threshold '
    'network_raise_threshold network_clear_threshold '
    'network_drops_raise_threshold network_drops_clear_threshold psi_path '
    'psi_window network_path network_interfaces',
    'prometheus': 'url host_label rate_window devices cpu_query memory_query '
    'disk_query network_query network_drops_query auth_type timeout '
    'endpoint_override',
    'placement': 'auth_type auth_url timeout endpoint_override',
}
FLAGS = {
    'check': 'config-file os-cloud snapshot offline cyborg-config-file sysfs',
    'demo': '',
    'explain': 'os-cloud snapshot host limit config-file flavor vcpus ram '
    'disk property device-group availability-zone project-id '
    'boot-from-volume mix request-id records query',
    'pcie-groups': 'config-file nova-config-file sysfs tree why '
    'device-profile',
    'simulate': 'example cloud workload config-file strategy compare seeds '
    'first-seed jobs placement report save-profile',
    'snapshot': 'os-cloud anonymize concurrency',
}
# Each after rp_weigher.
LOGGERS = (
    'cli.check cli.explain cli.pcie_groups cli.simulate cyborg_plugin.driver '
    'conf.plugins decisions nova_plugin.policy_source pressure.agent '
    'pressure.daemon pressure.main pressure.writer records.decision_log '
    'simulator.profile'
)
EXPLANATION = (
    'Server,Rank,Host,Result,Weight,Terms,Reasons,Devices,Decided by,Why,Notes'
)
PCIE = 'pcie-groups --config-file cyborg.conf --sysfs sys'
OUTPUT_KEYS = {
    'capacity --cloud cloud.json': 'Flavor,Scope,Fits,Limited by,Unusable,'
    'Exact',
    'check --config-file empty.conf --offline': 'Level,Subject,Problem',
    'demo': 'Boot,Stock Nova,rp-weigher,Why',
    'explain --snapshot cloud.json --config-file nova.conf --flavor '
    'm1.small': EXPLANATION,
    'explain --snapshot cloud.json --query resources=VCPU:1': 'Root,Groups,'
    'Allocations',
    PCIE: 'name,kind,numa_node,switch,devices',
    f'{PCIE} --why 0000:11:00.0': 'address,model,reason',
    f'{PCIE} --device-profile': 'name,groups',
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fake_sysfs.pairs(tmp_path / 'sys', [0])
    for name, text in {
        'cloud.json': SNAPSHOT.read_text(),
        'empty.conf': '',
        'nova.conf': commands.ENABLED,
        'cyborg.conf': '[pcie_groups]\nenabled = pair\nnova_config_files =\n'
        '[pcie_group_pair]\nmembers = 10de:2330, 15b3:1021\n',
    }.items():
        commands.write(tmp_path / name, text)
    return lambda line, *more: commands.run(
        *line.split(), *more, '-f', 'json'
    ).json()


def find(path):
    module, _, names = path.partition(':')
    found = importlib.import_module(f'rp_weigher.{module}')
    for name in names.split('.'):
        found = getattr(found, name)
    return found


def entry_points(group):
    return metadata.distribution('rp-weigher').entry_points.select(group=group)


def test_the_three_paths_to_the_weigher():
    weigher = importutils.import_class(
        'rp_weigher.nova_plugin.weigher.ResourceProviderWeigher'
    )
    assert rp_weigher.ResourceProviderWeigher is weigher
    assert weigher in rp_weigher.all_weighers()


@pytest.mark.parametrize(('path', 'names'), (FIELDS | PARAMETERS).items())
def test_a_released_call_still_fits(path, names):
    parameters = inspect.signature(find(path)).parameters.values()
    for parameter, name in zip(parameters, names.split(), strict=False):
        assert parameter.name == name.rstrip('?')
        assert parameter.kind == parameter.POSITIONAL_OR_KEYWORD
    required = {p.name for p in parameters if p.default is p.empty}
    assert len(parameters) >= len(names.split())
    assert required <= set(names.split())


@pytest.mark.parametrize('path', FIELDS)
def test_a_record_keeps_its_kind(path):
    if path.endswith(tuple(f':{name}' for name in DATACLASSES)):
        assert dataclasses.is_dataclass(find(path))
    else:
        assert issubclass(find(path), tuple)


def test_properties():
    assert model.Inventory(8, 3).free == 5
    assert model.Request({}, None).has_untracked_pci is False
    assert policy.Policy(strategy='defragment').defragments is True


def test_a_plugin_needs_one_method():
    assert rule.Rule.__abstractmethods__ == {'score'}
    assert (rule.Rule.worth, rule.Rule.symmetric) == (1.0, False)
    assert source.Source.__abstractmethods__ == {'read'}
    assert source.Source.covers_fleet is False

    class Mine(rule.Rule):
        def score(self, candidate):
            return 0.0

    request, settings = model.Request({}, None), policy.Policy()
    mine = Mine(request, settings)
    assert (mine.request, mine.policy) == (request, settings)
    assert (mine.applies(), mine.reason(None)) == (True, '')


@pytest.mark.parametrize(
    ('module', 'name', 'value'),
    [
        (model, 'CPU_CLASSES', {'VCPU', 'PCPU'}),
        (model, 'HOST_CLASSES', {'VCPU', 'PCPU', 'MEMORY_MB', 'DISK_GB'}),
        (model, 'PORTS', 'ports'),
        (policy, 'SPREAD', 'spread'),
        (policy, 'BALANCE', 'balance'),
        (policy, 'PACK', 'pack'),
        (policy, 'DEFRAGMENT', 'defragment'),
        (policy, 'REFERENCE', 'reference'),
        (policy, 'TRAIT_POINTS', 1000),
        (topology, 'SMALL_PAGES', -1),
        (topology, 'LARGE_PAGES', -2),
        (topology, 'ANY_PAGES', -3),
        (topology, 'TUNNEL', '<tunnel>'),
        (source, 'PACKET_RATE_FLOOR', 1000),
    ],
)
def test_constants(module, name, value):
    assert getattr(module, name) == value


@pytest.mark.parametrize(
    ('path', 'members'),
    [
        ('scoring.policy:CLASS_STRATEGIES', 'spread balance pack'),
        (
            'scoring.policy:STRATEGIES',
            'spread balance pack defragment reference',
        ),
        ('scoring.policy:DEVICE_CLASSES', DEVICE_CLASSES),
        (
            'scoring.policy:PRESSURE_TRAITS',
            'PRESSURE_CPU PRESSURE_MEMORY PRESSURE_DISK PRESSURE_NETWORK',
        ),
        ('pressure.source:TRAITS', ' '.join(MEASURES.values())),
    ],
)
def test_lists_keep_their_members(path, members):
    assert set(find(path)) >= set(members.split())


def test_measures():
    assert source.MEASURES.items() >= MEASURES.items()


@pytest.mark.parametrize(
    'name', ['ConfigError', 'SpecError', 'UnsupportedNova']
)
def test_exceptions(name):
    assert issubclass(getattr(exceptions, name), exceptions.Error)


@pytest.mark.parametrize(('group', 'names'), ENTRY_POINTS.items())
def test_entry_points(group, names):
    assert entry_points(group).names >= set(names.split())


def test_options():
    found = {
        (section, option.dest)
        for entry in entry_points('oslo.config.opts')
        for section, options in entry.load()()
        for option in options
    }
    assert found >= {
        ('filter_scheduler', f'resource_provider_{name}')
        for name in SCHEDULER_OPTIONS.split()
    }
    assert found >= {
        (section, name)
        for section, names in OTHER_OPTIONS.items()
        for name in names.split()
    }


@pytest.mark.parametrize(('name', 'flags'), FLAGS.items())
def test_flags(name, flags):
    command = entry_points('rp_weigher.cli')[name].load()(main.App(), None)
    actions = command.get_parser(name)._actions
    found = {flag for action in actions for flag in action.option_strings}
    assert found >= {f'--{flag}' for flag in ['format', *flags.split()]}


@pytest.mark.parametrize('flag', ['once', 'dry-run', 'clear'])
def test_the_agents_flags(flag, tmp_path):
    path = commands.write(tmp_path / 'agent.conf', '')
    conf = config_file.load([f'--config-file={path}', f'--{flag}'])
    assert conf[flag.replace('-', '_')] is True


def test_logger_names():
    """From the source: Nova and Cyborg cannot both be imported here."""
    found = set()
    for path in set(PACKAGE.rglob('*.py')) - set(PACKAGE.glob('tests/**/*')):
        module = '.'.join(path.relative_to(PACKAGE.parent).parts)[:-3]
        for node in ast.walk(ast.parse(path.read_text('utf-8'))):
            match node:
                case ast.Call(ast.Attribute(attr='getLogger'), [name]):
                    text = ast.unparse(name).strip("'")
                    found.add(module if text == '__name__' else text)
    assert found >= {f'rp_weigher.{name}' for name in LOGGERS.split()}


@pytest.mark.parametrize(('line', 'keys'), OUTPUT_KEYS.items())
def test_output_keys(run, line, keys):
    assert run(line)[0].keys() >= set(keys.split(','))


def test_snapshot_1_is_read_and_written(run, monkeypatch):
    cloud = snapshot.load(str(SNAPSHOT))
    monkeypatch.setattr(sign_in, 'connect', lambda name: ())
    monkeypatch.setattr(capture, 'cloud', lambda *_, **__: cloud)
    summary = run('snapshot new.json')
    counts = {'hosts': 3, 'providers': 5, 'aggregates': 1, 'flavors': 2}
    assert summary.items() >= {'file': 'new.json', **counts}.items()
    new = json.loads(pathlib.Path('new.json').read_text())
    old = json.loads(SNAPSHOT.read_text())
    assert (new['format'], new['version']) == ('rp-weigher-snapshot', 4)
    assert new['taken_at'] == summary['taken_at']
    for kind in counts:
        for written, sample in zip(new[kind], old[kind], strict=True):
            assert written.items() >= sample.items()


def test_decision_record_1(run):
    request = 'req-11111111-2222-4333-8444-555555555555'
    rows = run(f'explain --request-id {request} --records', DECISION)
    assert rows[0].keys() >= set(EXPLANATION.split(','))
    assert rows[0]['Terms'] == {'capacity': 0.75, 'devices': 10.75, 'nova': 2}
    assert [row['Result'] for row in rows] == [
        'chosen',
        'runner-up',
        'removed',
    ]


def test_mix_1_as_a_profile_and_as_a_log_line():
    path = HERE / 'mix-1.json'
    mix = policies.to_policy({'profile': str(path)}).profile
    assert mix.to_json() == json.loads(path.read_text())
    assert past.find_mix('f0565a2412a6', [str(HERE / 'mix-1.log')]) == mix


def test_cloud_1_and_workload_1(run):
    rows = run(
        'simulate --save-profile mix.json',
        *('--cloud', HERE / 'cloud-1.yaml'),
        *('--workload', HERE / 'workload-1.yaml'),
    )
    servers = {row['Flavor']: row['Servers'] for row in rows}
    assert servers == {'small': 40 * 3 / 4, 'large': 40 * 1 / 4 * 2}


def test_a_trace_and_the_names_of_the_measures(run):
    rows = run(
        'simulate --seeds 1 --jobs 1',
        *('--cloud', HERE / 'cloud-1.yaml', '--workload', HERE / 'trace.csv'),
    )
    assert rows[0].keys() >= {'Measure', 'stock', 'rp-weigher', 'defragment'}
    figures = {row['Measure']: row['rp-weigher'] for row in rows}
    expected = {
        'Requests placed': 2,
        'Requests refused': 1,
        'Placed before the first refusal': 2,
        'First flavor refused': 'vgpu',
        'VGPU used (%)': 100,
        'VGPU stranded (%)': 0,
        'Placed: small': 1,
        'Refused: vgpu': 1,
    }
    assert figures.items() >= expected.items()
    assert figures.keys() >= {
        'Preferences met (%)',
        'Servers put on pressured hosts',
        'Local devices (%)',
        'Scheduling time (ms)',
    }
