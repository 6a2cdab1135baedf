"""What the pass promises to rules and to listeners."""

import logging

import pytest

from rp_weigher.conf import plugins
from rp_weigher.scoring import rule
from rp_weigher.scoring.results import listeners
from rp_weigher.tests.functional.scheduler import lab

HARD = {'resources1:VCPU': '1', 'rp_weigher:require': 'group_resources=1'}


def install(monkeypatch, **more):
    rules = plugins.rules() | more
    monkeypatch.setattr(plugins, 'rules', lambda: rules)


class Saboteur(listeners.Listener):
    def decided(self, made):
        for amounts in made.winner.score.candidate.allocations.values():
            amounts.clear()
        raise RuntimeError

    def hosts_wanted(self):
        raise RuntimeError

    def refused(self, refusal):
        raise RuntimeError

    def faulted(self, fault):
        raise RuntimeError


def test_a_listener_can_neither_fail_nor_change_a_boot(caplog):
    with lab.scheduler(lab.cloud_of(a=lab.size())) as nova:
        nova.weigher.listeners.append(Saboteur())
        heard = nova.record()
        booted = nova.boot(nova.spec(lab.flavor(HARD)), 2)
        assert nova.boot(nova.spec(lab.flavor(HARD, ram_gib=999))) == []
    assert [b.allocations['a']['MEMORY_MB'] for b in booted] == [4096, 4096]
    assert (len(heard.decisions), len(heard.refusals)) == (2, 1)
    assert {fault.where for fault in heard.faults} == {
        listeners.Where.LISTENER
    }
    assert 'skipping the listener Saboteur' in caplog.text


def test_listeners_hear_refusals_and_faults():
    with lab.scheduler(lab.cloud_of(a=lab.size())) as nova:
        heard = nova.record()
        nova.boot(nova.spec(lab.flavor({'rp_weigher:colour': 'red'})))
        nova.boot(nova.spec(lab.flavor({'rp_weigher:require': '?'})))
    assert [f.where.value for f in heard.faults] == [
        'unknown_key',
        'hard_spec',
    ]
    [refusal] = heard.refusals
    assert refusal.hard_specs == {'rp_weigher:require': '?'}


def test_servers_of_a_refused_request_are_not_reported_as_placed(caplog):
    caplog.set_level(logging.INFO, 'rp_weigher')
    assert not lab.boot(lab.cloud_of(a=lab.size(4)), lab.flavor(vcpus=3), 2)
    assert 'goes to' not in caplog.text
    assert 'earlier servers of this request took' in caplog.text


class RarestTrait(rule.Rule):
    """Prefers the trait that fewest hosts have, and each trait once."""

    worth = 100

    def __init__(self, request, policy):
        super().__init__(request, policy)
        self.used = set()

    def survey(self, hosts):
        self.traits = {
            each[0].host.uuid: min(each[0].traits()) for each in hosts
        }

    def score(self, candidate):
        trait = self.traits[candidate.host.uuid]
        return -[*self.traits.values()].count(trait) - 9 * (trait in self.used)

    def stale_after(self, claimed):
        self.used.add(trait := self.traits[claimed.host.uuid])
        return [host for host in self.traits if self.traits[host] == trait]


def by_trait():
    return lab.cloud_of(
        **{
            f'{trait}{number}': (lab.size(), [f'CUSTOM_{trait}'])
            for trait, count in {'A': 3, 'B': 2, 'C': 4}.items()
            for number in range(count)
        }
    )


def test_a_rule_can_see_every_host_and_say_what_is_stale(monkeypatch):
    install(monkeypatch, rarest=RarestTrait)
    booted = lab.boot(by_trait(), count=3)
    assert [server.host[0] for server in booted] == ['B', 'A', 'C']


class FirstGroupOnly(rule.Rule):
    def applies(self):
        return 'example:first' in self.request.specs.raw

    def score(self, candidate):
        [uuid] = candidate.mappings['1']
        return 'CUSTOM_3' in candidate.host.providers[uuid].traits


@pytest.mark.parametrize(
    ('specs', 'expected'), [({}, 6), ({'example:first': 'yes'}, 12)]
)
def test_an_asymmetric_rule_stops_collapsing_only_where_it_applies(
    monkeypatch, specs, expected
):
    install(monkeypatch, first=FirstGroupOnly)
    cloud = lab.cloud_of(a=lab.size())
    for number in range(4):
        cloud.add_provider(f'{number}', {'VGPU': 1}, [f'CUSTOM_{number}'], 'a')
    pair = {'resources1:VGPU': '1', 'resources2:VGPU': '1'}
    with lab.scheduler(cloud) as nova:
        seen = lab.spy_on_candidates(nova)
        flavor = lab.flavor(pair | specs | {'group_policy': 'none'})
        [booted] = nova.boot(nova.spec(flavor))
    assert len(seen) == expected
    assert not specs or booted.mappings['1'] == ['3']
