"""Renames the traits that are named after a host or a physical network.

Operators hold a flavor to a host with one such as CUSTOM_ON_GPU17. Other
traits keep their names, since nova.conf refers to them.
"""

import collections
from collections.abc import Mapping
import itertools
import json
import re

from rp_weigher.cloud import snapshot
from rp_weigher.cloud.data import Cloud, Host
from rp_weigher.scoring import cpu_load

_CUSTOM = re.compile(r'\bCUSTOM_[A-Z0-9_]+')
# These say what they say on a host that is named "node-1", too.
_FIXED = ('CUSTOM_NUMA_NODE_', 'CUSTOM_PRESSURE_', cpu_load.PREFIX)
_PHYSNET = 'CUSTOM_PHYSNET_'

Words = tuple[str, ...]


def hide(real: Cloud, hidden: Cloud, physnets: Mapping[str, str]) -> Cloud:
    """``hidden`` is ``real`` with its other names replaced.

    ``physnets`` has the new name of each physical network.
    """
    aliases: dict[Words, Host] = {}
    for host, alias in zip(real.hosts, hidden.hosts, strict=True):
        for name in (host.name, real.providers[host.uuid].name):
            for form in (name, name.partition('.')[0]):
                if not form.isdecimal():
                    aliases[_words(form)] = alias
    classes: set[str] = set()
    holders = collections.defaultdict(set)
    for root, tree in hidden.trees().items():
        for provider in tree:
            classes.update(provider.inventories)
            for trait in provider.traits:
                holders[trait].add(root)
    # As text, to reach every place where a trait can be named.
    text = snapshot.dumps(hidden, '')
    traits = set(_CUSTOM.findall(text)) - classes
    renamed = {
        trait: new
        for trait in traits
        if not trait.startswith(_FIXED)
        and (new := _renamed(trait, holders[trait], aliases))
    }
    renamed |= _of_physnets(traits, physnets)
    if not renamed:
        return hidden
    text = _CUSTOM.sub(lambda found: renamed.get(found[0], found[0]), text)
    return snapshot.from_json(json.loads(text))


def _of_physnets(
    traits: set[str], physnets: Mapping[str, str]
) -> dict[str, str]:
    """Through the APIs, a network is known only by its trait."""
    known = {
        _PHYSNET + '_'.join(_words(name)): '_'.join(_words(new))
        for name, new in physnets.items()
    }
    found = sorted(trait for trait in traits if trait.startswith(_PHYSNET))
    return {
        trait: _PHYSNET + known.get(trait, f'OTHER_{number}')
        for number, trait in enumerate(found, 1)
    }


def _renamed(
    trait: str, holders: set[str], aliases: Mapping[Words, Host]
) -> str | None:
    """One that another host has too is not named after this one."""
    words = _words(trait)
    spans = itertools.combinations(range(1, len(words) + 1), 2)
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        host = aliases.get(words[start:end])
        if host and holders <= {host.uuid}:
            return '_'.join([*words[:start], *_words(host.name), *words[end:]])
    return None


def _words(name: str) -> Words:
    return tuple(re.findall('[A-Z0-9]+', name.upper()))
