"""Only the process that ``forked`` forks from imports this."""

from rp_weigher.tests.integration.apply import forked

forked.preload()
