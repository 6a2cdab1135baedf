"""The file that the workers share. Real processes write it."""

import os
import subprocess
import sys

import pytest

from rp_weigher.records import metrics
from rp_weigher.records import metrics_file
from rp_weigher.tests.http_servers import wait_for

SAMPLE = f'{metrics.FAILED_CLAIMS}_total'
ONE = {(SAMPLE,): 1.0}

_START = f"""
import sys, time
from rp_weigher.records import metrics_file
metrics_file.DELAY = metrics_file.RETRY = 0.005
file = metrics_file.MetricsFile()
file.directory = sys.argv[1]
ONE = {ONE}
"""
_PATCHES = {
    'threading': '',
    'eventlet': 'import eventlet; eventlet.monkey_patch()',
}
_COUNT = """
import threading
def count():
    for _ in range(50):
        file.add(ONE)
        time.sleep(0.002)
for _ in range(4):
    threading.Thread(target=count).start()
time.sleep(600)
"""


def counted(directory):
    path = directory / metrics_file.NAME
    lines = path.read_text().splitlines() if path.exists() else []
    return sum(float(x.split()[1]) for x in lines if x.startswith(SAMPLE))


def command(directory, script, patch=''):
    return [sys.executable, '-c', patch + _START + script, directory]


def add_one(directory):
    """As a new worker. Returns it."""
    file = metrics_file.MetricsFile()
    file.directory = str(directory)
    file.add(ONE)
    return file


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(metrics_file, 'DELAY', 0.01)
    monkeypatch.setattr(metrics_file, 'RETRY', 0.01)


@pytest.mark.parametrize('mode', _PATCHES)
def test_workers_add_up_and_their_counts_outlive_them(mode, tmp_path):
    workers = [
        subprocess.Popen(command(tmp_path, _COUNT, _PATCHES[mode]))
        for _ in range(3)
    ]
    try:
        wait_for(lambda: counted(tmp_path) >= 600)
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    add_one(tmp_path)
    wait_for(lambda: counted(tmp_path) > 600)
    assert counted(tmp_path) == 601
    assert os.listdir(tmp_path) == [metrics_file.NAME]


def test_workers_killed_while_writing_leave_no_lock_and_no_pile(tmp_path):
    add_one(tmp_path)
    wait_for(lambda: counted(tmp_path) == 1)
    script = """
import os
os.fchmod = lambda *_: os.kill(os.getpid(), 9)
file.write()
"""
    for _ in range(2):
        assert subprocess.run(command(tmp_path, script)).returncode == -9
    assert len(os.listdir(tmp_path)) == 2

    add_one(tmp_path)
    wait_for(lambda: counted(tmp_path) == 2)
    assert os.listdir(tmp_path) == [metrics_file.NAME]


def test_with_no_room_the_old_file_and_the_counts_are_kept(tmp_path):
    script = """
import os, resource
file.write()
path = os.path.join(file.directory, metrics_file.NAME)
before = open(path).read()
usual = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1]))
metrics_file.DELAY = 600
file.add(ONE)
assert file.write() and file.write()
assert open(path).read() == before
assert os.listdir(file.directory) == [metrics_file.NAME]
resource.setrlimit(resource.RLIMIT_FSIZE, usual)
file.write()
"""
    done = subprocess.run(
        command(tmp_path, script), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count('Cannot write metrics') == 1
    assert counted(tmp_path) == 1


def test_a_missing_directory_is_used_once_it_is_there(tmp_path, caplog):
    later = tmp_path / 'later'
    add_one(later)
    wait_for(lambda: f'metrics in {later}: No such file' in caplog.text)
    later.mkdir()
    wait_for(lambda: counted(later) == 1)
    assert len(caplog.records) == 1


def test_without_the_extra_the_warning_names_it(tmp_path, caplog, monkeypatch):
    monkeypatch.setitem(sys.modules, 'prometheus_client', None)
    file = metrics_file.MetricsFile()
    file.directory = str(tmp_path)
    file.write()
    assert 'install rp-weigher[metrics]' in caplog.text


@pytest.mark.parametrize(
    'text',
    [
        b'\xff\0',
        b'rp_weigher_errors_total{where="ru',
        b'# TYPE rp_weigher_errors_total gauge\nrp_weigher_errors_total x',
        b'# TYPE rp_weigher_errors gauge\nrp_weigher_errors 3\n',
        b'rp_weigher_request_seconds 3\n',
        b'#' * (metrics_file.MAX_BYTES + 1),
    ],
    ids=['binary', 'cut', 'no number', 'other type', 'no type', 'huge'],
)
def test_a_damaged_file_is_replaced(text, tmp_path, caplog):
    (tmp_path / metrics_file.NAME).write_bytes(text)
    file = metrics_file.MetricsFile()
    file.directory = str(tmp_path)
    file.write()
    assert not caplog.records
    assert f'{SAMPLE} 0.0' in (tmp_path / metrics_file.NAME).read_text()


def test_node_exporter_can_read_it_whatever_the_umask(tmp_path):
    script = 'import os; os.umask(0o077); file.write()'
    subprocess.run(command(tmp_path, script), check=True)
    assert (tmp_path / metrics_file.NAME).stat().st_mode & 0o777 == 0o644
