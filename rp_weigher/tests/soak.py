"""The long sweeps of seeds run only in ``tox -e soak``."""

import os


def cases(quick, long):
    return long if os.environ.get('RP_WEIGHER_SOAK') else quick
