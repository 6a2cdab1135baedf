import importlib.util
import os

import hypothesis
import pytest

from rp_weigher.sandbox.nova import offline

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


@pytest.fixture
def explain(tmp_path):
    """Saves a cloud and a nova.conf, and explains on them."""
    # Not at the top: the tests of the package run without it installed.
    from rp_weigher.tests import commands

    def explain(cloud, *arguments, conf=commands.ENABLED, form='json'):
        return commands.run(
            *('explain', '-f', form, *arguments),
            *('--snapshot', commands.save(cloud, tmp_path / 'cloud.json')),
            *('--config-file', commands.write(tmp_path / 'nova.conf', conf)),
        )

    return explain
