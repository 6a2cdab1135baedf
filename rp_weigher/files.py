"""Reads a file up to a limit, and writes one whole or not at all."""

from collections.abc import Iterator
import contextlib
import io
import os
import pathlib
import shutil
import tempfile

from rp_weigher import exceptions


def read(path: str, max_mib: int, encoding: str = 'utf-8-sig') -> str:
    limit = max_mib * 1024 * 1024
    with explaining('read', path), open(path, 'rb') as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise exceptions.Error(
            f'{path} is over the limit of {max_mib} MiB: name a smaller file'
        )
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        raise exceptions.Error(
            f'{path} is not UTF-8 text: save it as UTF-8, uncompressed'
        ) from None


@contextlib.contextmanager
def writing(path: str, private: bool = False) -> Iterator[io.StringIO]:
    """Fails at the start, before any long work, if it could not write.

    A new file follows the umask, unless it is private. One that is replaced
    keeps its mode and owner.
    """
    target = pathlib.Path(os.path.realpath(path))
    with explaining('write', path):
        if target.exists() and not target.is_file():
            raise exceptions.Error(
                f'cannot write {path}: name a file, not a directory or device'
            )
        tempfile.TemporaryFile(dir=target.parent).close()
    text = io.StringIO()
    yield text
    with (
        explaining('write', path),
        # Unlike a temporary file, one made in here follows the umask.
        tempfile.TemporaryDirectory('.part', '.', target.parent) as folder,
    ):
        draft = pathlib.Path(folder, target.name)
        with draft.open('w', encoding='utf-8') as file:
            file.write(text.getvalue())
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            _copy_access(target, draft)
        elif private:
            draft.chmod(0o600)
        draft.replace(target)


@contextlib.contextmanager
def explaining(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise exceptions.Error(
            f'cannot {verb} {path}: {error.strerror or error}; check the '
            f'path, and that this user may {verb} it'
        ) from None


def _copy_access(old: pathlib.Path, new: pathlib.Path) -> None:
    """So that a service that could read the old file can read the new."""
    status = old.stat()
    # One at a time: a user who may not give a file away may set its group.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.chown(new, owner, group)
    shutil.copymode(old, new)
