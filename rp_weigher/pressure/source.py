"""What a plugin in ``rp_weigher.pressure_sources`` provides."""

import abc
from collections.abc import Callable
import dataclasses
import math

from oslo_config import cfg
from oslo_log import log as logging

from rp_weigher.scoring import names
from rp_weigher.scoring import policy

LOG = logging.getLogger(__name__)

# Each measure, and the trait that it sets. All are percentages.
MEASURES = {
    trait.removeprefix('PRESSURE_').lower(): names.canonical(trait)
    for trait in policy.PRESSURE_TRAITS
}
MEASURES['network_drops'] = MEASURES['network']
TRAITS = frozenset(MEASURES.values())
# The measures of load: over all of a host's CPUs, and over its shared ones.
LOAD, SHARED_LOAD = 'load', 'shared_load'

# Drops are a share of at least this many packets a second. An idle link
# drops stray LLDP and STP frames, which may be most of what it receives.
PACKET_RATE_FLOOR = 1000
# io_uring counts as waiting for I/O while it idles, so disk pressure is held
# to the time that a disk was busy. NFS counts as busy this long for each call.
NFS_CALL_SECONDS = 0.01


@dataclasses.dataclass
class Readings:
    """One look at the hosts. What could not be measured is left out."""

    # Host name, then measure.
    values: dict[str, dict[str, float]] = dataclasses.field(
        default_factory=dict
    )
    # Each is logged once while it lasts. An error makes --once fail.
    warnings: list[str] = dataclasses.field(default_factory=list)
    errors: list[str] = dataclasses.field(default_factory=list)
    # By host name: another to try, if no provider has that one.
    other_names: dict[str, str] = dataclasses.field(default_factory=dict)

    def add(self, host: str, measure: str, value: float) -> None:
        """Record a value. The highest wins; NaN and infinity are no value."""
        if math.isfinite(value):
            known = self.values.setdefault(host, {})
            known[measure] = max(value, known.get(measure, value))


class Source(abc.ABC):
    # Whether it speaks for every host, or for ``[DEFAULT] host`` alone.
    covers_fleet = False
    # Whether it can tell a mean over the past.
    has_history = False

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        """Raise ``exceptions.ConfigError`` if an option cannot be used."""
        self.conf = conf

    @abc.abstractmethod
    def read(self) -> Readings:
        """Measure now."""

    def read_load(self, seconds: float | None) -> Readings:
        """Now, or with ``has_history`` the mean of the last ``seconds``."""
        return Readings()


def guarded(read: Callable[[], Readings]) -> Readings:
    try:
        return read()
    except Exception as error:
        # A broken plugin is a lack of metrics, which must still expire.
        LOG.debug('The source failed', exc_info=True)
        return Readings(errors=[f'the source failed: {error!r}'])
