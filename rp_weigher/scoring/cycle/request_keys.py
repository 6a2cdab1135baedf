"""Keys that are equal for like requests, and for their like candidates.

Nova names each PCI request, and so its groups, with a new UUID. A key has a
number in its place.
"""

from collections.abc import Iterable, Mapping, Sequence
import sys

from rp_weigher.scoring import model
from rp_weigher.scoring.allocation_requests import AllocationRequest

_UUID_LENGTH = 36


class RequestKeys:
    def __init__(self, request: model.Request) -> None:
        names = [pci.port or '' for pci in request.pci_requests]
        names += [group.origin for group in request.groups.values()]
        self._uuids = [n for n in names if len(n) == _UUID_LENGTH]
        self._suffixes = sorted(request.groups, key=self.of)

    def of(self, facts: object, uuids: Iterable[str] = ()) -> str:
        """``facts`` must show all that it holds in its ``repr``."""
        text = repr(facts)
        for number, uuid in enumerate(dict.fromkeys([*self._uuids, *uuids])):
            text = text.replace(uuid, f'\0{number}\0')
        return text

    def of_candidates(self, held: Sequence[AllocationRequest]) -> list[str]:
        keys = []
        for candidate in held:
            mappings: Mapping[str, list[str]] = candidate['mappings']
            providers = []
            for suffix in self._suffixes:
                providers += mappings[suffix]
            # Only the allocations say which of a group's gives which class.
            if len(providers) > len(mappings):
                providers.append(repr(candidate['allocations']))
            # Many kinds of request then share one string.
            keys.append(sys.intern(' '.join(providers)))
        return keys
