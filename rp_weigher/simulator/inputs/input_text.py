"""What the simulator's file readers share."""

from collections.abc import Collection
import difflib
import pathlib

from rp_weigher import exceptions

MIB = 1024 * 1024


def read(path: str, max_bytes: int) -> str:
    try:
        with pathlib.Path(path).open('rb') as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise exceptions.Error(
            f'cannot read {path}: {error.strerror}'
        ) from None
    if len(data) > max_bytes:
        raise exceptions.Error(
            f'{path} is over the limit of {max_bytes // MIB} MiB'
        )
    try:
        if b'\0' not in data:
            return data.decode('utf-8-sig')
    except UnicodeDecodeError:
        pass
    raise exceptions.Error(f'{path} is not UTF-8 text: save it as UTF-8')


def unknown(what: str, name: str, known: Collection[str]) -> str:
    """Says that there is no such thing, and what there is."""
    close = difflib.get_close_matches(name[:80], known, 1)
    listed = ', '.join(map(repr, sorted(known)[:12])) or 'none'
    more = ', ...' if len(known) > 12 else ''
    hint = f'did you mean {close[0]!r}?' if close else f'known: {listed}{more}'
    return f'there is no {what} {name[:80]!r}; {hint}'
