"""Parses a host's NUMA topology again only when its text has changed."""

import collections
from collections.abc import Callable
import json
import threading
from typing import Any, TypeVar

from nova import objects

from rp_weigher.nova_plugin.compat.optimizations import copies

# Each takes about 15 kB. A deleted host is forgotten only past this.
MAX_HOSTS = 20_000
# Kinds of hardware whose lists of CPUs are held once for all their hosts.
MAX_LAYOUTS = 256

# The fields of a NUMACell that no server changes.
_LAYOUT = 'cpuset', 'pcpuset', 'siblings'
# Only a topology that nobody changes has this attribute.
_FACTS = '_rp_weigher_facts'

_Fact = TypeVar('_Fact')


class Topologies:
    """Requests share what it returns, so nobody may change that."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By compute node: the text, and what it says.
        self._known = collections.OrderedDict[str, tuple[str, Any]]()
        self._layouts: dict[str, Any] = {}

    def parsed(self, uuid: str, text: str) -> Any:
        known = self._known.get(uuid)
        if known and known[0] == text:
            return known[1]
        topology = self._parse(text)
        vars(topology)[_FACTS] = {}
        with self._lock:
            self._known[uuid] = text, topology
            self._known.move_to_end(uuid)
            if len(self._known) > MAX_HOSTS:
                self._known.popitem(last=False)
        return topology

    def _parse(self, text: str) -> Any:
        """The sets of CPUs would be most of the time, and of the memory."""
        stored, layouts = json.loads(text), []
        for cell in stored['nova_object.data']['cells']:
            fields = cell['nova_object.data']
            own = {name: fields[name] for name in _LAYOUT if name in fields}
            key = repr(own)
            if known := self._layouts.get(key):
                fields.update(dict.fromkeys(own, ()))
            layouts.append((key, known))
        topology = objects.NUMATopology.obj_from_primitive(stored)
        if len(self._layouts) >= MAX_LAYOUTS:
            self._layouts = {}
        for cell, (key, known) in zip(topology.cells, layouts, strict=True):
            if known:
                vars(cell).update(known)
            else:
                # A versioned object keeps its field x in _obj_x.
                self._layouts[key] = {
                    f'_obj_{name}': getattr(cell, name)
                    for name in _LAYOUT
                    if name in cell
                }
        return topology


_TOPOLOGIES = Topologies()


def derived(topology: Any, derive: Callable[[Any], _Fact]) -> _Fact:
    """``derive(topology)``, worked out once if it is a remembered one."""
    facts: dict[object, _Fact] = vars(topology).get(_FACTS, {})
    if derive not in facts:
        facts[derive] = derive(topology)
    return facts[derive]


def update_from_compute_node(
    nova: Callable[..., None], self: Any, compute: Any
) -> None:
    text = compute.numa_topology if 'numa_topology' in compute else None
    if not text:
        return nova(self, compute)
    before = self.pci_stats
    nova(self, copies.shallow(compute, _obj_numa_topology=None))
    # Nova ignores a node that has not reported its usage yet.
    if self.pci_stats is not before:
        self.numa_topology = _TOPOLOGIES.parsed(compute.uuid, text)
        self.pci_stats.numa_topology = self.numa_topology
