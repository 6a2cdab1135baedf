import dataclasses

import pytest

from rp_weigher.scoring import mixes
from rp_weigher.scoring.rules.capacity import least_stranded
from rp_weigher.tests import builders

WHOLE_CARDS = mixes.Mix.of({mixes.Shape((mixes.Piece('VGPU', 4),)): 1})


@pytest.mark.parametrize(
    ('gpu', 'stranded'),
    # Where only whole cards are asked for, what is left of one is stranded.
    [('gpu0', 3 / 4), ('gpu1', -1 / 4)],
)
def test_the_cost_is_what_is_stranded_and_how_empty(gpu, stranded):
    request = dataclasses.replace(
        builders.request(groups='1'), mix=WHOLE_CARDS
    )
    rule = least_stranded.LeastStranded(
        request, builders.policy(strategy='defragment')
    )
    candidate = builders.on_gpu(builders.gpu_host(0, 3), gpu)
    cost = stranded + 0.03 * 4 / 8
    expected = 0.5 - 0.5 * cost / (1 + abs(cost))
    assert rule.score(candidate) == pytest.approx(expected)
    assert f'{abs(stranded):.2f} devices' in rule.reason(candidate)
