import os
import stat

import pytest

from rp_weigher import exceptions
from rp_weigher import files
from rp_weigher.tests import commands


@pytest.fixture
def old(tmp_path):
    return commands.write(tmp_path / 'out.json', 'old')


@pytest.fixture(autouse=True)
def umask():
    before = os.umask(0o027)
    yield
    os.umask(before)


def write(path):
    with files.writing(str(path)) as file:
        file.write('new')


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_private_file_is_for_its_owner(tmp_path):
    with files.writing(str(tmp_path / 'new'), private=True) as file:
        file.write('text')
    assert mode(tmp_path / 'new') == 0o600


def test_a_new_file_follows_the_umask(tmp_path):
    write(tmp_path / 'new')
    assert mode(tmp_path / 'new') == 0o640


@pytest.mark.parametrize('kept', [0o644, 0o600])
def test_an_old_file_keeps_its_mode_and_its_links(old, kept):
    old.chmod(kept)
    link = old.with_name('link')
    link.symlink_to(old)
    write(link)
    assert (old.read_text(), mode(old)) == ('new', kept)
    assert sorted(old.parent.iterdir()) == [link, old]


@pytest.mark.skipif(os.geteuid() != 0, reason='only root gives a file away')
def test_an_old_file_keeps_its_owner(old):
    os.chown(old, 162, 163)
    write(old)
    assert (old.stat().st_uid, old.stat().st_gid) == (162, 163)


def test_a_user_who_may_not_keep_the_owner_still_writes(old, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, 'Operation not permitted')

    monkeypatch.setattr(os, 'chown', refuse)
    old.chmod(0o664)
    write(old)
    assert (old.read_text(), mode(old)) == ('new', 0o664)


def test_a_full_disk_keeps_the_old_file(old, monkeypatch):
    def full(handle):
        raise OSError(28, 'No space left on device')

    monkeypatch.setattr(os, 'fsync', full)
    with pytest.raises(exceptions.Error, match='No space left'):
        write(old)
    assert [each.read_text() for each in old.parent.iterdir()] == ['old']


def test_a_file_may_reach_the_limit_but_not_pass_it(old):
    old.write_text('x' * 2**20)
    assert len(files.read(str(old), 1)) == 2**20
    old.write_text('x' * (2**20 + 1))
    with pytest.raises(exceptions.Error, match='over the limit of 1 MiB'):
        files.read(str(old), 1)
