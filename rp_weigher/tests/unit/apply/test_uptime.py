import pytest

from rp_weigher.apply import host_service


def reading(up, clock='10:00:00'):
    return f' {clock} up {up},  2 users,  load average: 0.52, 0.58, 0.59\n'


@pytest.mark.parametrize(
    ('up', 'minutes'),
    [
        ('0 min', 0),
        ('59 min', 59),
        (' 1:05', 65),
        ('1 day, 7 min', 1447),
        ('12 days,  3:04', 12 * 1440 + 184),
    ],
)
def test_each_form_is_read(up, minutes):
    assert host_service.uptime_seconds(reading(up)) == 60 * minutes


@pytest.mark.parametrize(
    ('before', 'now', 'elapsed', 'has_rebooted'),
    [
        (reading('3 days,  1:00'), reading('1 min'), 90, True),
        (reading('3 days,  1:00'), reading('3 days,  1:01'), 90, False),
        # It had only just booted, and was next looked at much later.
        (reading('5 min'), reading('40 min', '11:00:00'), 3600, True),
        (reading('5 min'), reading(' 1:04', '10:59:00'), 3600, False),
        (reading('0 min'), reading('0 min', '10:00:50'), 110, False),
        # Nova still shows its last reading.
        (reading('5 min'), reading('5 min'), 3600, False),
        (None, reading('2 min'), 600, True),
        (None, reading('3 days,  1:00'), 600, False),
        (reading('5 min'), None, 600, False),
        (reading('5 min'), 'unknown', 600, False),
    ],
)
def test_a_reboot_needs_evidence(before, now, elapsed, has_rebooted):
    assert host_service.shows_reboot(before, now, elapsed) == has_rebooted
