"""Finds weighers and rules through stevedore."""

from importlib import metadata
from typing import Any

from oslo_log import log as logging
from stevedore import extension

from rp_weigher import exceptions
from rp_weigher.scoring import rule

LOG = logging.getLogger(__name__)

WEIGHERS = 'rp_weigher.weighers'
RULES = 'rp_weigher.rules'


def weighers() -> list[type]:
    def refuse(_: Any, entry: metadata.EntryPoint, error: Any) -> None:
        raise exceptions.Error(
            f'cannot load the weigher {entry.value}: {error!r}'
        ) from error

    found = _load(WEIGHERS, refuse)
    if not found:
        raise exceptions.Error(
            f'nothing is registered in {WEIGHERS}: install rp-weigher with '
            f'pip, so that its entry points are found'
        )
    return list(found.values())


def rules() -> dict[str, type[rule.Rule]]:
    """By name. Another package's broken rule does not stop the service."""

    def skip(_: Any, entry: metadata.EntryPoint, error: Any) -> None:
        LOG.warning('Skipping the rule %s: %r', entry.value, error)

    return _load(RULES, skip)


def _load(namespace: str, on_failure: Any) -> dict[str, Any]:
    manager: extension.ExtensionManager[Any] = extension.ExtensionManager(
        namespace, on_load_failure_callback=on_failure
    )
    return {name: manager[name].plugin for name in sorted(manager.names())}
