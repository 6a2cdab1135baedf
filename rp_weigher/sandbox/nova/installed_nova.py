"""Asks the Nova that is installed here about itself, and about aliases."""

from collections.abc import Iterator, Sequence
import contextlib
import dataclasses
from typing import Any

from nova import exception as nova_exception
from nova import objects
import nova.conf
from nova.pci import request as pci_request
from nova.pci import stats

from rp_weigher.cloud.data import PciPool
from rp_weigher.nova_plugin.compat import compatibility
from rp_weigher.sandbox import internals
from rp_weigher.sandbox.compute import compute_nodes


def problems() -> list[str]:
    """What the scheduler would log at its start."""
    objects.register_all()
    found = compatibility.loop_problem(), compatibility.prediction_problem()
    return [problem for problem in found if problem]


def alias_requests(name: str, lines: Sequence[str], in_placement: bool) -> Any:
    """For one device of the alias. Raises ValueError, with Nova's words."""
    objects.register_all()
    specs = {'pci_passthrough:alias': f'{name}:1'}
    try:
        with _aliases(lines, in_placement):
            return pci_request.get_pci_requests_from_flavor(
                objects.Flavor(extra_specs=specs)
            ).requests
    except nova_exception.NovaException as error:
        raise ValueError(' '.join(str(error).split())) from None


def matches(requests: Any, pool: PciPool) -> bool:
    """Whether Nova would give them a device of this pool, if one were free."""
    free = compute_nodes.pool(dataclasses.replace(pool, count=1))
    pools = stats.PciDeviceStats(None, [free])
    return bool(pools.support_requests(requests, provider_mapping=None))


@contextlib.contextmanager
def _aliases(lines: Sequence[str], in_placement: bool) -> Iterator[None]:
    conf = nova.conf.CONF
    with contextlib.ExitStack() as stack:
        stack.callback(internals.forget_aliases)
        for section, name, value in (
            ('pci', 'alias', list(lines)),
            ('filter_scheduler', 'pci_in_placement', in_placement),
        ):
            conf.set_override(name, value, section)
            stack.callback(conf.clear_override, name, section)
        internals.forget_aliases()
        yield
