"""An exception in any function of ours costs no boot, and leaves no claim."""

import collections
import contextlib
import inspect
import json
import pathlib
import random
import re
import sys
from unittest import mock

from nova import context as nova_context
from nova import exception as nova_exception
import pytest

import rp_weigher
from rp_weigher.cloud.data import uuid_for
from rp_weigher.tests import soak
from rp_weigher.tests.functional.scheduler import lab
from rp_weigher.tests.functional.scheduler import test_retries

pytestmark = pytest.mark.logs_error('Injected')

PACKAGE = pathlib.Path(rp_weigher.__file__).parent
# The others stand in for the cloud.
SCHEDULERS = tuple(
    str(PACKAGE / name)
    for name in ('nova_plugin', 'scoring', 'conf', 'records', 'exceptions')
)
HARD = {'resources1:VCPU': '1', 'rp_weigher:require': 'group_resources=1'}


class Injected(Exception):
    pass


def is_the_boundarys(frame):
    """Or what Nova's call passes through on its way there."""
    if frame.f_code.co_filename.endswith('/boundary.py'):
        return True
    while frame := frame.f_back:
        if frame.f_code.co_name == 'select_destinations':
            if not frame.f_code.co_filename.endswith('/wrappers.py'):
                return False
        elif frame.f_code.co_name == 'select':
            return frame.f_code.co_filename.endswith('/local_scheduler.py')
    return False


@contextlib.contextmanager
def tracing(target=None, at_call=0):
    """Counts the calls of each function of ours, and throws in one of them."""
    calls, started = collections.Counter(), set()

    def trace(frame, event, argument):
        code = frame.f_code
        if not code.co_filename.startswith(SCHEDULERS):
            return
        # A generator is entered again for each item, and to be closed.
        if code.co_flags & inspect.CO_GENERATOR:
            if frame in started:
                return
            started.add(frame)
        if code.co_name.startswith('<') or is_the_boundarys(frame):
            return
        calls[code] += 1
        if code is target and calls[code] == at_call:
            # Python now stops tracing.
            raise Injected

    @contextlib.contextmanager
    def in_this_thread():
        before = sys.gettrace()
        sys.settrace(trace)
        try:
            yield
        finally:
            sys.settrace(before)

    def in_each_cell(context, cells, timeout, read, *args, **kwargs):
        traced = in_this_thread()(read)
        return scatter(context, cells, timeout, traced, *args, **kwargs)

    scatter = nova_context.scatter_gather_cells
    with (
        mock.patch.object(nova_context, 'scatter_gather_cells', in_each_cell),
        in_this_thread(),
    ):
        yield calls


def cloud():
    made = lab.cloud_of(a=lab.size(), b=lab.size(), c=lab.size(64, 256))
    for host in 'abc':
        made.add_aggregate(host, [host], {'rack': host})
        for number in range(2):
            made.add_provider(f'{host}{number}', {'VGPU': 1}, parent=host)
    return made


class Trial:
    """One request, which can be made again and again."""

    def __init__(self, nova, kind):
        self.nova, self.client = nova, nova.manager.placement_client
        self.uuids = [uuid_for('first')]
        self.source = {}
        specs, fields = HARD if kind == 'hard rule' else {}, {}
        if kind == 'multi-create':
            specs = {'resources1:VGPU': '1'}
            self.uuids.append(uuid_for('second'))
        elif kind == 'member':
            group = lab.server_group('anti-affinity')
            assert lab.boot_members(nova, lab.flavor(), group)
            fields['instance_group'] = nova.server_group(
                group.policy, group.members + self.uuids
            )
        elif kind == 'move':
            # As for an evacuation, the server keeps what it has on its host.
            [[first, *_]] = nova.select(nova.spec(lab.flavor()), self.uuids)
            self.source = self.held(self.uuids[0])
            fields['ignore_hosts'] = [first.service_host]
        self.spec = nova.spec(lab.flavor(specs), **fields)
        # As with track_instance_changes, the lists outlive a request.
        self.lists = {u: dict(c.instances) for u, c in nova.computes.items()}
        nova.computes.instances = lambda node: self.lists[node.uuid]

    def held(self, uuid):
        held = self.client.get_allocations_for_consumer(
            self.nova.context(), uuid
        )
        return {p: {'resources': a['resources']} for p, a in held.items()}

    def run(self, *fault, may_refuse=False):
        """The calls that it made, and what was wrong with its outcome."""
        selected, wrong = [], set()
        with tracing(*fault) as calls:
            try:
                selected = self.nova.select(self.spec.obj_clone(), self.uuids)
            except Injected:
                wrong.add('it raised')
        if not (selected or may_refuse):
            wrong.add('it got no host')
        for number, uuid in enumerate(self.uuids):
            wanted, host = dict(self.source), None
            if selected:
                host = selected[number][0].compute_node_uuid
                claim = json.loads(selected[number][0].allocation_request)
                wanted |= claim['allocations']
            if self.held(uuid) != wanted:
                wrong.add('its allocations are not its selection')
            for node, listed in self.lists.items():
                if listed.pop(uuid, None) and node != host:
                    wrong.add('it is listed on another host')
            self.put_back(uuid)
        return calls, wrong

    def put_back(self, uuid):
        context = self.nova.context()
        self.client.delete_allocation_for_instance(context, uuid, force=True)
        if self.source:
            claim = {'allocations': self.source}
            assert self.client.claim_resources(
                context, uuid, claim, 'project', 'user', '1.28'
            )


