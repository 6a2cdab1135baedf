"""Makes Nova's own functional test cases run under pytest."""

import nova.tests.unit  # noqa: F401 (picks the concurrency mode; comes first)

# isort: split
import os
import sys
import uuid
import warnings

import fixtures
from nova.tests import fixtures as nova_fixtures

STOCK = ['nova.scheduler.weights.all_weighers']
WITH_PLUGIN = [*STOCK, 'rp_weigher.all_weighers']
# Nova's tests look for it in a checkout of Nova.
PASTE_CONFIG = os.path.join(sys.prefix, 'etc', 'nova', 'api-paste.ini')


def allowing_noload():
    """Nova's tests make an error of a warning from a newer SQLAlchemy."""
    set_up_warnings = nova_fixtures.WarningsFixture.setUp

    def allow_noload(fixture):
        set_up_warnings(fixture)
        warnings.filterwarnings('ignore', message='.*noload.*')

    return fixtures.MockPatchObject(
        nova_fixtures.WarningsFixture, 'setUp', allow_noload
    )


class NovaTestMixin:
    """List this before the base class that comes from Nova."""

    WEIGHT_CLASSES = WITH_PLUGIN

    def enterContext(self, manager):
        """unittest has it only from Python 3.11."""
        entered = manager.__enter__()
        self.addCleanup(manager.__exit__, None, None, None)
        return entered

    def setUp(self):
        self.useFixture(allowing_noload())
        super().setUp()

    def _build_flavor(self, id=None, *args, **kwargs):
        # Nova's helpers boot the flavor with the lowest ID, if given none. A
        # bare UUID would come before the default flavors one time in sixteen.
        id = id or f'test-{uuid.uuid4()}'
        return super()._build_flavor(id, *args, **kwargs)

    def _setup_scheduler_service(self):
        self.flags(
            weight_classes=self.WEIGHT_CLASSES, group='filter_scheduler'
        )
        self.flags(
            api_paste_config=PASTE_CONFIG,
            group='wsgi',
        )
        return super()._setup_scheduler_service()

    def _clear_attrs(self):
        # pytest deletes this attribute itself, and fails if it is gone.
        method = getattr(self, self._testMethodName)
        super()._clear_attrs()
        setattr(self, self._testMethodName, method)
