"""What the process that ``forked`` forks from has imported."""

import gc

from rp_weigher.sandbox.nova import offline

offline.require_sim_extra('nova', 'placement', 'numpy')

import placement.deploy  # noqa: E402, F401

from benchmarks import packing_runs  # noqa: E402, F401

# Benchmarks collect garbage before each request, and Nova has many objects.
gc.freeze()
