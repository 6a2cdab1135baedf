"""How each strategy scores one resource class, from 0 to 1."""

from collections.abc import Callable

from rp_weigher.scoring.policy import BALANCE, PACK, SPREAD

# From the amount requested, the capacity, and the amount in use.
Strategy = Callable[[int, int, int], float]


def spread(requested: int, capacity: int, used: int) -> float:
    """1 - requested / free"""
    free = capacity - used
    return 1 - requested / free if free > requested else 0.0


def pack(requested: int, capacity: int, used: int) -> float:
    """The share in use once the server is there."""
    after = used + requested
    return after / capacity if after < capacity else 1.0


def balance(requested: int, capacity: int, used: int) -> float:
    """The share still free once the server is there."""
    return 1 - pack(requested, capacity, used)


BY_NAME: dict[str, Strategy] = {
    SPREAD: spread,
    BALANCE: balance,
    PACK: pack,
}
