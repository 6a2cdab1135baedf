import subprocess
import sys

from oslo_config import cfg
import pytest

from rp_weigher import exceptions
from rp_weigher.conf import policies
from rp_weigher.scoring import policy


def load(tmp_path, text):
    path = tmp_path / 'nova.conf'
    path.write_bytes(f'[filter_scheduler]\r\n{text}\r\n'.encode())
    options = cfg.ConfigOpts()
    policies.register_opts(options, ['devices'])
    options([], default_config_files=[str(path)])
    return policies.to_policy(policies.read(options, ['devices']))


def test_the_options_defaults_are_the_policys(tmp_path):
    expected = policy.Policy(rule_multipliers={'devices': 1.0})
    assert vars(load(tmp_path, '')) == vars(expected) | {'has_strategy': False}


def test_case_spaces_and_continued_lines_change_nothing(tmp_path):
    untidy = 'resource_provider_resources = vcpu : 2 ,\r\n  custom_*::Pack ,'
    assert load(tmp_path, untidy).resources == (
        policy.ClassSetting('VCPU', 2.0),
        policy.ClassSetting('CUSTOM_*', 1.0, 'pack'),
    )


@pytest.mark.parametrize(
    ('name', 'value', 'fix'),
    [
        ('weight_multiplier', 'inf', 'a number from -1000000 to 1000000'),
        ('devices_multiplier', '1,5', 'a number from'),
        ('devices_multiplier', '', 'a number from'),
        ('avoided_trait_multiplier', '-1', 'a number from 0'),
        ('strategy', '$nope', 'nope'),
        ('resources', 'VCPU;MEMORY_MB', 'commas between'),
        ('resources', 'MEMORY', 'such as VCPU or MEMORY_MB'),
        ('resources', 'VCPU:pack', 'a number from 0 to 100'),
        ('resources', 'VCPU:1:reference', 'one of spread, balance, pack'),
        ('preferred_traits', 'SSD', 'CUSTOM_<NAME>'),
        ('avoided_traits', 'CUSTOM_A:101', 'a number from 0 to 100'),
        ('collapse_candidates', 'maybe', 'true or false'),
    ],
)
def test_a_bad_value_names_the_option_and_the_fix(tmp_path, name, value, fix):
    with pytest.raises(exceptions.ConfigError) as caught:
        load(tmp_path, f'resource_provider_{name} = {value}')
    assert f'[filter_scheduler] resource_provider_{name}' in str(caught.value)
    assert fix in str(caught.value)


def test_of_several_aggregates_the_lowest_multiplier_wins(tmp_path):
    found, problems = policies.with_overrides(
        load(tmp_path, ''),
        [
            ('resource_provider_devices_multiplier', '3'),
            ('resource_provider_devices_multiplier', '2'),
            ('resource_provider_strategy', 'pack'),
            ('resource_provider_strategy', 'balance'),
            ('resource_provider_devcies_multiplier', '0'),
        ],
    )
    assert found.rule_multipliers == {'devices': 2}
    assert found.strategy == 'spread'
    assert 'devcies' in problems[0]
    assert 'balance and pack' in problems[1]


def test_importing_the_package_imports_neither_nova_nor_cyborg():
    code = (
        'import sys, rp_weigher.conf.policies as p; p.list_opts();'
        'print({"nova", "cyborg"} & set(sys.modules))'
    )
    assert subprocess.check_output([sys.executable, '-c', code]) == b'set()\n'
