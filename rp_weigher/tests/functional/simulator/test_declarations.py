"""The tools cache by what a rule, filter or weigher says that it reads."""

from nova.scheduler import filters
from nova.scheduler import request_filter
from nova.scheduler import weights
from nova.scheduler.weights import ram
import pytest

from rp_weigher.cloud.data import uuid_for
from rp_weigher.nova_plugin.compat import declarations
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.sandbox.prepared_request import PreparedRequest
from rp_weigher.scoring import rule
from rp_weigher.scoring.rules import capacity
from rp_weigher.simulator.engine.fast_engine import FastEngine
from rp_weigher.simulator.engine.real_engine import RealEngine
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_cycle


class BesideAnchor(rule.Rule):
    worth = 100
    facts = rule.Facts.SERVERS

    def score(self, candidate):
        return float(uuid_for('anchor') in candidate.host.servers)


@pytest.mark.parametrize('engine', [RealEngine, FastEngine])
@pytest.mark.parametrize('anchored', range(3))
def test_a_built_in_rule_may_read_a_hosts_servers(
    monkeypatch, engine, anchored
):
    """The hosts differ in nothing but which server they hold."""
    monkeypatch.setattr(BesideAnchor, '__module__', capacity.__name__)
    test_cycle.install(monkeypatch, beside=BesideAnchor)
    cloud = lab.cloud_of(**{f'h{n}': lab.size() for n in range(3)})
    with lab.scheduler(cloud) as scheduler:
        fleet = Fleet(scheduler)
        real = RealEngine(scheduler, fleet, 0)
        prepared = PreparedRequest(scheduler, lab.flavor())
        for node in fleet.nodes:
            name = 'anchor' if node.index == anchored else node.root.name
            claim = next(iter(prepared.candidates(node.root, node.providers)))
            real.adopt(fleet.start(node, prepared, claim, uuid_for(name)))
        [placed] = engine(scheduler, fleet, 0).boot(
            prepared, [uuid_for('new')]
        )
    assert placed.node.index == anchored


def test_a_subclass_does_not_inherit_a_declaration():
    class Wider(BesideAnchor):
        pass

    class WiderWeigher(ram.RAMWeigher):
        pass

    assert Wider.facts == rule.Facts.ANYTHING
    assert declarations.always(WiderWeigher()) == rule.Facts.ANYTHING


def test_every_filter_and_weigher_of_this_nova_is_declared():
    classes = [*filters.all_filters(), *weights.all_weighers()]
    assert len(classes) > 30
    undeclared = [
        each.__name__
        for each in classes
        if not declarations.is_known(each.__new__(each))
    ]
    assert undeclared == []


def test_every_prefilter_of_this_nova_is_known():
    every = request_filter.ALL_REQUEST_FILTERS
    assert len(every) > 8
    assert [f for f in every if not declarations.is_known_prefilter(f)] == []
