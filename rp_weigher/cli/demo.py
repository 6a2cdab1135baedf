"""``rp-weigher demo``"""

import argparse

from rp_weigher.cli import command
from rp_weigher.sandbox.nova import offline


class Demo(command.Lister):
    """Boot a few servers on a built-in cloud, with and without the plugin.

    It runs Nova's real scheduler and a real Placement in this process.
    """

    def take_action(self, args: argparse.Namespace) -> command.Table:
        offline.require_sim_extra('nova', 'placement')
        from rp_weigher.demo import boots

        self.hush_warnings()
        return ('Boot', 'Stock Nova', 'rp-weigher', 'Why'), boots.run()
