"""Draws a topology as text."""

import collections
from collections.abc import Iterator

from rp_weigher.pcie import address
from rp_weigher.pcie import grouping
from rp_weigher.pcie import topology


def draw(host: topology.Topology, result: grouping.Grouping) -> Iterator[str]:
    """Yield lines. Ports are elided, leaving switches and endpoints."""
    notes = {name: f'left out: {why}' for name, why in result.left_out.items()}
    for group in result.groups:
        notes.update(dict.fromkeys(group.addresses, f'group {group.name}'))

    children: dict[topology.Path, set[str]] = collections.defaultdict(set)
    for function in host.functions.values():
        if not function.is_bridge:
            steps = (
                function.path[0],
                *host.switches_above(function.path),
                function.address,
            )
            for depth, step in enumerate(steps):
                children[steps[:depth]].add(step)

    def label(name: str) -> str:
        if name in host.switches:
            return f'switch {name}'
        function = host.functions[name]
        parts = [name, function.model]
        if function.numa_node is not None:
            parts.append(f'node {function.numa_node}')
        if function.physical_function:
            parts.append(f'VF of {function.physical_function}')
        if name in notes:
            parts.append(notes[name])
        return '  '.join(parts)

    def branch(path: topology.Path, indent: str) -> Iterator[str]:
        names = sorted(children[path], key=address.sort_key)
        for name in names:
            last = name == names[-1]
            yield f'{indent}{"`-" if last else "|-"} {label(name)}'
            yield from branch(
                (*path, name), indent + ('   ' if last else '|  ')
            )

    for root in sorted(children[()], key=address.sort_key):
        yield root
        yield from branch((root,), '')
