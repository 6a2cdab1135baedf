import importlib.util
import os

import hypothesis

from rp_weigher.sandbox import offline

offline.skip_route_lookup()
# The scheduler's default mode, on the releases that have a choice.
os.environ.setdefault('OS_NOVA_DISABLE_EVENTLET_PATCHING', 'true')
if importlib.util.find_spec('nova'):
    # It picks the mode, and must come before any other part of Nova.
    importlib.import_module('nova.tests.unit')

hypothesis.settings.register_profile(
    'seeded',
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile('seeded')
