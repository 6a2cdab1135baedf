import pytest

from rp_weigher.pressure import counters
from rp_weigher.tests.unit.pressure import fake_host

# What a gigabit link carries in ten seconds.
FULL = 1_250_000_000


class Clock:
    now = 0

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def watch(path, patterns=()):
    clock = Clock()
    return counters.LinkMonitor(path, patterns, clock, clock.sleep), clock


@pytest.mark.parametrize(
    ('link', 'use', 'drops'),
    [
        ({'rx_bytes': FULL // 2, 'tx_bytes': FULL // 10}, 50, 0),
        ({'rx_bytes': FULL // 2, 'tx_bytes': FULL}, 100, 0),
        ({'rx_packets': 95_000, 'tx_dropped': 5_000}, 0, 5),
        ({'rx_packets': 95_000, 'rx_missed_errors': 5_000}, 0, 5),
        # An idle link: half of its packets, but of the floor's 10,000 few.
        ({'rx_packets': 10, 'rx_dropped': 10}, 0, 0.1),
        ({'speed': -1, 'rx_bytes': FULL}, None, 0),
        ({'speed': None, 'rx_bytes': FULL}, None, 0),
    ],
)
def test_ten_seconds_of_traffic(tmp_path, link, use, drops):
    fake_host.write_link(tmp_path, 'eth0', speed=link.get('speed', 1000))
    monitor, clock = watch(tmp_path)
    fake_host.write_link(tmp_path, 'eth0', **link)
    clock.now = 10
    measured = dict(monitor.measure())
    assert measured.get('network') == use
    assert measured['network_drops'] == drops


@pytest.mark.parametrize(
    ('patterns', 'expected'), [((), 10), (('bond*',), 20)]
)
def test_only_chosen_links_count(tmp_path, patterns, expected):
    def write(share):
        fake_host.write_link(tmp_path, 'eth0', rx_bytes=share)
        for name, size in (('bond0', 2), ('tap0', 9)):
            fake_host.write_link(
                tmp_path, name, physical=False, rx_bytes=size * share
            )

    write(0)
    (tmp_path / 'bonding_masters').write_text('bond0\n')
    monitor, clock = watch(tmp_path, patterns)
    write(FULL // 10)
    clock.now = 10
    assert monitor.measure() == [('network', expected), ('network_drops', 0)]


def test_first_measure_waits_for_a_second_sample(tmp_path):
    fake_host.write_link(tmp_path, 'eth0')
    monitor, clock = watch(tmp_path)
    assert dict(monitor.measure())['network'] == 0
    assert clock.now == counters.MIN_SAMPLE_SECONDS


def test_reset_counters_and_new_links_sit_out_one_cycle(tmp_path):
    fake_host.write_link(tmp_path, 'eth0', rx_bytes=FULL)
    monitor, _ = watch(tmp_path)
    fake_host.write_link(tmp_path, 'eth0', rx_bytes=1)
    fake_host.write_link(tmp_path, 'eth1', rx_bytes=FULL)
    assert monitor.measure() == []
    assert [value for _, value in monitor.measure()] == [0, 0, 0, 0]
