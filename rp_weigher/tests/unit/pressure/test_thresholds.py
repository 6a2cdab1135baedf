import hypothesis
from hypothesis import strategies as st
import pytest

from rp_weigher.pressure import thresholds

Level = thresholds.Level
LEVELS = dict(zip('H-L?', Level, strict=True))
POLICY = thresholds.ThresholdPolicy(
    {
        'cpu': thresholds.Threshold(40, 20),
        'network': thresholds.Threshold(85, 65),
        'network_drops': thresholds.Threshold(2, 0.5),
    },
    raise_after=2,
    clear_after=3,
    stale_after=4,
)


def play(levels, raised=False, policy=POLICY):
    """Feed one level a second. X marks the seconds with the trait set."""
    latch = thresholds.Latch(policy, raised, now=0)
    marks = ''
    for now, level in enumerate(levels):
        latch.update(LEVELS[level], now)
        marks += 'X' if latch.raised else '.'
    return marks


@pytest.mark.parametrize(
    ('levels', 'expected'),
    [
        pytest.param('HHHH', '..XX', id='raises after two seconds'),
        pytest.param('HH-HHLHH?HH', '...........', id='spikes do not add up'),
        pytest.param('HHH------', '..XXXXXXX', id='holds in between'),
        pytest.param('HHHLLLL', '..XXXX.', id='clears after three seconds'),
        pytest.param('HHHLL-LLLL', '..XXXXXXX.', id='dips do not add up'),
        pytest.param('HHH????', '..XXXX.', id='expires after four seconds'),
        pytest.param('HHH???H???', '..XXXXXXXX', id='survives short gaps'),
        pytest.param('HHHL??L', '..XXXX.', id='gaps do not delay clearing'),
    ],
)
def test_over_time(levels, expected):
    assert play(levels) == expected


def test_trait_from_an_earlier_run_is_judged_like_any_other():
    assert play('-----', raised=True) == 'XXXXX'
    assert play('LLLL', raised=True) == 'XXX.'
    assert play('????', raised=True) == 'XXX.'


def test_zero_means_at_once():
    policy = thresholds.ThresholdPolicy(POLICY.thresholds, 0, 0, 0)
    assert play('H-L-H?', policy=policy) == 'XX..X.'


@hypothesis.given(
    st.booleans(),
    st.text('H-L?', max_size=20),
    st.text('L?', min_size=8, max_size=8),
)
def test_no_penalty_outlasts_its_evidence(raised, history, calm):
    assert play(history + calm, raised).endswith('.')


@pytest.mark.parametrize(
    ('trait', 'values', 'expected'),
    [
        ('CPU', {'cpu': 40}, Level.HIGH),
        ('CPU', {'cpu': 39.9}, Level.BETWEEN),
        ('CPU', {'cpu': 20}, Level.LOW),
        ('CPU', {'network': 99, 'unheard_of': 99}, Level.MISSING),
        ('NETWORK', {'network': 1, 'network_drops': 2}, Level.HIGH),
        ('NETWORK', {'network': 70, 'network_drops': 0}, Level.BETWEEN),
        ('NETWORK', {'network_drops': 0}, Level.LOW),
    ],
)
def test_classify(trait, values, expected):
    assert POLICY.classify(f'CUSTOM_PRESSURE_{trait}', values) is expected
