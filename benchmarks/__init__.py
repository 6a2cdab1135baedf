"""Measurements. Run each as ``python -m benchmarks.NAME``."""

from rp_weigher.sandbox.nova import offline

# Some of these modules import Nova at their top.
offline.skip_route_lookup()
