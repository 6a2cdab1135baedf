"""Finds the cloud and the workload in the files that the user names."""

from collections.abc import Iterator
import contextlib
import pathlib

from rp_weigher import exceptions
from rp_weigher.cloud import snapshot
from rp_weigher.cloud.data import Cloud
from rp_weigher.simulator import workload
from rp_weigher.simulator.inputs import scenario
from rp_weigher.simulator.inputs import trace_file
from rp_weigher.simulator.inputs import yaml_file

EXAMPLES = pathlib.Path(__file__).with_name('examples')


def load_cloud(path: str) -> Cloud:
    if not is_yaml(path):
        cloud = snapshot.load(path)
        if not cloud.hosts:
            raise exceptions.Error(f'{path} has no hosts to simulate')
        return cloud
    with _naming(path):
        return scenario.build_cloud(yaml_file.load(path))


def load_workload(path: str, cloud: Cloud) -> workload.Workload:
    """Adds to the cloud any flavors that the file describes."""
    if not is_yaml(path):
        return trace_file.load(path, cloud)
    document = yaml_file.load(path)
    cloud.flavors |= scenario.build_flavors(document)
    with _naming(path):
        return scenario.build_workload(document, cloud)


def is_yaml(path: str) -> bool:
    return path.lower().endswith(('.yaml', '.yml'))


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise exceptions.Error(f'{path}: {error}') from None
