"""Copies Nova's objects without the cost of a deep copy."""

from typing import Any, TypeVar

_T = TypeVar('_T')


def shallow(original: _T, /, **attributes: Any) -> _T:
    """A copy that shares everything but the attributes that are given.

    A versioned object keeps its field ``x`` in the attribute ``_obj_x``.
    Setting ``x`` on the copy would mark it as changed in the original too.
    """
    copied = object.__new__(type(original))
    vars(copied).update(vars(original), **attributes)
    return copied


def of_pci_stats(stats: Any) -> Any:
    """Nova changes only the list of pools, and their counts."""
    if stats is None:
        return None
    return shallow(stats, pools=[dict(pool) for pool in stats.pools])
