"""Boots that ``defragment`` fits and stock Nova, even packing, does not."""

import json
import logging
import re

import pytest

from rp_weigher.conf import mix_profile
from rp_weigher.sandbox import prepared_request
from rp_weigher.tests import commands
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.tools import test_records

DEFRAGMENT = {'strategy': 'defragment', 'alone': True}


def gpu(amount, vcpus=2, **specs):
    return lab.flavor({'resources1:VGPU': str(amount), **specs}, vcpus)


def with_gpus(**hosts):
    """Each host is its CPUs, the use of each GPU, and their traits."""
    cloud = lab.cloud_of(**{n: lab.size(h[0]) for n, h in hosts.items()})
    for name, (_, used, *traits) in hosts.items():
        for number, amount in enumerate(used):
            inventories = {'VGPU': (8, amount)}
            cloud.add_provider(f'{name}{number}', inventories, traits, name)
    return cloud


def expecting(cloud, first, *later, **options):
    """Boots them all, on a scheduler that has seen the later ones before."""
    with lab.scheduler(cloud, **options) as nova:
        for flavor in later * 8 if nova.weigher else ():
            nova.weigher.learner.learn(
                prepared_request.PreparedRequest(nova, flavor).request
            )
        results = [nova.boot(nova.spec(each)) for each in (first, *later)]
    return [booted[0].host if booted else None for booted in results]


def test_it_leaves_no_sliver_that_stock_nova_would():
    # Free: 4 and 6. Two of the first would leave 2, which no 4 can use.
    cloud = with_gpus(a=(64, [4]), b=(32, [2]))
    boots = gpu(2), gpu(4), gpu(4)
    assert None in expecting(cloud, *boots, stock=True)
    assert None not in expecting(cloud, *boots, **DEFRAGMENT)


def test_it_keeps_cpus_for_the_gpus_that_are_left():
    cloud = with_gpus(a=(24, [0, 0]), b=(20, [0]))
    boots = gpu(8, vcpus=20), gpu(8, vcpus=12), gpu(8, vcpus=12)
    assert expecting(cloud, *boots, stock=True) == ['a', 'b', None]
    assert expecting(cloud, *boots, **DEFRAGMENT) == ['b', 'a', 'a']


def test_so_does_the_default_configuration():
    cloud = with_gpus(a=(24, [4, 0, 0]), b=(64, [0, 0]))
    assert lab.winner(cloud, gpu(8, vcpus=8)) == 'a'  # part-used
    assert lab.winner(cloud, gpu(8, vcpus=24)) == 'b'


def test_it_keeps_the_model_that_others_require():
    cloud = with_gpus(a=(64, [0], 'CUSTOM_A100'), b=(32, [0], 'CUSTOM_T4'))
    for model, host, other in (('A100', 'a', 'b'), ('T4', 'b', 'a')):
        boots = gpu(8), gpu(8, **{f'trait1:CUSTOM_{model}': 'required'})
        assert expecting(cloud, *boots, **DEFRAGMENT) == [other, host]
        if model == 'A100':
            assert expecting(cloud, *boots, stock=True) == ['a', None]


@pytest.mark.parametrize('tracked', [True, False])
def test_it_keeps_a_host_whole_for_wide_requests(tracked):
    cloud = lab.cloud_of(a=lab.size(64, 512), b=lab.size())
    for host, count in (('a', 2), ('b', 3)):
        for number in range(count):
            lab.add_pci(cloud, host, f'{host}{number}', tracked=tracked)
    one, two = (
        lab.flavor({'pci_passthrough:alias': f'gpu:{n}'}) for n in '12'
    )
    options = {'pci_in_placement': tracked}
    assert None in expecting(cloud, one, two, two, stock=True, **options)
    hosts = expecting(cloud, one, two, two, **DEFRAGMENT, **options)
    assert (hosts[0], set(hosts[1:])) == ('b', {'a', 'b'})


def test_it_keeps_numa_nodes_even_for_wide_guests():
    cloud = lab.cloud_of()
    lab.add_numa_host(cloud, 'a', [16, 4])
    lab.add_numa_host(cloud, 'b', [8, 8], ram_gib=512)
    wide = lab.flavor(lab.PINNED | {'hw:numa_nodes': '2'}, vcpus=16)
    boots = lab.flavor(lab.PINNED, vcpus=4), wide
    assert expecting(cloud, *boots, stock=True) == ['b', None]
    assert expecting(cloud, *boots, **DEFRAGMENT) == ['a', 'b']


