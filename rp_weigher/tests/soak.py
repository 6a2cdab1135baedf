"""The long sweeps of seeds run only in ``tox -e soak``.

Even when seeded, Hypothesis draws other cases after an unrelated change, since
it takes constants from the source. So a property that also counts its useful
cases runs every seed of a fixed range: ``st.sampled_from(range(N))``.
"""

import os


def cases(quick, long):
    return long if os.environ.get('RP_WEIGHER_SOAK') else quick
