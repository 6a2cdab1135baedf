import pathlib

from oslo_config import cfg
import pytest

from rp_weigher.pressure import conf as pressure_conf
from rp_weigher.pressure import psi
from rp_weigher.tests.unit.pressure import fake_host


def read(path, **options):
    conf = cfg.ConfigOpts()
    pressure_conf.register_opts(conf)
    conf.set_override('host', 'h')
    options = {'psi_path': path, 'network_interfaces': 'none', **options}
    for name, value in options.items():
        conf.set_override(name, str(value), 'pressure')
    return psi.PsiSource(conf).read()


def test_each_file_gives_its_measure(tmp_path):
    fake_host.write_psi(tmp_path, cpu=1.5, memory=2, io=100)
    assert read(tmp_path).values == {
        'h': {'cpu': 1.5, 'memory': 2, 'disk': 100}
    }


@pytest.mark.parametrize(('window', 'expected'), [(10, 1), (60, 2), (300, 3)])
@pytest.mark.parametrize('end', ['\n', '\r\n', ''])
def test_reads_the_chosen_average_of_some(tmp_path, window, expected, end):
    (tmp_path / 'cpu').write_text(
        'full avg10=7.00 avg60=8.00 avg300=9.00 total=1\n'
        f'some avg10=1.00 avg60=2.00 avg300=3.00 total=4{end}'
    )
    assert read(tmp_path, psi_window=window).values['h'] == {'cpu': expected}


@pytest.mark.parametrize(
    'content',
    [
        None,
        b'',
        b'some avg60=nan',
        b'some avg60=1,5',
        b'\xff\xfe',
        b'x' * 9999,
    ],
    ids=['absent', 'empty', 'nan', 'comma', 'binary', 'long'],
)
def test_one_bad_file_leaves_the_others(tmp_path, content):
    fake_host.write_psi(tmp_path, cpu=5, memory=None, io=6)
    if content is not None:
        (tmp_path / 'memory').write_bytes(content)
    readings = read(tmp_path)
    assert readings.values == {'h': {'cpu': 5, 'disk': 6}}
    assert str(tmp_path / 'memory') in readings.warnings[-1]


def test_this_kernel():
    try:
        pathlib.Path('/proc/pressure/cpu').read_text()
    except OSError:
        pytest.skip('this kernel has no pressure stall information')
    values = read('/proc/pressure', network_interfaces='lo').values['h']
    assert values.keys() == {'cpu', 'memory', 'disk', 'network_drops'}
    assert all(0 <= value <= 100 for value in values.values())
