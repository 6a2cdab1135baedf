"""Tries each flavor on the emptied cloud, with Nova's own filters."""

from collections.abc import Iterable
import logging

from rp_weigher import exceptions
from rp_weigher.check import finding
from rp_weigher.check import flavors
from rp_weigher.cloud.data import Cloud, Flavor
from rp_weigher.conf import nova_conf
from rp_weigher.sandbox import workbench
from rp_weigher.sandbox.filters import causes
from rp_weigher.sandbox.nova import local_scheduler

LOG = logging.getLogger(__name__)

# These keep hosts for some projects or images, and a flavor may be for those.
_KEEPING_OPTIONS = (
    'limit_tenants_to_placement_aggregate',
    'enable_isolated_aggregate_filtering',
)
_KEEPING_FILTERS = 'AggregateMultiTenancyIsolation', 'IsolatedHostsFilter'


def check(
    conf: nova_conf.NovaConf, emptied: Cloud, tried: Iterable[Flavor]
) -> finding.Findings:
    """Raises Error if Nova cannot run with this configuration."""
    untried = []
    with workbench.opened(emptied, conf) as bench:
        bench.scheduler.leave_out(_KEEPING_FILTERS)
        for option in _KEEPING_OPTIONS:
            local_scheduler.CONF.set_override(option, False, 'scheduler')
        for flavor in tried:
            try:
                # Its root disk may be a volume.
                filtering = bench.filtering(flavor, is_bfv=True)
            except (exceptions.Error, ValueError) as error:
                untried.append(str(error))
                continue
            if why := causes.why_no_host(bench.fleet, filtering):
                yield finding.warning(
                    flavors.subject(flavor),
                    f'no host could boot it, even when empty: {why}',
                )
    for why in untried:
        LOG.warning('Not tried on the hosts: %s', exceptions.printable(why))
