"""What ``[pci] alias`` says of Placement's classes and traits."""

from collections.abc import Collection, Iterable, Mapping
import contextlib
import json
import re
from typing import Any

import os_resource_classes
from oslo_config import cfg

OPTION = cfg.MultiStrOpt(
    'alias',
    default=[],
    deprecated_name='pci_alias',
    deprecated_group='DEFAULT',
)
# What an alias that is not a JSON object of strings raises.
ERRORS = (ValueError, LookupError, TypeError, AttributeError)


def resource_class(alias: Mapping[str, Any]) -> str:
    name = alias.get('resource_class') or (
        f'PCI_{alias.get("vendor_id")}_{alias.get("product_id")}'
    )
    return placement_name(name, os_resource_classes.STANDARDS)


def placement_name(name: str, standard: Collection[str]) -> str:
    name = re.sub('[^0-9A-Z]+', '_', name.upper())
    is_whole = name in standard or name.startswith('CUSTOM_')
    return name if is_whole else f'CUSTOM_{name}'


def models(texts: Iterable[str]) -> dict[str, str]:
    """By class: "vendor:product". A bad alias is Nova's to complain of."""
    found = {}
    for text in texts:
        with contextlib.suppress(*ERRORS):
            alias = json.loads(text)
            model = f'{alias["vendor_id"]}:{alias["product_id"]}'
            found[resource_class(alias)] = model
    return found
