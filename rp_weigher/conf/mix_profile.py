"""Reads a mix of requests, as ``Mix.to_json`` gives it."""

from typing import Any

from rp_weigher import exceptions
from rp_weigher.documents import json_file
from rp_weigher.documents import schema
from rp_weigher.scoring import mixes

MAX_MIB = 4

_FIX = 'make it with "rp-weigher simulate --save-profile"'
_TRAITS = schema.list_of(schema.TEXT, 0, 1000)
_SHARE = {**schema.NUMBER, 'minimum': 0, 'maximum': 1}
_PIECE = schema.record(
    'resource_class amount',
    resource_class=schema.TEXT,
    amount=schema.whole(1, 2**31),
    times=schema.whole(1, 2**31),
    required=_TRAITS,
    forbidden=_TRAITS,
)
_SHAPE = schema.record(
    'pieces weight',
    pieces=schema.list_of(_PIECE, 1, mixes.MAX_PIECES),
    weight={**schema.POSITIVE, 'minimum': 1e-9},
    required=_TRAITS,
    forbidden=_TRAITS,
    numa_nodes=schema.whole(0, 2**31),
)
_NEED = schema.record(
    'amounts hosts',
    amounts=schema.map_of(schema.whole(1, 2**62)),
    traits=_TRAITS,
    forbidden=_TRAITS,
    metadata=_TRAITS,
    zone=schema.TEXT,
    is_apart=schema.SWITCH,
    priority=_SHARE,
    hosts={**schema.POSITIVE, 'maximum': 1},
)
_MIX = schema.record(
    'version shapes',
    bystanders=_SHARE,
    needs=schema.list_of(_NEED, 0, mixes.MAX_NEEDS),
    version={'const': 1},
    shapes=schema.list_of(_SHAPE, 1, mixes.MAX_SHAPES),
)


def load(path: str) -> mixes.Mix:
    document = json_file.load(path, MAX_MIB, _FIX)
    with exceptions.naming(path):
        return from_json(document)


def from_json(document: Any) -> mixes.Mix:
    """Raises ValueError."""
    if not isinstance(document, dict) or document.get('format') != mixes.KIND:
        raise ValueError(f'it is not a mix of requests: {_FIX}')
    schema.refuse_newer(document, 'mix', mixes.VERSION)
    schema.check(document, _MIX)
    counts: dict[mixes.Shape, float] = {}
    for item in document['shapes']:
        pieces = tuple(
            mixes.Piece(
                piece['resource_class'],
                int(piece['amount']),
                int(piece.get('times', 1)),
                *_traits(piece),
            )
            for piece in item['pieces']
        )
        nodes = int(item.get('numa_nodes', 0))
        shape = mixes.Shape(pieces, *_traits(item), nodes)
        counts[shape] = counts.get(shape, 0) + item['weight']
    needs = (
        mixes.Need(
            tuple(sorted((c, int(n)) for c, n in need['amounts'].items())),
            tuple(need.get('traits', ())),
            need.get('zone', ''),
            float(need['hosts']),
            forbidden=tuple(need.get('forbidden', ())),
            metadata=tuple(need.get('metadata', ())),
            is_apart=need.get('is_apart', False),
            priority=float(need.get('priority', 0)),
        )
        for need in document.get('needs', ())
    )
    return mixes.Mix.of(counts, float(document.get('bystanders', 1)), needs)


def _traits(item: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return tuple(item.get('required', ())), tuple(item.get('forbidden', ()))