def test_any_class_can_be_stranded():
    cloud = lab.cloud_of(
        a=lab.size(64, 512) | {'CUSTOM_GOLD': 4},
        b=lab.size() | {'CUSTOM_GOLD': 5},
    )
    one, four = (lab.flavor({'resources:CUSTOM_GOLD': n}) for n in '14')
    assert None in expecting(cloud, one, four, four, stock=True)
    assert None not in expecting(cloud, one, four, four, **DEFRAGMENT)


def test_plain_servers_stay_off_gpus_that_nobody_has_asked_for_yet():
    cloud = with_gpus(a=(4, [0]), b=(64, []))
    assert lab.winner(cloud, **DEFRAGMENT) == 'b'


def test_an_aggregate_can_ask_for_it():
    cloud = with_gpus(a=(64, [4]), b=(32, [2]))
    metadata = {'resource_provider_strategy': 'defragment'}
    cloud.add_aggregate('gpus', 'ab', metadata)
    assert expecting(cloud, gpu(2), gpu(4), alone=True)[0] == 'b'


def test_a_profile_from_a_snapshot_guides_the_first_boot(tmp_path):
    cloud = with_gpus(a=(64, [4]), b=(32, [2]), c=(32, [8] * 4))
    root = cloud.providers[cloud.hosts[2].uuid].inventories
    root['VCPU'].used, root['MEMORY_MB'].used = 16, 32 * lab.GIB
    cloud.flavors = {'half': gpu(4), 'huge': gpu(8, vcpus=20)}
    for name, flavor in cloud.flavors.items():
        flavor.name = name
    snapshot = commands.save(cloud, tmp_path / 'cloud.json')
    path = tmp_path / 'profile.json'

    done = commands.run(
        'simulate', '--cloud', snapshot, '--save-profile', path, '-f', 'json'
    )

    assert done.json() == [{'Flavor': 'half', 'Servers': 8}]
    assert lab.winner(cloud, gpu(2), **DEFRAGMENT) == 'a'
    assert lab.winner(cloud, gpu(2), profile=str(path), **DEFRAGMENT) == 'b'
    [(shape, _)] = mix_profile.from_json(json.loads(path.read_text())).weights
    assert shape.totals() == {'VCPU': 2, 'MEMORY_MB': 4096, 'VGPU': 4}


def test_explain_reproduces_a_decision_from_the_logged_mix(tmp_path):
    cloud = with_gpus(a=(64, [4]), b=(32, [2]))
    log = tmp_path / 'scheduler.log'
    with (
        lab.scheduler(cloud, decision_records=True, **DEFRAGMENT) as nova,
        test_records.logging_to(log, logging.Formatter()),
    ):
        for _ in range(7):
            nova.weigher.learner.learn(
                prepared_request.PreparedRequest(nova, gpu(4)).request
            )
        decisions = nova.record().decisions
        nova.boot(nova.spec(gpu(2)))
    conf = commands.write(
        tmp_path / 'nova.conf',
        '[filter_scheduler]\nweight_classes = rp_weigher.all_weighers\n'
        'resource_provider_strategy = defragment\n',
    )
    explain = [
        *('explain', '--snapshot', commands.save(cloud, tmp_path / 'c.json')),
        *('--config-file', conf, '--vcpus=2', '--ram=4096', '-f', 'json'),
        '--property=resources1:VGPU=2',
    ]
    past = test_records.explain(decisions[0].request_id, log)
    mix_id = re.search(r'for mix (\w+)', past.out)[1]

    again = commands.run(*explain, '--mix', mix_id, '--records', log).json()
    afresh = commands.run(*explain)

    assert [(row['Host'], row['Weight']) for row in again] == [
        (standing.host, standing.weight) for standing in decisions[0].standings
    ]
    assert (again[0]['Host'], afresh.json()[0]['Host']) == ('b', 'a')
    assert 'Give --mix' in afresh.err
    unknown = commands.run(*explain, '--mix', 'abc', '--records', log)
    assert "no mix 'abc'" in unknown.refusal()
