import pytest

from rp_weigher import exceptions
from rp_weigher.pressure import conf
from rp_weigher.pressure import config_file
from rp_weigher.pressure import counters
from rp_weigher.pressure import load
from rp_weigher.tests.unit.pressure import fake_host


def steady(percent, vcpus):
    history = load.History(3600)
    history.add(0, 3600, percent, vcpus)
    return history


def test_the_load_is_the_mean_of_the_window():
    history = steady(20, 40)
    found = [history.add(60 * n, 60, 80, 40) for n in range(1, 121)]
    assert [found[n] for n in (0, 29, 59, 119)] == pytest.approx(
        [21, 50, 80, 80]
    )


@pytest.mark.parametrize(('vcpus', 'expected'), [(112, 90), (52, 45)])
def test_servers_that_come_or_go_count_at_once(vcpus, expected):
    found = steady(60, 72).add(1, 1, 60, vcpus)
    assert found == pytest.approx(expected, abs=0.1)


def test_a_load_on_the_edge_of_a_tenth_does_not_flap():
    present, seen = frozenset(), []
    for percent in (69, 71, 68.5, 71.9, 72, 69, 68, 67.9, 140, 98, 0):
        present = frozenset({load.choose_trait(percent, present)})
        seen += [int(trait.rpartition('_')[2]) for trait in present]
    assert seen == [60, 60, 60, 60, 70, 70, 70, 60, 100, 100, 0]


@pytest.mark.parametrize(('only', 'expected'), [((), 60), ((0, 1), 30)])
def test_only_the_chosen_cpus_count(tmp_path, only, expected):
    monitor = counters.CpuMonitor(tmp_path, only)
    fake_host.write_stat(tmp_path, 1, [0, 0, 0, 0])
    assert monitor.measure() is None
    fake_host.write_stat(tmp_path, 2, [20, 40, 80, 100])
    assert monitor.measure() == pytest.approx(expected)


def shared_cpus(tmp_path, text):
    path = tmp_path / 'nova.conf'
    path.write_text(f'[compute]\ncpu_shared_set = {text}\n')
    return conf.shared_cpus(config_file.load(['--config-file', str(path)]))


def test_the_shared_cpus_are_written_as_for_nova(tmp_path):
    assert shared_cpus(tmp_path, '"4-9, ^6,^8 - 9,15,"') == {4, 5, 7, 15}


@pytest.mark.parametrize('text', ['9-4', 'all', '1-2-3', '0-99999999'])
def test_a_bad_set_of_cpus_is_named(tmp_path, text):
    with pytest.raises(exceptions.ConfigError, match='cpu_shared_set has'):
        shared_cpus(tmp_path, text)
