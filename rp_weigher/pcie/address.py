"""PCI addresses, and the patterns that select them."""

from collections.abc import Mapping
import dataclasses
import re

# Domains behind Intel VMD have five digits.
ADDRESS = re.compile(r'([0-9a-f]{4,8}):([0-9a-f]{2}):([0-9a-f]{2})\.([0-7])')

_FIELDS = ('domain', 'bus', 'slot', 'function')
_WIDTHS = (4, 2, 2, 1)
_LIMITS = (0xFFFFFFFF, 0xFF, 0x1F, 0x7)

# One value, a regular expression, or None for any.
_Field = str | re.Pattern[str] | None


def split(address: str) -> list[str]:
    """Return the domain, bus, slot and function."""
    return address.replace('.', ':').split(':')


def sort_key(address: str) -> tuple[int, str]:
    return len(address), address


def as_identifier(address: str) -> str:
    return '_'.join(split(address))


@dataclasses.dataclass(frozen=True)
class Pattern:
    """Selects addresses in either notation of Nova's ``device_spec``."""

    fields: tuple[_Field, ...] = (None, None, None, None)

    @classmethod
    def from_glob(cls, text: str) -> 'Pattern':
        """Parse ``[[domain:]bus:]slot[.function]``; any part may be ``*``."""
        head, _, function = text.partition('.')
        parts = [*head.split(':'), function]
        if len(parts) > len(_FIELDS):
            raise ValueError(f'{text!r} is not a PCI address')
        parts = ['*'] * (len(_FIELDS) - len(parts)) + parts
        fields: list[_Field] = []
        for part, width, limit in zip(parts, _WIDTHS, _LIMITS, strict=True):
            if part.strip() in ('', '*'):
                fields.append(None)
            elif _is_hex(part.strip()) and int(part, 16) <= limit:
                fields.append(f'{int(part, 16):0{width}x}')
            else:
                raise ValueError(f'{text!r} is not a PCI address')
        return cls(tuple(fields))

    @classmethod
    def from_regexes(cls, regexes: Mapping[str, str]) -> 'Pattern':
        fields: list[_Field] = []
        for name, width in zip(_FIELDS, _WIDTHS, strict=True):
            text = regexes.get(name, '.*')
            try:
                regex = re.compile(text)
            except (re.error, TypeError):
                raise ValueError(
                    f'{name} {text!r} is not a regular expression'
                ) from None
            if text == '.*':
                fields.append(None)
            elif len(text) == width and _is_hex(text):
                fields.append(text)
            else:
                fields.append(regex)
        return cls(tuple(fields))

    @property
    def is_any(self) -> bool:
        return not any(self.fields)

    @property
    def is_single(self) -> bool:
        """Whether it names a bus, a slot and a function."""
        return all(isinstance(field, str) for field in self.fields[1:])

    def matches(self, address: str) -> bool:
        return all(map(_agree, self.fields, split(address)))

    def meets(self, other: 'Pattern') -> bool:
        """Whether some address could match both."""
        return all(map(_agree, self.fields, other.fields))


def _is_hex(text: str) -> bool:
    return re.fullmatch(r'(0x)?[0-9a-f]+', text, re.IGNORECASE) is not None


def _agree(one: _Field, other: _Field) -> bool:
    if isinstance(one, str) and isinstance(other, re.Pattern):
        one, other = other, one
    if not isinstance(other, str) or one is None:
        return True
    return one == other if isinstance(one, str) else bool(one.match(other))
