"""In shadow mode, Nova's answer is the one that it gives without us."""

import collections
import json
import random

import hypothesis
from hypothesis import strategies as st
import pytest

from rp_weigher.cloud.data import uuid_for
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.integration import test_do_no_harm as cases

local = cases.local
CASES = soak.cases(40, 80)


def draw_case(seed):
    """With what shadow mode must also leave alone: plans for racks."""
    case, chance = cases.draw_case(seed), random.Random(seed)
    for number, host in enumerate(case.cloud.hosts):
        rack = {'rack': str(number // 2)}
        case.cloud.add_aggregate(f'rack of {host.name}', [host.name], rack)
    if chance.random() < 0.3:
        rule = chance.choice(['together(rack)', 'apart(rack)'])
        case.flavor.extra_specs['rp_weigher:prefer.racks'] = rule
    case.settings.update(
        resource_provider_mode='shadow',
        resource_provider_topology_levels=['rack'],
    )
    return case._replace(servers=min(case.servers, 3))


def answer(local, case, stock):
    """Hosts, alternates and devices; then the next random number."""
    hosts, client = local.manager.host_manager, local.manager.placement_client
    uuids = [uuid_for(f'new {number}') for number in range(case.servers)]
    claim, rivals = client.claim_resources, random.Random(case.seed)
    local.load(case.cloud)
    with pytest.MonkeyPatch.context() as patch, cases.settings_of(case):
        patch.setattr(
            client,
            'claim_resources',
            lambda *args, **more: (
                rivals.random() > 0.15 and claim(*args, **more)
            ),
        )
        if stock:
            novas = [w for w in hosts.weighers if w is not local.weigher]
            patch.setattr(hosts, 'weighers', novas)
        group = case.group and local.server_group(
            case.group.policy, case.group.members + uuids
        )
        spec = local.spec(case.flavor, instance_group=group)
        random.seed(case.seed)
        selected = local.select(spec, uuids)
    return [
        [
            (one.nodename, lab.essence(json.loads(one.allocation_request)))
            for one in choices
        ]
        for choices in selected
    ], random.random()


@pytest.fixture
def same_order(local, monkeypatch):
    """Placement lists a set, in an order that can differ between answers.

    So the same question gets the answer that it got first.
    """
    client, answers = local.manager.placement_client, {}
    get = client.get

    def remembering(url, **details):
        if not url.startswith('/allocation_candidates'):
            return get(url, **details)
        if url not in answers:
            answers[url] = get(url, **details)
        return answers[url]

    monkeypatch.setattr(client, 'get', remembering)
    return answers


def test_hosts_alternates_and_devices_are_stock_novas(local, same_order):
    seen = collections.Counter()
    heard = local.record()

    @hypothesis.settings(max_examples=CASES)
    @hypothesis.given(st.sampled_from(range(CASES)).map(draw_case))
    def holds(case):
        same_order.clear()
        heard.decisions.clear()
        stock = answer(local, case, stock=True)
        asked = set(same_order)

        assert answer(local, case, stock=False) == stock

        assert set(same_order) == asked
        assert not heard.faults
        hosts = [choices[0][0] for choices in stock[0]]
        assert [made.winner.host for made in heard.decisions] == hosts
        for made in filter(lambda made: made.shadow, heard.decisions):
            ours, novas = made.shadow.winner, made.winner
            assert made.disagrees == (ours.host != novas.host)
            seen['other host'] += made.disagrees
            seen['other devices'] += not made.disagrees and (
                ours.score.candidate.allocations
                != novas.score.candidate.allocations
            )
        seen.update(refused=not hosts, several=len(hosts) > 1)

    holds()
    assert min(seen.values()) > CASES / 16, seen
