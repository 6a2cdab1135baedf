"""``rp-weigher demo``"""

import argparse
from collections.abc import Iterable, Sequence
import logging

from cliff import lister

from rp_weigher.sandbox.nova import offline


class Demo(lister.Lister):
    """Boot a few servers on a built-in cloud, with and without the plugin.

    It runs Nova's real scheduler and a real Placement in this process.
    """

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[Sequence[str], Iterable[Sequence[str]]]:
        offline.require_sim_extra('nova', 'placement')
        from rp_weigher.demo import boots

        if self.app_args is None or self.app_args.verbose_level <= 1:
            # Stock Nova's complaints are part of the result, not a fault.
            logging.getLogger().setLevel(logging.ERROR)
        return ('Boot', 'Stock Nova', 'rp-weigher', 'Why'), boots.run()
