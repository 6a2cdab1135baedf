"""Works out a flavor's request groups and hard rules, without Nova."""

from collections.abc import Callable, Iterable, Mapping
import contextlib
import dataclasses
import json
import re
from typing import Any, TypeVar

import os_traits
from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher.conf import aliases
from rp_weigher.conf import nova_conf
from rp_weigher.conf import options
from rp_weigher.scoring import model
from rp_weigher.scoring import topology
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.specs import extra_specs

_KEY = re.compile(r'(resources|trait)([a-zA-Z0-9_-]{0,64}):(.+)')
_TRAITS = frozenset(os_traits.get_traits())

# alias -> what one of its devices asks of Placement
Aliases = Mapping[str, model.Group]
# By suffix.
Groups = Mapping[str, model.Group]
_Rule = TypeVar('_Rule')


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


def groups(specs: Mapping[str, str], known: Aliases) -> dict[str, model.Group]:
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
    found = {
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
                found[f'{name} {number}'] = known[name]
    return found


def guest(cells: int) -> topology.Guest:
    cell = topology.GuestCell(1, 0, 1, 'shared', None, None)
    return topology.Guest((cell,) * cells, False, frozenset(), False)


def hard_rules(
    request: model.Request, read: Callable[[model.Request], Iterable[_Rule]]
) -> tuple[list[_Rule], list[str]]:
    """Those that are valid, and what is wrong with the others.

    They are read one at a time, since the scheduler stops at the first.
    """
    specs = request.specs
    parts = [extra_specs.Specs(specs.raw, nesting=specs.nesting)]
    parts += [
        extra_specs.Specs(specs.raw, required=[c]) for c in specs.required
    ]
    rules: list[_Rule] = []
    problems = list(specs.hard_problems)
    for part in parts:
        try:
            rules += read(dataclasses.replace(request, specs=part))
        except exceptions.SpecError as error:
            problems.append(str(error))
    return rules, problems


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
