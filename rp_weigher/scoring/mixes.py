"""What a cloud's requests look like, and how often each kind comes."""

from collections.abc import Collection, Hashable, Iterable, Mapping
import dataclasses
import functools
import hashlib
import json
import math
from typing import Any, NamedTuple

KIND = 'rp-weigher-mix'
VERSION = 1

MAX_SHAPES = 128
MAX_NEEDS = 12
MAX_PIECES = 256  # of one shape
# With fewer requests than this, a mix says too little to go by.
ENOUGH_REQUESTS = 16
# For the hosts that are in no zone's aggregate.
DEFAULT_ZONE = '(default)'


class Piece(NamedTuple):
    """An amount that must come from one provider, some number of times."""

    resource_class: str
    amount: int
    times: int = 1
    # Traits of that provider.
    required: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()


class Shape(NamedTuple):
    pieces: tuple[Piece, ...]
    # Traits of the host.
    required: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    numa_nodes: int = 0

    def totals(self) -> dict[str, int]:
        totals: dict[str, int] = {}
        for name, amount, times, _, _ in self.pieces:
            totals[name] = totals.get(name, 0) + amount * times
        return totals


class Need(NamedTuple):
    """What some requests ask of a host, where only some hosts have it."""

    # Each class, and how much of it one server takes.
    amounts: tuple[tuple[str, int], ...]
    traits: tuple[str, ...] = ()
    # Empty if they name none.
    zone: str = ''
    # The share of the hosts that such a request could choose from.
    hosts: float = 1.0
    # No request has asked for it yet, but some hosts stand out by having it.
    is_guess: bool = False
    forbidden: tuple[str, ...] = ()
    # Of ``Host.metadata``.
    metadata: tuple[str, ...] = ()
    # They are under anti-affinity, and few hosts with room are left to spare.
    is_apart: bool = False
    # From 0 to 1: how far its hosts are left to it, for being small.
    priority: float = 0.0

    def admits(
        self,
        zone: str | None,
        traits: Collection[str],
        metadata: Collection[str],
    ) -> bool:
        """Whether a host with these could serve it, room aside."""
        if self.zone and self.zone != (zone or DEFAULT_ZONE):
            return False
        return not (self.traits or self.forbidden or self.metadata) or (
            all(trait in traits for trait in self.traits)
            and not any(trait in traits for trait in self.forbidden)
            and all(pair in metadata for pair in self.metadata)
        )

    def beyond(self, common: 'Need') -> 'Need':
        """Without the zone, traits and metadata that ``common`` has too."""
        return self._replace(
            zone='' if self.zone == common.zone else self.zone,
            traits=tuple(t for t in self.traits if t not in common.traits),
            metadata=tuple(
                pair for pair in self.metadata if pair not in common.metadata
            ),
        )

    @property
    def marks(self) -> list[str]:
        """What it asks of a host besides amounts, in words."""
        zone = [f'zone {self.zone}'] * bool(self.zone)
        forbidden = [f'no {trait}' for trait in self.forbidden]
        apart = ['anti-affinity'] * self.is_apart
        return [*zone, *self.traits, *forbidden, *self.metadata, *apart]

    @property
    def asks_for(self) -> list[str]:
        return self.marks + [name for name, _ in self.amounts]


class Size(NamedTuple):
    """How many hosts there are, and what they have in all."""

    hosts: float = 0
    cpus: float = 0
    memory: float = 0
    disk: float = 0


class Subset(NamedTuple):
    """The hosts that have something, beside those that lack it."""

    # A mark or a class, as in ``Need.asks_for``.
    name: str
    own: Size
    others: Size


