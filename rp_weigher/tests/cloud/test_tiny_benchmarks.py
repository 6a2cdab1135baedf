"""The benchmarks that start a cloud, at a tiny size on the one that runs."""

import contextlib
import re
import sys

import pytest

from benchmarks import groups_at_once
from benchmarks import load
from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig import scheduler


@pytest.fixture
def run(cloud, api, monkeypatch, capsys):
    shared = contextlib.nullcontext(cloud)
    monkeypatch.setattr(load, 'new_cloud', lambda *_: shared)

    def run(benchmark, *words):
        monkeypatch.setattr(sys, 'argv', ['-', '--only=rp-weigher', *words])
        benchmark.main()
        return capsys.readouterr().out

    yield run
    api.delete_aggregates()


def test_groups_at_once(run, monkeypatch):
    monkeypatch.setattr(groups_at_once, 'WORKERS', scheduler.WORKERS)
    out = run(groups_at_once, '--groups=1', '--members=1')
    rows = re.findall(r"'boots lost': \d+, 'groups broken': \d+", out)
    assert len(rows) == len(groups_at_once.CASES), out


# An agent can lose every try at a provider to the claims on it.
@pytest.mark.logs_error('cannot update')
def test_load(run, monkeypatch):
    # The hosts have their devices already.
    monkeypatch.setattr(hardware, 'install', lambda _: None)
    monkeypatch.setattr(load, 'STALL', 1)
    monkeypatch.setattr(load, 'STALLED', 1)
    out = run(load, '--boots=9', '--no-kill')
    assert '  boots: 9\n' in out
    assert re.search(r'placements in the metrics: \d+', out)
