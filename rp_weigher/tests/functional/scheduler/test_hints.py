"""Preferences for one boot, and for one project."""

from nova import exception
import oslo_messaging
import pytest

from rp_weigher.cloud.data import uuid_for
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_domains

FAST, PRESSED = 'CUSTOM_FAST', 'CUSTOM_PRESSURE_CPU'


def hinted(**hints):
    return {'scheduler_hints': {key: [value] for key, value in hints.items()}}


def winner(hints, specs=None, traits=(FAST,), **options):
    cloud = lab.cloud_of(a=lab.size(64, 256), b=(lab.size(), traits))
    spec = hinted(**hints)
    return lab.winner(cloud, lab.flavor(specs), spec=spec, **options)


def test_a_trait_hint_counts_only_where_the_operator_allows(caplog):
    hints = {f'trait:{FAST}': 'preferred'}
    assert winner(hints, hint_traits='CUSTOM_F*') == 'b'
    assert not caplog.text
    assert winner(hints) == winner(hints, hint_traits='HW_*') == 'a'
    assert 'hint_traits does not allow it' in caplog.text


def test_hints_never_lift_what_the_operator_or_the_flavor_avoids():
    traits = [PRESSED, *(f'CUSTOM_{number}' for number in range(7))]
    hints = {f'trait:{trait}': 'preferred' for trait in traits}
    assert winner(hints, None, traits[1:], hint_traits='*') == 'b'
    assert winner(hints, None, traits, hint_traits='*') == 'a'
    avoids = {'trait:CUSTOM_0': 'avoided'}
    assert winner(hints, avoids, traits[1:], hint_traits='*') == 'a'


@pytest.mark.parametrize(
    'hints',
    [
        {'rp_weigher:prefer': 'together('},
        {'rp_weigher:prefer': 'together(rack)'},
        {'rp_weigher:prefer': 'same_numa(1:2)'},
        {'rp_weigher:prefer': 'x' * 10**6},
        {'rp_weigher:tolerate': PRESSED},
        {f'trait:{FAST}': 'required'},
        {f'trait:CUSTOM_{number}': 'avoided' for number in range(500)},
    ],
    ids=lambda hints: min(hints),
)
def test_a_bad_soft_hint_is_skipped(hints, caplog):
    assert winner(hints, hint_traits='*') == 'a'
    assert 'skipping' in caplog.text
    assert len(caplog.text) < 2000


@pytest.mark.parametrize(
    ('rule', 'cause'),
    [
        ('together(rak)', "did you mean 'rack'"),
        ('apart(rack)<=0', 'a whole number from 1'),
        ('same_numa(1:2)', 'only together() and apart()'),
        ('apart(rack);' * 30, 'at most 255 characters'),
    ],
)
def test_a_bad_hard_hint_is_refused_with_its_cause(rule, cause):
    with test_domains.scheduler(test_domains.racks(a=[1])) as nova:
        spec = nova.spec(
            lab.flavor(), **hinted(**{'rp_weigher:require': rule})
        )
        with pytest.raises(oslo_messaging.ExpectedException) as caught:
            nova.manager.select_destinations(
                nova.context(), spec_obj=spec, instance_uuids=[uuid_for('x')]
            )
    error = caught.value.exc_info[1]
    assert isinstance(error, exception.NoValidHost)
    assert cause in error.format_message()


@pytest.mark.parametrize(
    ('own', 'hint', 'expected'),
    [
        ({}, {'require': 'together(rack)'}, [4]),
        ({'require': 'apart(rack)<=2'}, {'require': 'apart(rack)<=9'}, [2, 2]),
        ({'require': 'apart(rack)<=2'}, {'require': 'together(rack)'}, []),
        ({'prefer': 'apart(rack)'}, {'prefer': 'together(rack)'}, [2, 2]),
    ],
)
def test_a_hint_adds_to_the_flavors_rules(own, hint, expected):
    hints = hinted(**{f'rp_weigher:{key}': rule for key, rule in hint.items()})
    with test_domains.scheduler(test_domains.racks(a=[9], b=[9])) as nova:
        booted = nova.boot(nova.spec(test_domains.flavor(**own), **hints), 4)
    assert list(test_domains.by_rack(booted).values()) == expected


def test_hosts_kept_for_a_project():
    cloud = lab.cloud_of(**{f'open{n}': lab.size(2) for n in range(6)})
    cloud.add_host('kept', lab.size(16, 64))
    projects = {'resource_provider_preferred_projects': 'one, two'}
    cloud.add_aggregate('kept', ['kept'], projects)
    with lab.scheduler(cloud) as nova:
        hosts = [
            nova.boot(nova.spec(lab.flavor(), project_id=project))[0].host[:4]
            for project in ['other', 'two', 'one', *['other'] * 6]
        ]
    assert hosts == ['open', 'kept', 'kept', *['open'] * 5, 'kept']
