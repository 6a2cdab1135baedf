"""Checks each speed-up at start, and turns it on where a request suits."""

from collections.abc import Callable, Iterable, Iterator
import contextvars
import functools
from typing import Any, NamedTuple

from oslo_log import log as logging

from rp_weigher.nova_plugin.compat import fingerprints
from rp_weigher.nova_plugin.compat import internals

LOG = logging.getLogger(__name__)


class Optimization(NamedTuple):
    """A method of Nova's, and a cheaper way to run it."""

    title: str
    owner: Any
    method: str
    parameters: str
    # It gets the method as its first argument.
    wrapper: Callable[..., Any]
    # Whether the wrapper counts on how the method's own code works.
    is_fingerprinted: bool = False
    probe: Callable[[], Iterable[str]] = tuple
    # Whether code from outside Nova could spoil it for other requests.
    shares_objects: bool = False


# None while all are off. Otherwise, whether this request's scheduler has a
# filter or weigher from outside Nova.
_BESIDE_FOREIGN_CODE = contextvars.ContextVar[bool | None](
    'beside foreign code', default=None
)


def install(optimizations: Iterable[Optimization]) -> None:
    """One that does not suit this Nova stays off."""
    for optimization in optimizations:
        if not internals.is_wrapped(
            optimization.owner, optimization.method
        ) and passes(
            optimization.title, functools.partial(_differences, optimization)
        ):
            wrapper = functools.partial(_if_active, optimization)
            internals.wrap_one(
                optimization.owner, optimization.method, wrapper
            )


def passes(title: str, check: Callable[[], Iterable[str]]) -> bool:
    """``check`` lists how this Nova differs. If it does, one line says so."""
    try:
        differences = list(check())
    except Exception as error:
        differences = [repr(error)]
    if differences:
        LOG.warning(
            'rp-weigher is not %s on this Nova, so requests take longer: %s',
            title,
            '; '.join(differences),
        )
    return not differences


def turn_on(has_foreign_code: bool) -> None:
    """Until the current ``contextvars`` context is left."""
    _BESIDE_FOREIGN_CODE.set(has_foreign_code)


def _differences(optimization: Optimization) -> Iterator[str]:
    owner, name = optimization.owner, optimization.method
    if changed := [
        *internals.changed({name: (owner, optimization.parameters)})
    ]:
        yield from changed
        return
    if optimization.is_fingerprinted:
        yield from fingerprints.changes(owner, [name])
    yield from optimization.probe()


def _if_active(
    optimization: Optimization,
    nova: Callable[..., Any],
    self: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    is_foreign = _BESIDE_FOREIGN_CODE.get()
    if (
        is_foreign is not None
        and not (is_foreign and optimization.shares_objects)
        # A subclass may count on what is spared.
        and type(self) is optimization.owner
    ):
        return optimization.wrapper(nova, self, *args, **kwargs)
    return nova(self, *args, **kwargs)
