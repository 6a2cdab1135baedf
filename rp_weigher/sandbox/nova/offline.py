"""Lets tools import Nova away from a cloud."""

import importlib.util

from oslo_utils import netutils

from rp_weigher import exceptions


def skip_route_lookup() -> None:
    """Call before importing Nova or Cyborg outside their own services.

    Importing their options looks up the route to an outside address, for the
    default of ``my_ip``.
    """
    netutils.get_my_ipv4 = lambda: '127.0.0.1'
    netutils.get_my_ipv6 = lambda: '::1'


def require_sim_extra(*modules: str) -> None:
    """Prepare to import ``modules``, or say what to install."""
    missing = [m for m in modules if importlib.util.find_spec(m) is None]
    if missing:
        raise exceptions.Error(
            f'this command needs {" and ".join(missing)}: install the "sim" '
            f'extra, with pip install ".[sim]" in the rp-weigher source tree'
        )
    skip_route_lookup()
