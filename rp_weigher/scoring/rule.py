"""The base class of scoring rules."""

import abc
from collections.abc import Iterable, Sequence
import enum
import math
from typing import Any, ClassVar

from rp_weigher.scoring import model
from rp_weigher.scoring.policy import Policy


class Reads(enum.Enum):
    """How much of a candidate a rule looks at."""

    #: Only ``candidate.host`` and ``candidate.traits()``.
    HOST = enum.auto()
    #: Also the amounts taken, and the inventories and traits of their
    #: providers; but not which of two identical providers is taken.
    AMOUNTS = enum.auto()
    #: All of it.
    CANDIDATE = enum.auto()


class Facts(enum.Flag):
    """What a rule, filter or weigher reads, and so what may be cached.

    The tools give one answer to all hosts with the same ``SETTINGS`` and
    ``RESOURCES``, unless something reads more of a host than those.
    """

    NOTHING = 0
    #: A host's aggregates, hypervisor and service, which no boot changes.
    SETTINGS = enum.auto()
    #: Its providers with their usage and traits, NUMA nodes and PCI pools; the
    #: memory that it has reported, its failed builds and its ``server_limit``.
    RESOURCES = enum.auto()
    #: Names, UUIDs, addresses, and all else that tells identical hosts or
    #: identical devices apart.
    IDENTITY = enum.auto()
    #: Which servers are on it.
    SERVERS = enum.auto()
    #: Only which of them are in the request's server group.
    GROUP_MEMBERS = enum.auto()
    #: Only how many there are.
    SERVER_COUNT = enum.auto()
    #: How many builds are in progress there.
    BUILDS = enum.auto()
    #: Any other figure of a HostState that a boot changes.
    USAGE = enum.auto()
    #: The request's project.
    PROJECT = enum.auto()
    #: Which image the request has.
    IMAGE = enum.auto()
    #: What ``request.load`` expects of it.
    LOAD = enum.auto()
    ANYTHING = (
        SETTINGS
        | RESOURCES
        | IDENTITY
        | SERVERS
        | GROUP_MEMBERS
        | SERVER_COUNT
        | BUILDS
        | USAGE
        | PROJECT
        | IMAGE
        | LOAD
    )


class Matters(enum.IntEnum):
    """How readily a preference is given up; the highest last."""

    #: It only settles ties, which shuffling may unsettle.
    TIE = enum.auto()
    #: ``host_subset_size`` may give it up.
    CAPACITY = enum.auto()
    #: It keeps room for other requests. ``host_subset_size`` may give it up.
    ROOM = enum.auto()
    #: It fills devices, so it is given up when requests race for them.
    PACKING = enum.auto()
    #: We assume it, and give it up in a race only for a host with room.
    ASSUMED = enum.auto()
    #: An operator or a tenant asked for it.
    ASKED = enum.auto()


class Rule(abc.ABC):
    """One preference. Register it in the ``rp_weigher.rules`` namespace.

    A rule is built once for each request and policy, then asked about many
    candidates. It must do no I/O, and needs no cache of its own.
    """

    #: Points on Nova's scale for a score of 1.
    worth: ClassVar[float] = 1.0

    #: Set this if the score stays the same when request groups that ask for
    #: the same thing swap providers. Such candidates are then scored once.
    symmetric: ClassVar[bool] = False

    #: Candidates that differ only in what it does not read are scored once.
    reads: Reads = Reads.CANDIDATE

    #: When Nova scatters servers, or needs another host, this says how
    #: readily the preference is given up.
    matters: Matters = Matters.ASKED

    #: Set this if it must come before the prices on room. Where it applies,
    #: they then level off, and cost a host at most half this rule's worth.
    outweighs_room: ClassVar[bool] = False

    #: What it reads of a host. A subclass does not inherit this, as it may
    #: read more than its parent.
    facts: ClassVar[Facts] = Facts.ANYTHING

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.facts = vars(cls).get('facts', Facts.ANYTHING)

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

    def detail(self, candidate: model.Candidate) -> str:
        """More words, for two hosts whose reasons read the same."""
        return ''

    def survey(
        self, hosts: Sequence[Sequence[model.Candidate]]
    ) -> Iterable[str] | None:
        """Sees every host's candidates, once for each server, before scoring.

        Only a rule that compares hosts with each other needs it. It may
        return the UUIDs of hosts whose earlier scores no longer hold.
        """
        return None

    def stale_after(self, claimed: model.Candidate) -> Iterable[str]:
        """The UUIDs of the hosts to score again for the next server.

        Hosts whose inventories the claim changed are scored again anyway.
        """
        return ()


class Combined(Rule):
    """Several preferences that share a name, a worth and a multiplier."""

    preferences: ClassVar[Sequence[type[Rule]]] = ()

    def __init__(self, request: model.Request, policy: Policy) -> None:
        super().__init__(request, policy)
        wanted = self.preferences if self._is_needed() else ()
        built = [each(request, policy) for each in wanted]
        self.parts = [part for part in built if part.applies()]

    def _is_needed(self) -> bool:
        """If it is not, no time goes into building the parts."""
        return True

    def applies(self) -> bool:
        return bool(self.parts)

    def score(self, candidate: model.Candidate) -> float:
        return math.fsum([part.score(candidate) for part in self.parts])

    def reason(self, candidate: model.Candidate) -> str:
        reasons = [part.reason(candidate) for part in self.parts]
        return ', '.join(filter(None, reasons))
