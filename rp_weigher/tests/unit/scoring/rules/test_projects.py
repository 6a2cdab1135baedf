import pytest

from rp_weigher.scoring.rules import projects
from rp_weigher.tests import builders


@pytest.mark.parametrize(
    ('kept_for', 'expected'), [('ab', 1), ('b', -1), ('', 0)]
)
def test_by_whom_the_host_is_kept_for(kept_for, expected):
    host = builders.host(
        builders.provider('host'), projects=frozenset(kept_for)
    )
    rule = projects.ProjectsRule(
        builders.request(project_id='a'), builders.policy()
    )
    assert rule.score(builders.taking(host)) == expected
