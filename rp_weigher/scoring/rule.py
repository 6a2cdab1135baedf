"""The base class of scoring rules."""

import abc
from typing import ClassVar

from rp_weigher.scoring import model
from rp_weigher.scoring.policy import Policy


class Rule(abc.ABC):
    """One preference. Register it in the ``rp_weigher.rules`` namespace.

    A rule is built once for each request and policy, then asked about many
    candidates. Its score must depend on nothing else, and it must do no I/O.
    """

    #: Points on Nova's scale for a score of 1.
    worth: ClassVar[float] = 1.0

    #: Set this if the score stays the same when request groups that ask for
    #: the same thing swap providers. Such candidates are then scored once.
    symmetric: ClassVar[bool] = False

    def __init__(self, request: model.Request, policy: Policy) -> None:
        self.request = request
        self.policy = policy

    def applies(self) -> bool:
        """False when every candidate of this request would score 0."""
        return True

    @abc.abstractmethod
    def score(self, candidate: model.Candidate) -> float:
        """Higher wins. Aim for a range of about 1."""

    def reason(self, candidate: model.Candidate) -> str:
        """A few words on the score, for people."""
        return ''
