import os
import pathlib
import sys

import setuptools

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# pbr takes the version from git tags, which an archive does not have.
_project = tomllib.loads(
    pathlib.Path(__file__).with_name('pyproject.toml').read_text('utf-8')
)['project']
os.environ.setdefault('PBR_VERSION', _project['version'])

setuptools.setup(pbr=True)
