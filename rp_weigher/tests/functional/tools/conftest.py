import pytest

from rp_weigher.tests import commands


@pytest.fixture
def explain(tmp_path):
    """Saves a cloud and a nova.conf, and explains on them."""

    def explain(cloud, *arguments, conf=commands.ENABLED, form='json'):
        return commands.run(
            *('explain', '-f', form, *arguments),
            *('--snapshot', commands.save(cloud, tmp_path / 'cloud.json')),
            *('--config-file', commands.write(tmp_path / 'nova.conf', conf)),
        )

    return explain
