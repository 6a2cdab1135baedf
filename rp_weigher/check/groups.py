"""Works out a flavor's request groups, without Nova."""

from collections.abc import Mapping
import contextlib
import json
import re
from typing import Any

import os_traits
from oslo_config import cfg

from rp_weigher.conf import aliases
from rp_weigher.conf import nova_conf
from rp_weigher.conf import options
from rp_weigher.scoring import model
from rp_weigher.scoring.candidates import constraints

_KEY = re.compile(r'(resources|trait)([a-zA-Z0-9_-]{0,64}):(.+)')
_TRAITS = frozenset(os_traits.get_traits())

# alias -> what one of its devices asks of Placement
Aliases = Mapping[str, model.Group]


def read_aliases(conf: nova_conf.NovaConf) -> Aliases:
    """Empty unless PCI devices are scheduled through Placement."""
    if not conf.get(options.GROUP, cfg.BoolOpt('pci_in_placement')):
        return {}
    found = {}
    for text in conf.get('pci', aliases.OPTION):
        # A bad one has a finding of its own.
        with contextlib.suppress(*aliases.ERRORS):
            alias = json.loads(text)
            found[alias['name'].strip()] = _alias_group(alias)
    return found


def of_flavor(
    specs: Mapping[str, str], known: Aliases
) -> dict[str, model.Group]:
    """Without the flavor's own CPUs, memory and disk."""
    resources: dict[str, dict[str, int]] = {'': {}}
    traits: dict[tuple[str, str], set[str]] = {}
    for key, value in specs.items():
        if match := _KEY.fullmatch(key):
            kind, suffix, name = match.groups()
            if kind == 'trait':
                traits.setdefault((suffix, value), set()).add(name)
            elif amount := _count(value):
                resources.setdefault(suffix, {})[name] = amount
    groups = {
        suffix: model.Group(
            suffix,
            amounts,
            frozenset(traits.get((suffix, 'required'), ())),
            frozenset(traits.get((suffix, 'forbidden'), ())),
        )
        for suffix, amounts in resources.items()
    }
    for item in specs.get('pci_passthrough:alias', '').split(','):
        name, _, count = (text.strip() for text in item.partition(':'))
        if name in known:
            for number in range(min(_count(count), constraints.MAX_GROUPS)):
                groups[f'{name} {number}'] = known[name]
    return groups


def _count(text: str) -> int:
    return int(text) if re.fullmatch(r'\s*[0-9]{1,10}\s*', text) else 0


def _alias_group(alias: Mapping[str, Any]) -> model.Group:
    traits = [t.strip() for t in alias.get('traits', '').split(',')]
    return model.Group(
        f'pci.{alias["name"].strip()}',
        {aliases.resource_class(alias): 1},
        frozenset(
            aliases.placement_name(t, _TRAITS)
            for t in traits
            if t and t[0] != '!'
        ),
        frozenset(
            aliases.placement_name(t[1:], _TRAITS)
            for t in traits
            if t[:1] == '!'
        ),
        'pci',
    )
