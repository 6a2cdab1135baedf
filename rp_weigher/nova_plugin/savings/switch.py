"""Checks each saving at start, and turns it on for the requests it suits."""

from collections.abc import Callable, Iterable, Iterator
import contextvars
import functools
from typing import Any, NamedTuple

from nova.pci import stats
from nova.scheduler import host_manager
from nova.scheduler.filters import numa_topology_filter
from nova.scheduler.filters import pci_passthrough_filter
from oslo_log import log as logging

from rp_weigher.nova_plugin import fingerprints
from rp_weigher.nova_plugin import internals
from rp_weigher.nova_plugin.savings import filters
from rp_weigher.nova_plugin.savings import topologies

LOG = logging.getLogger(__name__)


class Saving(NamedTuple):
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


SAVINGS = (
    Saving(
        'remembering NUMA topologies',
        host_manager.HostState,
        '_update_from_compute_node',
        'self compute',
        topologies.update_from_compute_node,
        probe=topologies.changes_made_by_nova,
        shares_objects=True,
    ),
    Saving(
        'shortening NUMATopologyFilter',
        numa_topology_filter.NUMATopologyFilter,
        'host_passes',
        'self host_state spec_obj',
        filters.numa_host_passes,
        is_fingerprinted=True,
    ),
    Saving(
        'shortening PciPassthroughFilter',
        pci_passthrough_filter.PciPassthroughFilter,
        'host_passes',
        'self host_state spec_obj',
        filters.pci_host_passes,
        is_fingerprinted=True,
    ),
    Saving(
        'copying only the PCI pools',
        stats.PciDeviceStats,
        'support_requests',
        'self requests provider_mapping numa_cells',
        filters.support_requests,
        is_fingerprinted=True,
    ),
)

# The titles of the savings that this request makes.
ACTIVE = contextvars.ContextVar[frozenset[str]]('savings', default=frozenset())


def install(savings: Iterable[Saving]) -> None:
    """One that does not suit this Nova stays off."""
    for saving in savings:
        if not internals.is_wrapped(saving.owner, saving.method) and passes(
            saving.title, functools.partial(_differences, saving)
        ):
            wrapper = functools.partial(_if_active, saving)
            internals.wrap_one(saving.owner, saving.method, wrapper)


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


def suitable(
    savings: Iterable[Saving], has_foreign_code: bool
) -> frozenset[str]:
    return frozenset(
        saving.title
        for saving in savings
        if not (has_foreign_code and saving.shares_objects)
    )


def _differences(saving: Saving) -> Iterator[str]:
    functions = {saving.method: (saving.owner, saving.parameters)}
    if changed := list(internals.changed(functions)):
        yield from changed
        return
    if saving.is_fingerprinted:
        name = f'{saving.owner.__name__}.{saving.method}'
        method = getattr(saving.owner, saving.method)
        if difference := fingerprints.difference(name, method):
            yield difference
    yield from saving.probe()


def _if_active(
    saving: Saving,
    nova: Callable[..., Any],
    self: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    # A subclass may count on what is spared.
    if type(self) is saving.owner and saving.title in ACTIVE.get():
        return saving.wrapper(nova, self, *args, **kwargs)
    return nova(self, *args, **kwargs)
