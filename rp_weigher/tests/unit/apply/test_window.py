import datetime

import pytest

from rp_weigher import exceptions
from rp_weigher.apply import window


def at(text):
    return text and datetime.datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ('text', 'now', 'last', 'end'),
    [
        ('06:00', '2027-01-01 22:00', None, '2027-01-02 06:00'),
        ('6:00', '2027-01-02 01:00', None, '2027-01-02 06:00'),
        ('06:00', '2027-01-02 06:05', None, '2027-01-03 06:00'),
        ('06:00', '2027-01-02 06:05', '2027-01-02 06:00', '2027-01-02 06:00'),
        ('06:00', '2027-01-02 22:00', '2027-01-02 06:00', '2027-01-03 06:00'),
        ('2027-01-05 06:00', '2027-01-02 22:00', None, '2027-01-05 06:00'),
        (
            '2027-01-05T06:00 +02:00',
            '2027-01-02 22:00',
            None,
            '2027-01-05 04:00+00:00',
        ),
    ],
)
def test_the_end_of_a_window(text, now, last, end):
    assert window.end(text, at(now), at(last)) == at(end)


@pytest.mark.parametrize(
    'text', ['', '6', '25:00', '6pm', '2027-01-05', '2027-02-30 06:00']
)
def test_what_could_mean_another_time_is_refused(text):
    with pytest.raises(exceptions.Error, match=r'--until: .* such as 06:00'):
        window.end(text, 0)
