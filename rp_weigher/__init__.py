"""Ranks Nova's hosts and devices on everything Placement knows.

Both names here are for ``[filter_scheduler] weight_classes``. Nova is
imported only when one of them is used.
"""

from typing import Any


def all_weighers() -> list[type]:
    """The classes in the ``rp_weigher.weighers`` namespace."""
    from rp_weigher.conf import plugins

    return plugins.weighers()


def __getattr__(name: str) -> Any:
    if name == 'ResourceProviderWeigher':
        from rp_weigher.nova_plugin import weigher

        return weigher.ResourceProviderWeigher
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
