"""``plan empty``: no server is left on these hosts."""

from collections.abc import Sequence

import numpy as np

from rp_weigher.planner.desk import Desk
from rp_weigher.planner.plan import Plan
from rp_weigher.sandbox.migration import vacating
from rp_weigher.sandbox.migration.relocation import Taste


def plan(desk: Desk, names: Sequence[str]) -> Plan:
    """``names`` are of hosts and aggregates. Raises Error."""
    board, hosts = desk.board, desk.bench.hosts_named(names)

    def left() -> int:
        return int(board.population()[hosts].sum())

    desk.watch(
        {'Servers on those hosts': left, 'Empty hosts': desk.empty_hosts}
    )
    vacating.vacate(desk.mover, hosts, desk.moves_left)
    if not left():
        return desk.plan()
    closed = np.isin(board.hosts, hosts)
    pieces = [p for host in hosts for _, p in sorted(board.on[host].items())]
    stuck = desk.why_stuck(pieces, Taste(closed))
    shortfall = f'servers left on those hosts: {left()}'
    if strangers := board.strangers[hosts].sum():
        shortfall += f', of which the cloud file does not list {strangers}'
    return desk.plan(shortfall, stuck)
