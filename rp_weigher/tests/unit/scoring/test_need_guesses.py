import dataclasses

from rp_weigher.scoring import mixes
from rp_weigher.scoring import topology
from rp_weigher.scoring.defragment import need_guesses
from rp_weigher.tests import builders

PORT = (('SRIOV_NET_VF', 1),)


def host(*traits, **details):
    made = builders.lone_host(('OLD', *traits), VCPU=(64, 0))
    return made._replace(**{'zone': 'a'} | details)


def survey(hosts):
    return need_guesses.survey([(h, builders.policy()) for h in hosts], 16)


def test_hosts_that_stand_out_are_kept_until_it_is_known_who_needs_them():
    pool = topology.PciPool(4, None, None, 'SRIOV_NET_VF', None, {})
    hosts = [host() for _ in range(9)] + [host('NEW', 'NEWER')] * 4
    hosts += [
        host('CUSTOM_LOAD_CPU_70'),
        host(zone='b'),
        host(pci_pools=[pool]),
    ]
    first = builders.plain_request(survey=survey(hosts))

    def guesses(requests=0, *needs, of=need_guesses.unasked):
        mix = builders.mix_of({'VCPU': 1}, requests, needs=needs)
        request = dataclasses.replace(first, mix=mix) if requests else first
        return [need[:4] for need in of(request)]

    zone, port, trait = [
        ((), (), 'b', 1 / 16),
        (PORT, (), '', 1 / 16),
        ((), ('NEW',), '', 1 / 4),
    ]
    assert guesses() == guesses(127) == [port, zone, trait]
    assert guesses(1, mixes.Need((), zone='b')) == [port, trait]
    assert guesses(1, mixes.Need(PORT, ('NEWER',))) == [zone]
    assert (guesses(128), guesses(512)) == ([port, zone], [])
    ever = need_guesses.ever_unasked
    assert guesses(127, of=ever) == [port, zone, trait]
    assert guesses(128, of=ever) == [port, zone, ((), ('NEW',), '', 1 / 2)]
    assert guesses(128, mixes.Need((), ('NEW',)), of=ever) == [port, zone]


def test_traits_for_many_racks_push_out_no_other_guess():
    pool = topology.PciPool(4, None, None, 'SRIOV_NET_VF', None, {})
    sorts = [{}, {}, {'zone': 'b'}, {'pci_pools': [pool]}] * 4
    hosts = [
        host(f'CUSTOM_RACK{n}', *['CUSTOM_FAST'] * (n < 5), **details)
        for n, details in enumerate(sorts)
    ]
    request = builders.plain_request(survey=survey(hosts))
    assert [need.asks_for for need in need_guesses.unasked(request)] == [
        ['SRIOV_NET_VF'],
        ['zone b'],
        ['CUSTOM_FAST'],
    ]


def test_where_a_device_is_makes_no_host_stand_out():
    traits = 'CUSTOM_NUMA_NODE_1', 'CUSTOM_PCIE_SWITCH_A', 'HW_NUMA_ROOT'
    assert survey([host(*traits), host(), host()]).subsets == ()


def test_metadata_with_many_values_names_places():
    hosts = [host(metadata=frozenset({f'rack={n}'})) for n in range(3)]
    hosts += [host(metadata=frozenset({'rack=0', 'ssd=true'}))]
    [[need]] = survey(hosts).subsets
    assert (need.metadata, need.hosts) == (('ssd=true',), 0.25)


def test_devices_stand_out_unless_nearly_every_host_has_them():
    gpus = [builders.gpu_host(0)] * 4
    assert survey([*gpus, host()]).devices == ()
    [need] = survey(gpus + [host()] * 4).devices
    assert (need.amounts, need.hosts) == ((('VGPU', 1),), 0.5)
    sized = need_guesses.sized(need, {'VCPU': 4, 'FPGA': 1})
    assert dict(sized.amounts) == {'VCPU': 8, 'FPGA': 1, 'VGPU': 1}


def test_what_every_host_has_is_known_until_a_new_host_lacks_it():
    known = survey([host('NEW', 'FAST'), host('NEW')])
    assert known.common == mixes.Need((), ('NEW', 'OLD'), 'a')
    assert need_guesses.with_host(known, host('NEW')) == known
    later = need_guesses.with_host(known, host(zone='b'))
    assert later.common == mixes.Need((), ('OLD',))
