"""nova-api's validators load in no fixed order."""

import importlib

from nova import exception
from nova.api.validation.extra_specs import traits
from nova.api.validation.extra_specs import validators
import pytest
from stevedore import extension


@pytest.fixture(params=['ours first', 'ours last'])
def validate(request, monkeypatch):
    def in_order(manager):
        return iter(
            sorted(
                manager.extensions,
                key=lambda each: each.name == 'rp_weigher',
                reverse=request.param == 'ours first',
            )
        )

    importlib.reload(traits)  # as Nova ships them
    monkeypatch.setattr(extension.ExtensionManager, '__iter__', in_order)
    monkeypatch.setattr(validators, 'VALIDATORS', {})
    monkeypatch.setattr(validators, 'NAMESPACES', set())
    validators.load_validators()
    return validators.validate


def test_good_specs_pass_and_bad_ones_say_what_is_allowed(validate):
    for key in ('trait:HW_CPU_X86_AVX2', 'trait_A-1:CUSTOM_X'):
        for value in ('preferred', 'avoided', 'required', 'forbidden'):
            validate(key, value)
    validate('trait:PRESSURE_CPU', 'avoided')
    validate('rp_weigher:prefer', 'group_distance(1:2)<=2')
    validate('resources1_1:VCPU', '1')
    validate('accel:device_profile', 'gpu')
    validate('someone.else:key', 'value')

    for key, value, message in (
        ('trait:CUSTOM_X', 'Preferred', 'forbidden, preferred, avoided'),
        ('trait:NO_SUCH_TRAIT', 'preferred', 'not appear to be a valid'),
        # Placement would answer every boot with a 400.
        ('trait:PRESSURE_CPU', 'required', 'not one of: preferred, avoided'),
        ('rp_weigher:trait_weight.CUSTOM_X', '101', 'from 0 to 100'),
        ('rp_weigher:trait_weight.X', '1', 'is not a trait'),
        ('rp_weigher:tolerate', '', 'is not a trait'),
        ('rp_weigher:group_policy1', 'apart', 'none or isolate'),
        ('rp_weigher:prefers', 'same_numa(1:2)', 'rp_weigher:prefer'),
        ('trait1.1:CUSTOM_X', 'required', 'group_policy1'),
        ('hw:cpu_policy', 'preferred', 'not one of'),
    ):
        with pytest.raises(exception.ValidationError, match=message):
            validate(key, value)
