import dataclasses
import pathlib
import shutil

import pytest

from rp_weigher.apply import progress
from rp_weigher.apply import window
from rp_weigher.apply.outcomes import Outcome
from rp_weigher.tests import commands

SAMPLE = pathlib.Path(__file__).parents[2] / 'functional/public/plan-1.json'


@pytest.fixture
def plan(tmp_path):
    path = shutil.copy(SAMPLE, tmp_path)
    with progress.opened(path) as done:
        first = done.entries()[0]
        done.record(dataclasses.replace(first, outcome=Outcome.UNANSWERED))
    return path, done.directory / 'journal.jsonl'


def test_only_a_run_drops_a_line_that_was_cut_short(plan):
    path, journal = plan
    whole = journal.read_text()
    journal.write_text(whole + whole[:40])

    status = commands.run('apply', path, '--status', '-f', 'json')

    assert (status.status, status.json()[0]['Result']) == (0, 'started')
    assert 'It is not running.' in status.err
    assert journal.read_text() == whole + whole[:40]
    with progress.opened(path) as done:
        assert done.entries()[0].outcome is Outcome.UNANSWERED
    assert journal.read_text() == whole


@pytest.mark.parametrize(
    ('old', 'new', 'said'),
    [
        ('"version": 2', '"version": 3', 'upgrade rp-weigher'),
        ('unanswered', 'perhaps', 'is damaged at line 1'),
        ('"result"', '"began": 1767225600000, "result"', 'began: found 176'),
        ('{', '[', 'is damaged at line 1'),
    ],
)
def test_a_journal_that_cannot_be_read_is_refused(plan, old, new, said):
    path, journal = plan
    journal.write_text(journal.read_text().replace(old, new, 1))
    line = commands.run('apply', path, '--yes').refusal()
    assert said in line and str(journal) in line


def test_a_window_that_ends_in_milliseconds_is_refused(plan):
    path, journal = plan
    journal.with_name('state.json').write_text('{"until": 1767225600000}')
    line = commands.run('apply', path, '--status').refusal()
    assert 'until: found 1767225600000; write seconds since 1970' in line


def test_a_plan_that_is_dated_in_milliseconds_is_refused(tmp_path):
    text = SAMPLE.read_text().replace('"2026-12-30T03:14:29+00:00"', '1.7e12')
    path = commands.write(tmp_path / 'plan.json', text)
    line = commands.run('apply', path, '--status').refusal()
    assert 'made_at: found the number' in line and 'milliseconds' in line


def test_a_window_may_end_on_any_date(plan):
    path, _ = plan
    until = window.end('9999-12-31 23:59-12:00', 0)
    with progress.opened(path) as done:
        done.state.until = until
        done.save_state()
    assert progress.read(path).state.until == until
