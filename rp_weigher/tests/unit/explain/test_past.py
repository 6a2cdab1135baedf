import gzip
import pathlib

import pytest

from rp_weigher.tests import commands

SAMPLE = pathlib.Path(__file__).with_name('version-1.log')
REQUEST = 'req-11111111-2222-4333-8444-555555555555'


def explain(path, *more, run=commands.run, **options):
    return run(
        *('explain', '--request-id', REQUEST, '--records', path),
        *('-f', 'json', *more),
        **options,
    )


def test_version_1_still_reads_and_needs_no_nova():
    rows = explain(SAMPLE, run=commands.spawn, without='nova placement').json()
    assert [(row['Host'], row['Result'], row['Weight']) for row in rows] == [
        ('gpu1', 'chosen', 13.5),
        ('gpu2', 'runner-up', 4.0),
        ('gpu3', 'removed', None),
    ]
    assert rows[0]['Why'].startswith('beats gpu2 by 10.5 on devices')


def test_why_not_this_host():
    rows = explain(SAMPLE, '--host=GPU3', '--host=gpu9').json()
    assert [row['Host'] for row in rows] == ['gpu1', 'gpu3', 'gpu9']
    assert rows[1]['Why'] == 'same_numa(1:2)'
    assert rows[2]['Result'] == 'unknown'


def test_rotated_logs_colours_and_new_keys(tmp_path):
    line = SAMPLE.read_bytes().replace(b'{"version', b'{"later":[1],"version')
    path = tmp_path / 'log.1.gz'
    noisy = b'\xff other\n' + line.replace(b'\n', b'\x1b[00m\r\n') * 2
    path.write_bytes(gzip.compress(noisy))
    assert explain(path).json() == explain(SAMPLE).json()


@pytest.mark.parametrize(
    ('old', 'new', 'message'),
    [
        ('"version":1', '"version":2', 'line 1: it is a version 2 decision'),
        (',"hosts_removed":1}', '', 'line 1: the decision record is cut'),
        ('13.5', '"high"', 'cut short or damaged'),
        ('req-1', 'req-9', 'resource_provider_decision_records was true'),
    ],
)
def test_no_usable_record(tmp_path, old, new, message):
    text = SAMPLE.read_text().replace(old, new)
    assert message in explain(commands.write(tmp_path / 'l', text)).refusal()


def test_an_unreadable_log(tmp_path):
    assert 'No such file' in explain(tmp_path / 'absent').refusal()
    path = commands.write(tmp_path / 'log.gz', 'plain')
    assert 'Not a gzipped file' in explain(path).refusal()
