import os
import pathlib

import setuptools
import tomllib

# pbr takes the version from git tags, which an archive does not have.
_project = tomllib.loads(
    pathlib.Path(__file__).with_name('pyproject.toml').read_text('utf-8')
)['project']
os.environ.setdefault('PBR_VERSION', _project['version'])

setuptools.setup(pbr=True)