@dataclasses.dataclass(frozen=True)
class Survey:
    """Which hosts stand out, as guesses that do not yet ask for room."""

    # It is replaced once a request can choose from more hosts than this. No
    # score depends on it, so it is left out of the caches' keys.
    hosts: float = dataclasses.field(repr=False, compare=False)
    # For each set of hosts, the likeliest first: what only those hosts have.
    subsets: tuple[tuple[Need, ...], ...]
    # For each scarce class that many hosts lack.
    devices: tuple[Need, ...]
    # What every host has, so that asking for it makes no host special. Nova
    # itself adds such traits to every request.
    common: Need
    # Scores depend on these only through the needs' priorities.
    sizes: tuple[Subset, ...] = dataclasses.field(repr=False)


_Weights = tuple[tuple[Shape, float], ...]


@dataclasses.dataclass(frozen=True)
class Mix:
    """Never changes, so what is derived from it can be kept in ``memo``."""

    # The commonest first.
    weights: _Weights
    memo: dict[Hashable, Any] = dataclasses.field(
        default_factory=dict, compare=False, repr=False
    )
    # The share of servers with no scarce device that land on hosts with some.
    bystanders: float = 1.0
    # Those that the fewest hosts can serve come first.
    needs: tuple[Need, ...] = ()

    @classmethod
    def of(
        cls,
        counts: Mapping[Shape, float],
        bystanders: float = 1.0,
        needs: Iterable[Need] = (),
    ) -> 'Mix':
        rounded = [(s, float(f'{n:.4g}')) for s, n in counts.items() if n > 0]
        rounded.sort(key=lambda item: (-item[1], item[0]))
        # However rare a class or a trait is, its commonest shape stays.
        firsts = {
            name: number
            for number, (shape, _) in reversed(list(enumerate(rounded)))
            for name in (*shape.totals(), *shape.required)
        }
        kept = dict.fromkeys([*sorted(firsts.values()), *range(len(rounded))])
        weights = tuple(rounded[n] for n in sorted(list(kept)[:MAX_SHAPES]))
        return cls(weights, bystanders=bystanders, needs=tuple(needs))

    @functools.cached_property
    def classes(self) -> frozenset[str]:
        return frozenset(
            p[0] for shape, _ in self.weights for p in shape.pieces
        )

    @functools.cached_property
    def requests(self) -> float:
        """How many it stands for."""
        return _total(self.weights)

    @functools.cached_property
    def id(self) -> str:
        """The same for the same mix, in any process."""
        text = json.dumps(self.weights)
        if self.bystanders != 1:
            text += str(self.bystanders)
        if self.needs:
            text += json.dumps(self.needs)
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def to_json(self) -> dict[str, Any]:
        needs = [_brief(n) | {'amounts': dict(n.amounts)} for n in self.needs]
        return {
            'format': KIND,
            'version': VERSION,
            **(
                {} if self.bystanders == 1 else {'bystanders': self.bystanders}
            ),
            **({'needs': needs} if needs else {}),
            'shapes': [
                _brief(shape)
                | {'pieces': list(map(_brief, shape.pieces)), 'weight': weight}
                for shape, weight in self.weights
            ],
        }


def distance(one: Mix, other: Mix) -> float:
    """From 0 to 1: the share of requests that differ.

    Those for a rare class are also compared by themselves: GPU servers may be
    few, but they alone decide what a GPU host can be used for.
    """
    pairs = [(one.weights, other.weights)]
    for name in one.classes | other.classes:
        ours, theirs = (
            tuple(item for item in mix.weights if name in item[0].totals())
            for mix in (one, other)
        )
        if 2 * _total(theirs) < _total(other.weights):
            pairs.append((ours, theirs))
    return max(_differing(*pair) for pair in pairs)


def _total(weights: _Weights) -> float:
    return math.fsum(weight for _, weight in weights)


def _differing(one: _Weights, other: _Weights) -> float:
    shares: dict[Shape, float] = {}
    for sign, weights in ((1, one), (-1, other)):
        total = _total(weights)
        for shape, weight in weights:
            shares[shape] = shares.get(shape, 0) + sign * weight / total
    return math.fsum(map(abs, shares.values())) / 2


def _brief(record: Piece | Shape | Need) -> dict[str, Any]:
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in record._asdict().items()
        if value != record._field_defaults.get(key)
    }
