"""The manual's example rule, found by stevedore through its entry point."""

import pathlib
import sys

import pytest
from stevedore import _cache
from stevedore import extension

from rp_weigher.tests.functional.scheduler import lab

# pytest brings tomli to Python 3.10.
if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

EXAMPLE = pathlib.Path(__file__).parents[4] / 'doc' / 'example-rule'


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    project = tomllib.loads((EXAMPLE / 'pyproject.toml').read_text())[
        'project'
    ]
    metadata = tmp_path / 'newest_hardware-1.0.dist-info'
    metadata.mkdir()
    (metadata / 'METADATA').write_text(f'Name: {project["name"]}\n')
    (metadata / 'entry_points.txt').write_text(
        ''.join(
            f'[{namespace}]\n{name} = {target}\n'
            for namespace, entries in project['entry-points'].items()
            for name, target in entries.items()
        )
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setattr(extension.ExtensionManager, 'ENTRY_POINT_CACHE', {})
    fresh = _cache.Cache(str(tmp_path / 'cache'))
    monkeypatch.setattr(_cache, 'get_group_all', fresh.get_group_all)


def test_it_scores_and_has_a_multiplier():
    cloud = lab.cloud_of(
        old=(lab.size(), ['CUSTOM_GEN_1']),
        new=(lab.size(used=0.8), ['CUSTOM_GEN_3']),
    )
    flavor = lab.flavor({'example:hardware': 'newest'})
    assert lab.winner(cloud) == 'old'
    assert lab.winner(cloud, flavor, generation_multiplier=0) == 'old'
    host, standing = next(iter(lab.standings(cloud, flavor).items()))
    assert host == 'new'
    assert standing.terms()['generation'] == 20
    assert standing.score.reasons()['generation'] == 'CUSTOM_GEN_3'
