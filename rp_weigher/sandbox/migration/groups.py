"""What a server's group allows it and wishes for it, host by host."""

import dataclasses

import numpy as np

from rp_weigher.sandbox.counting.bins import Ints
from rp_weigher.sandbox.counting.bins import Mask
from rp_weigher.sandbox.migration.board import Board
from rp_weigher.sandbox.migration.board import Piece
from rp_weigher.scoring import model
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.domains.preference import Preference
from rp_weigher.scoring.rules import server_group


class Groups:
    """By where the board has the other members, sketched moves included."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._has_plugin = bool(board.bench.scheduler.weigher)
        paths = [layout.host.path for layout in board.bins.layouts]
        self._paths = list(dict.fromkeys(paths))
        self._path_numbers = np.array(
            list(map(self._paths.index, paths)), np.int64
        )

    def forbidden(self, piece: Piece) -> dict[str, Mask]:
        """By cause: the hosts that its group or a domain rule closes to it."""
        board, found = self._board, {}
        group = board.bench.cloud.server_groups.get(piece.server.group or '')
        if group and group.policy == 'anti-affinity':
            is_full = self._others(piece) >= group.per_host
            found['another member of its anti-affinity group'] = is_full
        elif group and group.policy == 'affinity':
            # Nova counts the server itself, so even a lone member stays.
            found['outside its affinity group'] = self._others(piece) == 0
        request = board.shape(piece).demand.request
        for rule in domain_rules.hard(request) if self._has_plugin else ():
            census = self._preference(piece, 0).census
            allows = np.array([census.allows(rule, p) for p in self._paths])
            found[f'hard rule {rule.text}'] = ~allows[self._path_numbers]
        return found

    def wishes(self, piece: Piece) -> list[Ints]:
        """By host, the weightiest first. The higher is the better."""
        group = self._board.bench.cloud.server_groups.get(
            piece.server.group or ''
        )
        if not group:
            return []
        is_soft, sign = server_group.POLICIES.get(group.policy, (None, 0))
        wishes = [self._others(piece) * sign] if is_soft else []
        if preference := self._preference(piece, sign):
            by_path = np.array(list(map(preference.of, self._paths)))
            wishes += list(by_path[self._path_numbers].T)
        return wishes

    def _fellows(self, piece: Piece) -> list[int]:
        members = self._board.members.get(piece.server.group or '', ())
        return [other.host for other in members if other is not piece]

    def _others(self, piece: Piece) -> Ints:
        hosts = np.array(self._fellows(piece), np.int64)
        return np.bincount(hosts, minlength=len(self._path_numbers))

    def _preference(self, piece: Piece, sign: int) -> Preference:
        layouts = self._board.bins.layouts
        placed = [
            model.MembersOnHost(layouts[host].host.path, 1, 1)
            for host in self._fellows(piece)
        ]
        request = dataclasses.replace(
            self._board.shape(piece).demand.request,
            server_group=model.ServerGroup('', frozenset(), placed),
        )
        return Preference(request, sign)
