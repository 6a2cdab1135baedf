"""Compares the CPU time a flavor books with the time libvirt lets it use.

The unit is microseconds of CPU time per second, so one host thread is
1,000,000 whatever ``quota:cpu_period`` each flavor has.
"""

from collections.abc import Mapping
import re

from rp_weigher import exceptions

_CLASS = 'CUSTOM_CPU_TIME_MICROSECONDS'
_REQUEST = re.compile(rf'resources[a-zA-Z0-9_-]{{0,64}}:{_CLASS}')
_PERIOD = 'quota:cpu_period'
_QUOTA = 'quota:cpu_quota'

_SECOND = 1_000_000
# The kernel's default period, and libvirt's least period and quota.
_DEFAULT_PERIOD = 100_000
_LEAST = 1_000


def find_mismatch(vcpus: int, extra_specs: Mapping[str, str]) -> str | None:
    """Say how a CPU-time request disagrees with the quota, if it does."""
    keys = sorted(filter(_REQUEST.fullmatch, extra_specs))
    if not keys:
        return None
    try:
        booked = sum(_read_integer(extra_specs, key) for key in keys)
        period, quota = _read_limit(extra_specs)
    except exceptions.SpecError as error:
        return str(error)

    # The quota is for each vCPU, and one vCPU cannot outrun the clock.
    usable = vcpus * _SECOND * min(quota or period, period) // period
    # The share of each vCPU may have been rounded either way.
    if not booked or abs(booked - usable) <= vcpus:
        return None

    limit = f'{_QUOTA}={quota} in a period of {period}' if quota else None
    message = (
        f'{" + ".join(keys)} books {booked} microseconds a second, but '
        f'{vcpus} vCPU(s) with {limit or f"no {_QUOTA}"} can use {usable}: '
        f'book {usable}'
    )
    fitting, rest = divmod(booked * period, max(vcpus, 1) * _SECOND)
    if _LEAST <= fitting <= period and not rest:
        message += f', or set {_QUOTA}={fitting}'
    return message


def _read_limit(extra_specs: Mapping[str, str]) -> tuple[int, int | None]:
    """Return the period, and the quota if there is one."""
    period = _read_integer(extra_specs, _PERIOD) or _DEFAULT_PERIOD
    quota = _read_integer(extra_specs, _QUOTA)
    if not _LEAST <= period <= _SECOND:
        raise exceptions.SpecError(
            f'{_PERIOD}={period} is refused by libvirt: use {_LEAST} to '
            f'{_SECOND}'
        )
    if 0 < quota < _LEAST:
        raise exceptions.SpecError(
            f'{_QUOTA}={quota} is refused by libvirt: use {_LEAST} or more'
        )
    return period, quota if quota > 0 else None


def _read_integer(extra_specs: Mapping[str, str], key: str) -> int:
    value = extra_specs.get(key, '0')
    try:
        return int(value)
    except ValueError:
        raise exceptions.SpecError(
            f'{key}={value!r} is not valid: use a whole number of microseconds'
        ) from None
