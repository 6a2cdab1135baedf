import pathlib

from oslo_config import cfg
import pytest

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud
from rp_weigher.conf import nova_conf
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.tests import commands


def test_later_files_win_and_values_read_as_in_nova(tmp_path):
    (tmp_path / 'd').mkdir()
    first = tmp_path / 'nova.conf'
    first.write_bytes(
        b'[Filter_Scheduler]\r\nweight_classes = a.b,\r\n'
        b'  rp_weigher.all_weighers\r\nresource_provider_strategy: balance\r\n'
    )
    commands.write(
        tmp_path / 'd' / 'x.conf',
        '[filter_scheduler]\nresource_provider_strategy = "pack"',
    )
    conf = nova_conf.NovaConf([str(first), str(tmp_path / 'd')])
    assert conf.weight_classes() == ['a.b', 'rp_weigher.all_weighers']
    assert conf.policy().strategy == 'pack'


def test_only_scheduling_options_are_passed_on(tmp_path):
    path = commands.write(
        tmp_path / 'nova.conf',
        '[DEFAULT]\ntransport_url = rabbit://u:hunter2@mq\nconfig_source = x\n'
        '[placement]\npassword = hunter2\n[pci]\nalias = 1\nalias = 2\n',
    )
    with nova_conf.NovaConf([str(path)]).scheduling_file() as copy:
        text = pathlib.Path(copy).read_text()
    assert text == '[pci]\nalias = "1"\n[pci]\nalias = "2"\n'


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('\ufeff[DEFAULT]\n', 'byte order mark'),
        ('[placement]\npassword hunter2\n', 'line 2'),
        ('[filter_scheduler]\nresource_provider_traits = $hunter2', 'a \\$'),
        (
            '[DEFAULT]\ntransport_url = hunter2\n[filter_scheduler]\n'
            'resource_provider_strategy = $transport_url',
            'a \\$',
        ),
        (
            '[DEFAULT]\nhost = $host\n[filter_scheduler]\nx = $host',
            'line 4.*circle',
        ),
        (
            '[filter_scheduler]\nresource_provider_strategy = pack\n'
            '  password = hunter2\n',
            'indented',
        ),
    ],
)
def test_errors_quote_no_secret(tmp_path, text, message):
    path = commands.write(tmp_path / 'nova.conf', text)
    with pytest.raises(exceptions.ConfigError, match=message) as caught:
        nova_conf.NovaConf([str(path)]).policy()
    assert 'hunter2' not in str(caught.value)


@pytest.mark.parametrize(
    'value',
    [
        '$state_path/p.json',
        '${state_path}_$host/$$host/\\$host',
        '$instances_path',
        '$pybasedir',
        '${filter_scheduler.ram_weight_multiplier}',
        '$ram_weight_multiplier',
    ],
)
def test_a_dollar_is_filled_in_as_by_the_scheduler(tmp_path, value):
    first = commands.write(
        tmp_path / 'nova.conf',
        f'[filter_scheduler]\nisolated_hosts = {value}\n'
        f'ram_weight_multiplier = 2.5\n[DEFAULT]\nstate_path = /old',
    )
    last = commands.write(tmp_path / 'b.conf', '[DEFAULT]\nstate_path=/$host')
    paths = [str(first), str(last)]
    option = cfg.ListOpt('isolated_hosts')
    with local_scheduler.LocalScheduler(Cloud(), config_files=paths):
        novas = local_scheduler.CONF.filter_scheduler.isolated_hosts
    assert nova_conf.NovaConf(paths).get('filter_scheduler', option) == novas
