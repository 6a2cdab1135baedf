"""Prefers the host that suits the strategy, then the plainest host."""

from rp_weigher.scoring import rule
from rp_weigher.scoring.rules.capacity import against_spreading
from rp_weigher.scoring.rules.capacity import by_class
from rp_weigher.scoring.rules.capacity import least_stranded
from rp_weigher.scoring.rules.capacity import plainest
from rp_weigher.scoring.rules.capacity import reference


class CapacityRule(rule.Combined):
    """The strategy decides which one of the first three applies."""

    symmetric = True
    facts = rule.Facts.RESOURCES
    preferences = (
        by_class.ByClass,
        least_stranded.LeastStranded,
        reference.Reference,
        against_spreading.AgainstSpreading,
        plainest.Plainest,
    )
