import bz2
import gzip
import json
import lzma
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
        ('req-1', 'req-9', 'among 1 other(s): check the ID'),
        ('rp-weigher-', '', 'resource_provider_decision_records was true'),
    ],
)
def test_no_usable_record(tmp_path, old, new, message):
    text = SAMPLE.read_text().replace(old, new)
    assert message in explain(commands.write(tmp_path / 'l', text)).refusal()


def test_an_unreadable_log(tmp_path):
    assert 'No such file' in explain(tmp_path / 'absent').refusal()
    path = commands.write(tmp_path / 'log.gz', 'plain')
    assert 'Not a gzipped file' in explain(path).refusal()
    for suffix, packed in (('xz', lzma.compress), ('bz2', bz2.compress)):
        path = tmp_path / f'log.{suffix}'
        for data in (b'plain text, and enough of it', packed(b'cut')[:-9]):
            path.write_bytes(data)
            assert f'cannot read {path}' in explain(path).refusal()


def docker(text, size=16384):
    return ''.join(
        json.dumps({'log': text[at : at + size], 'stream': 'stderr'}) + '\n'
        for at in range(0, len(text), size)
    )


def use_json(text):
    return json.dumps({'message': text.strip(), 'args': [text.strip()]}) + '\n'


def journal(message, **layout):
    return json.dumps({'_PID': '7', 'MESSAGE': message}, **layout) + '\n'


def coloured(text):
    return list(f'\x1b[00;36m{text}\x1b[00m'.encode())


SAVED = {
    'docker.log': docker,
    'docker-in-pieces.log': lambda text: docker(text, 100),
    'docker-use-json.log': lambda text: docker(use_json(text)),
    'journal.json': journal,
    'journal-pretty.json': lambda text: journal(text, indent=2),
    'journal-use-json.json': lambda text: journal(use_json(text)),
    'journal-colours.json': lambda text: journal(coloured(text)),
    'bom.log': lambda text: '\ufeff' + docker(text, 100),
}


@pytest.mark.parametrize('name', SAVED)
@pytest.mark.parametrize(
    ('suffix', 'packed'),
    [('', bytes), ('.xz', lzma.compress), ('.BZ2', bz2.compress)],
)
def test_logs_as_they_are_kept(tmp_path, name, suffix, packed):
    path = tmp_path / (name + suffix)
    path.write_bytes(packed(SAVED[name](SAMPLE.read_text()).encode()))
    assert explain(path).json() == explain(SAMPLE).json()


@pytest.mark.parametrize(
    ('data', 'cause'),
    [
        (journal(None).encode(), '--all -o json'),
        (journal(coloured('x'), indent=2).encode(), '-o cat'),
        (SAMPLE.read_text().encode('utf-16'), 'is not UTF-8 text'),
        (lzma.compress(SAMPLE.read_bytes()), 'a name that ends in .gz, .xz'),
    ],
    ids=['long', 'pretty colours', 'UTF-16', 'misnamed'],
)
def test_a_log_that_hides_its_records_says_why(tmp_path, data, cause):
    path = tmp_path / 'log'
    path.write_bytes(data)
    message = explain(path).refusal()
    assert cause in message
    assert 'decision_records' not in message


@pytest.mark.parametrize('which', [(), ('--request-id', REQUEST)])
def test_a_time_in_milliseconds_is_refused(tmp_path, which):
    text = SAMPLE.read_text().replace('{"v', '{"time":1767225600000,"v')
    path = commands.write(tmp_path / 'log', text)
    line = commands.run('explain', '--records', path, *which).refusal()
    assert 'line 1: time: found the number 1767225600000, which' in line
