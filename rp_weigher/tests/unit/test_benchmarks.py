"""CI runs no benchmark, and mypy does not follow one into the tests."""

import importlib.util
import pathlib
import re

SOURCES = pathlib.Path(__file__).parents[3].glob('benchmarks/*.py')
# Modules are named in lower case, and what they hold is not.
FROM = re.compile(r'from (rp_weigher\.tests\S*) import ([a-z_]+)\n')


def test_the_test_modules_that_benchmarks_use_exist():
    text = FROM.sub(r'\1.\2\n', ''.join(p.read_text() for p in SOURCES))
    named = set(re.findall(r'rp_weigher\.tests[.\w]+', text))
    assert named
    assert [n for n in named if not importlib.util.find_spec(n)] == []
