import functools

import pytest

from rp_weigher.tests.functional.tools import described


@pytest.fixture
def plan(tmp_path):
    def plan(cloud, *arguments, **options):
        return run(cloud, 'plan', *arguments, **options)

    run = functools.partial(described.run, tmp_path)
    return plan


@pytest.fixture
def capacity(tmp_path):
    def capacity(cloud, *arguments, **options):
        return run(cloud, 'capacity', *arguments, **options)

    run = functools.partial(described.run, tmp_path)
    return capacity
