"""A cheap stand-in for a copy of one of Nova's objects."""

from typing import Any


class Overlay:
    """Reads as the object does, but for the attributes that are given."""

    def __init__(self, under: Any, /, **attributes: Any) -> None:
        vars(self).update(attributes, _under=under)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._under, name)

    def __contains__(self, name: str) -> bool:
        return name in self._under


class StandIn(Overlay):
    """Also has the object's class, by which Nova's log names it."""

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        return type(self._under)
