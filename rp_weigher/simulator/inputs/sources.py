"""Finds the cloud and the workload in the files that the user names."""

import pathlib

from rp_weigher import exceptions
from rp_weigher.cloud import loader
from rp_weigher.cloud.data import Cloud
from rp_weigher.documents import yaml_file
from rp_weigher.simulator import workload
from rp_weigher.simulator.inputs import trace_file
from rp_weigher.simulator.inputs import workload_file

EXAMPLES = pathlib.Path(__file__).with_name('examples')


def load_cloud(path: str) -> Cloud:
    cloud = loader.load(path)
    if not cloud.hosts:
        raise exceptions.Error(f'{path} has no hosts to simulate')
    return cloud


def load_workload(
    path: str,
    cloud: Cloud,
    skip_unknown: bool = False,
    time_format: str | None = None,
) -> workload.Workload:
    """Adds to the cloud any flavors that the file describes."""
    if yaml_file.is_yaml(path):
        return workload_file.load(path, cloud, skip_unknown)
    return trace_file.load(path, cloud, skip_unknown, time_format)
