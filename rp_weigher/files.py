"""Writes a file whole or not at all."""

from collections.abc import Iterator
import contextlib
import io
import os
import pathlib
import tempfile

from rp_weigher import exceptions


@contextlib.contextmanager
def writing(path: str) -> Iterator[io.StringIO]:
    """Fails at the start, before any long work, if it could not write."""
    target = pathlib.Path(os.path.realpath(path))
    with _explained(path):
        if target.exists() and not target.is_file():
            raise exceptions.Error(
                f'cannot write {path}: name a file, not a directory or device'
            )
        tempfile.TemporaryFile(dir=target.parent).close()
    text = io.StringIO()
    yield text
    with _explained(path):
        handle, temporary = tempfile.mkstemp('.part', '.', target.parent)
        try:
            with open(handle, 'w', encoding='utf-8') as file:
                file.write(text.getvalue())
                file.flush()
                os.fsync(handle)
            os.replace(temporary, target)
        finally:
            pathlib.Path(temporary).unlink(missing_ok=True)


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise exceptions.Error(
            f'cannot write {path}: {error.strerror}'
        ) from None
