import pathlib

import pytest

from rp_weigher import exceptions
from rp_weigher.pressure import conf as pressure_conf
from rp_weigher.pressure import config_file
from rp_weigher.pressure import main

ETC = pathlib.Path(__file__).parents[4] / 'etc'
SECRET = 'hunter2'
GOOD = f"""\
[placement]
auth_type = admin_token
endpoint = http://127.0.0.1:1
token = {SECRET}
"""
FLEET = '[pressure]\nsource = prometheus\n[prometheus]\n'


def load(tmp_path, content):
    path = tmp_path / 'agent.conf'
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return config_file.load(['--config-file', str(path)])


@pytest.mark.parametrize(
    ('extra', 'expected'),
    [
        ('[pressure]\nsource = snmp', "'snmp'.*use prometheus or psi"),
        ('[pressure]\nraise_after = 5m', r'\[pressure\] raise_after.*5m'),
        ('[pressure]\nclear_after = -1', 'clear_after.*greater than'),
        ('[pressure]\nstale_after = nan', 'stale_after.*give a number'),
        ('[pressure]\ninterval = 0', 'interval'),
        ('[pressure]\npsi_window = 30', 'psi_window.*10, 60, 300'),
        (
            '[pressure]\ncpu_raise_threshold = 20',
            'cpu_clear_threshold is 20: make it lower than',
        ),
        ('auth_type = pasword', "auth_type is 'pasword'"),
        ('auth_type =', 'auth_type is not set'),
        ('auth_type = password', r'\[placement\].*auth_url'),
        ('auth_section = absent', 'auth_type is not set'),
        ('valid_interfaces = inside', "'inside' is not a valid"),
        ('timeout = soon', r'\[placement\] timeout'),
        ('cafile = /no/such.pem', 'cafile.*does not exist'),
        ('endpoint_override = placement:8778', r'http\[s\]://'),
        (f'token = a${SECRET}', r'\[placement\] token.*write \$\$'),
        (f'password {SECRET}', 'agent.conf, line 5'),
        (f'timeout = 5\n  password = {SECRET}', 'timeout.*indented'),
        (FLEET, 'url is not set'),
        (f'{FLEET}url = http://u:{SECRET}@127.0.0.1', 'no user or password'),
        (f'{FLEET}url = http://127.0.0.1:port', r'\[prometheus\] url'),
        (f'{FLEET}host_label = a-b', 'host_label'),
        (f'{FLEET}host_label =', 'host_label is empty'),
        (f'{FLEET}rate_window = 120', 'rate_window'),
    ],
)
def test_mistake_is_named_in_one_line(tmp_path, extra, expected):
    with pytest.raises(exceptions.ConfigError, match=expected) as caught:
        main.build_agent(load(tmp_path, GOOD + extra))
    assert '\n' not in str(caught.value)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ('encoding', 'expected'),
    [('utf-8-sig', 'byte order mark'), ('utf-16', 'save it as UTF-8')],
)
def test_wrong_encoding(tmp_path, encoding, expected):
    with pytest.raises(exceptions.ConfigError, match=expected):
        load(tmp_path, GOOD.encode(encoding))


@pytest.mark.parametrize('name', ['absent.conf', ''])
def test_unreadable_file(tmp_path, name):
    with pytest.raises(exceptions.ConfigError, match=str(tmp_path)):
        config_file.load(['--config-file', str(tmp_path / name)])


def test_misspelt_option_gets_a_suggestion(tmp_path):
    conf = load(tmp_path, '[Pressure]\r\nRaise-After = 0\r\ninterval = 3\r\n')
    (message,) = config_file.find_unknown_options(conf)
    assert message.endswith("'Raise-After': did you mean 'raise_after'?")
    assert conf.pressure.interval == 3


@pytest.mark.parametrize('name', ['pressure-agent', 'pressure-agent-fleet'])
def test_sample_is_valid_and_shows_the_true_defaults(tmp_path, name):
    sample = (ETC / 'pressure' / f'{name}.conf').read_text()
    plain = load(tmp_path, sample)
    lines = sample.splitlines()
    uncommented = [
        line[1:] if line[:1] == '#' and line[1:2].isalpha() else line
        for line in lines
    ]
    assert uncommented != lines
    full = load(tmp_path, '\n'.join(uncommented))
    assert not list(config_file.find_unknown_options(full))
    for group in ('pressure', 'prometheus'):
        assert dict(full[group]) == dict(plain[group])
    main.build_agent(full)


def test_placement_section_takes_what_novas_does():
    from nova.conf import placement as nova_placement

    ours = {opt.dest for opt in dict(pressure_conf.list_opts())['placement']}
    novas = {opt.dest for opt in nova_placement.list_opts()['placement']}
    # These two belong to Keystone v2's plugin, which registers its own.
    assert novas - ours <= {'tenant_id', 'tenant_name'}


@pytest.mark.parametrize(
    ('text', 'words'),
    [
        ('[presure]\ninterval = 1\nsource = psi', 'did you mean [pressure]?'),
        ('[default]\nhost = a', 'did you mean [DEFAULT]?'),
        ('[DEFAULT]\nraise_after = 1', 'line 6: in [DEFAULT], raise_after is'),
        ('[pressure]\nhost = a', 'move it to [DEFAULT]'),
        ('[agent]\ncpu_raise_threshold = 1', 'move it to [pressure]'),
        ('[prometheus]\nhost_lable = a', "did you mean 'host_label'?"),
        ('region_nmae = a', "did you mean 'region_name'?"),
        (f'tokne {SECRET}=', "did you mean 'token'?"),
        ('[pressure]\nnetwork_interfaces = a,b*  # up', 'line of its own'),
        ('[DEFAULT]\nhost = a ; ours', 'line of its own'),
        (f'token = {SECRET}x', 'line 4: token is lost, because line 5'),
    ],
)
def test_a_line_that_is_passed_over_is_named(tmp_path, text, words):
    (message,) = config_file.find_unknown_options(load(tmp_path, GOOD + text))
    assert words in message
    assert SECRET not in message


def test_novas_options_and_promql_comments_are_no_mistakes(tmp_path):
    conf = load(
        tmp_path,
        f'{GOOD}[DEFAULT]\ndebug = true\nstate_path = /x\n[glance]\nurl = x\n'
        '[prometheus]\ncpu_query = up # all\nauth_type = http_basic\n'
        'username = a\npassword = b #c\n[pci]\nalias = 1\nalias = 2',
    )
    assert not list(config_file.find_unknown_options(conf))