@contextlib.contextmanager
def trial_of(kind, **options):
    filters = {'enabled_filters': ['ServerGroupAntiAffinityFilter']}
    with lab.scheduler(
        cloud(), novas=filters, topology_levels='rack', **options
    ) as nova:
        yield Trial(nova, kind)


def sweep(trial, kind, prepare=lambda: None, files=''):
    """Throws in each function in turn. Returns those that a request enters."""
    # The first requests also fill what a worker remembers.
    for _ in range(4):
        prepare()
        entered, wrong = trial.run()
        assert not wrong
    assert len(entered) > 100
    # A function's last call mostly comes after a claim.
    faults = sorted(
        {
            (code, n)
            for code, count in entered.items()
            for n in (1, count)
            if re.search(files, code.co_filename)
        },
        key=lambda f: (f[0].co_filename, f[0].co_firstlineno, f[1]),
    )
    faults = random.Random(kind).sample(faults, soak.cases(8, len(faults)))
    failures, thrown = {}, 0
    for code, number in faults:
        prepare()
        calls, wrong = trial.run(code, number, may_refuse=kind == 'hard rule')
        thrown += calls[code] >= number
        if wrong:
            failures[f'{code.co_filename} {code.co_name} {number}'] = wrong
    assert not failures
    # What the worker has learnt since can spare it a call.
    assert thrown > len(faults) / 2
    return entered


@pytest.mark.parametrize(
    ('kind', 'mode'),
    [
        *(
            (kind, 'active')
            for kind in ('boot', 'multi-create', 'member', 'move', 'hard rule')
        ),
        ('multi-create', 'shadow'),
    ],
)
def test_one_exception_in_each_function_in_turn(kind, mode):
    with trial_of(kind, mode=mode) as trial:
        sweep(trial, kind)


def breaks(*_, **__):
    raise Injected


@pytest.mark.parametrize('kind', ['multi-create', 'member', 'move'])
def test_a_fault_after_the_claims_and_more_in_the_report(kind, monkeypatch):
    with trial_of(kind) as trial:
        start = trial.nova.weigher.start_session

        def start_broken(*args):
            session = start(*args)
            session.report_fault = session.finish = breaks
            return session

        trial.nova.weigher.start_session = start_broken
        monkeypatch.setattr(
            'rp_weigher.scoring.cycle.loop._Attempt.add_alternates', breaks
        )
        assert not trial.run()[1]


@pytest.mark.parametrize(('specs', 'boots'), [({}, True), (HARD, False)])
def test_a_lasting_fault_in_reading_the_hard_rules(specs, boots, monkeypatch):
    monkeypatch.setattr(
        'rp_weigher.scoring.specs.extra_specs.hard_specs', breaks
    )
    assert bool(lab.boot(cloud(), lab.flavor(specs))) == boots


def test_a_fault_of_novas_own_is_raised_and_not_called_ours():
    with trial_of('multi-create') as trial:
        nova = trial.nova
        faults = nova.record().faults

        def refuses(*_):
            raise nova_exception.NovaException

        nova.manager.host_manager.enabled_filters[0].filter_all = refuses
        with pytest.raises(nova_exception.NovaException):
            nova.select(trial.spec, trial.uuids)
    assert not faults


@pytest.mark.logs_error('did not release')
def test_stock_nova_gets_no_request_whose_claim_is_still_held(
    monkeypatch, no_unexpected_error
):
    monkeypatch.setattr(
        'rp_weigher.scoring.cycle.loop._Attempt.add_alternates', breaks
    )

    def fails(request, calls):
        has_begun = calls['DELETE', 'allocations']
        return 0 if has_begun and request.method != 'GET' else None

    with trial_of('boot') as trial:
        test_retries.watch(trial.nova, fails)
        assert not trial.nova.select(trial.spec, trial.uuids)
        assert len(trial.held(trial.uuids[0])) == 1
    # The guard that every test has must hear both.
    heard = ' '.join(record.getMessage() for record in no_unexpected_error)
    assert 'did not release' in heard and 'failed on this request' in heard
