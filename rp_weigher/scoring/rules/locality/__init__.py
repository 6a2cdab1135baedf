"""Prefers devices near the guest and near each other, and even nodes."""

from rp_weigher.scoring import rule
from rp_weigher.scoring.rules.locality import even_nodes
from rp_weigher.scoring.rules.locality import near_each_other
from rp_weigher.scoring.rules.locality import near_guest


class LocalityRule(rule.Combined):
    worth = 100.0
    symmetric = True
    facts = rule.Facts.RESOURCES
    preferences = (
        near_guest.NearGuest,
        near_each_other.NearEachOther,
        even_nodes.EvenNodes,
    )
