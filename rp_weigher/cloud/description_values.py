"""Values that several sections of a description have."""

from collections.abc import Collection, Iterable, Iterator
import contextlib

from rp_weigher import exceptions
from rp_weigher.cloud.data import Json


@contextlib.contextmanager
def within(what: str, name: str) -> Iterator[None]:
    """Says in which entry a ValueError is."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f'{what} {name!r}: {error}') from None


def names_of(entry: Json) -> list[str]:
    """With ``count: N``, NAME-1 to NAME-N."""
    if 'count' not in entry:
        return [entry['name']]
    return [f'{entry["name"]}-{n + 1}' for n in range(int(entry['count']))]


def texts(values: Json) -> dict[str, str]:
    return {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in values.items()
    }


def known(what: str, name: str, names: Collection[str]) -> str:
    if name not in names:
        raise ValueError(exceptions.no_such(what, name, names))
    return name


def physical_networks(
    given: Iterable[str], names: Collection[str]
) -> tuple[str, ...]:
    """Of SR-IOV ports. ``names`` are the cloud's."""
    asked = sorted(name.strip() for name in given)
    if asked and not names:
        raise ValueError(
            'sriov_ports needs hosts whose devices have a physical_network: '
            'describe those, or take the snapshot with --from-database'
        )
    return tuple(known('physical network', name, names) for name in asked)


def load(entry: Json, most: float) -> float | None:
    if entry.get('load', 0) > most:
        raise ValueError('give load as a share, such as 0.35 for 35%')
    return float(entry['load']) if 'load' in entry else None
