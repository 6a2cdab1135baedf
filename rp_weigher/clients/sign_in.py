"""Signs in like the ``openstack`` client: clouds.yaml, or OS_* variables."""

import logging
import os
from typing import Any

from keystoneauth1 import adapter as ks_adapter
from keystoneauth1 import exceptions as ks_exceptions

from rp_weigher import exceptions
from rp_weigher.clients import compute
from rp_weigher.clients import placement

TIMEOUT_SECONDS = 60

_HOW = 'give --os-cloud, or set OS_AUTH_URL and the other OS_* variables'


def connect(name: str | None) -> tuple[placement.Client, compute.Client]:
    """Sends nothing yet. Raises ConfigError, which never quotes a secret."""
    skipped = _SkippedFiles()
    log = logging.getLogger('openstack.config')
    log.addFilter(skipped)
    try:
        services = _connect(name)
    except Exception as error:
        raise exceptions.ConfigError(
            skipped.problem or _describe(error)
        ) from None
    finally:
        log.removeFilter(skipped)
    if skipped.problem:
        log.warning('%s', skipped.problem)
    return services


def _connect(name: str | None) -> tuple[placement.Client, compute.Client]:
    # This takes a second, which --help should not.
    from openstack.config import loader

    # With no clouds.yaml, the loader would pass over OS_CLOUD in silence.
    name = name or os.environ.get('OS_CLOUD') or None
    region = loader.OpenStackConfig().get_one(name)
    session = region.get_session()
    session.timeout = session.timeout or TIMEOUT_SECONDS

    def adapter(service: str, **versions: Any) -> ks_adapter.Adapter:
        return ks_adapter.Adapter(
            session,
            service_type=service,
            interface=region.get_interface(service),
            region_name=region.get_region_name(service) or None,
            endpoint_override=region.get_endpoint(service),
            **versions,
        )

    return (
        placement.Client(adapter('placement')),
        compute.Client(adapter('compute', version='2.1')),
    )


class _SkippedFiles(logging.Filter):
    """openstacksdk logs a YAML error, which may quote a password."""

    problem = ''

    def filter(self, record: logging.LogRecord) -> bool:
        match record.args:
            case (path, Exception() as error):
                self.problem = _describe_syntax(path, error)
                return False
        return True


def _describe_syntax(path: object, error: Exception) -> str:
    mark = getattr(error, 'problem_mark', None)
    line = f' near line {mark.line + 1}' if mark else ''
    return (
        f'{path} cannot be parsed{line}: check its indents and quotes, and '
        f'that it is saved as UTF-8'
    )


def _describe(error: Exception) -> str:
    from openstack import exceptions as sdk_exceptions

    # Older openstacksdk lets the YAML error through.
    if mark := getattr(error, 'problem_mark', None):
        return _describe_syntax(mark.name, error)
    if isinstance(error, ks_exceptions.MissingRequiredOptions):
        names = ', '.join(option.dest for option in error.options)
        return f'the credentials lack {names}: {_HOW}'
    if isinstance(
        error, sdk_exceptions.ConfigException | ks_exceptions.ClientException
    ):
        cause = ' '.join(str(error).split()).rstrip('.')
        return f'cannot sign in: {cause}; check clouds.yaml, and {_HOW}'
    return (
        f'cannot use clouds.yaml or the OS_* variables '
        f'({type(error).__name__}): check that "openstack token issue" works '
        f'with them'
    )
