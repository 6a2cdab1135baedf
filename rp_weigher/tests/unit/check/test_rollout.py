import pytest

from rp_weigher.cloud.data import Cloud, Flavor
from rp_weigher.tests.unit.check import test_check

check = test_check.check

MULTIPLIER = 'resource_provider_weight_multiplier'
SHADOW = 'resource_provider_mode = shadow\n'
FLAVORS = 'resource_provider_active_flavors = '


def cloud(members='', multiplier=''):
    made = Cloud()
    for name in 'abc':
        made.add_host(name, {'VCPU': 8, 'MEMORY_MB': 8192})
    made.flavors['gpu.1'] = Flavor('gpu.1')
    if members:
        made.add_aggregate('canary', members, {MULTIPLIER: multiplier})
    return made


@pytest.mark.parametrize(
    ('default', 'members', 'theirs', 'scored'),
    [
        (0, 'a', '1', 1),
        (1, 'a', '0', 2),
        (0, 'abc', '1', None),
        (1, 'abc', '0', None),
        (1, 'a', '2', None),
    ],
)
def test_a_canary_by_aggregate(check, default, members, theirs, scored):
    found = check(f'{MULTIPLIER} = {default}', cloud(members, theirs))
    warnings = [each for each in found if 'As a canary' in each]
    assert len(warnings) == bool(scored)
    for warning in warnings:
        assert warning.startswith('warning: aggregate canary')
        assert f'leaves {scored} of 3 hosts scored' in warning
        assert SHADOW.strip() in warning


def test_active_flavors(check):
    assert check(f'{SHADOW}{FLAVORS}GPU.*', cloud()) == []
    [found] = check(f'{SHADOW}{FLAVORS}gpu.*,gpu-*', cloud())
    assert "'gpu-*' matches no flavor" in found
    [found] = check(f'{FLAVORS}gpu.*', cloud())
    assert 'every flavor is active' in found
