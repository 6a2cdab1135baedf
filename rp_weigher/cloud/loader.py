"""Reads a cloud from a file of either kind."""

from rp_weigher.cloud import description
from rp_weigher.cloud import snapshot
from rp_weigher.cloud.data import Cloud
from rp_weigher.documents import yaml_file


def load(path: str) -> Cloud:
    """A description if the name ends in .yaml or .yml, or else a snapshot."""
    if yaml_file.is_yaml(path):
        return description.load(path)
    return snapshot.load(path)
