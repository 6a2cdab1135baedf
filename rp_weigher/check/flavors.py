"""Checks a flavor's extra specs as a whole, which nova-api never does."""

from collections.abc import Collection, Iterator
import re

from rp_weigher import exceptions
from rp_weigher.check import cpu_time
from rp_weigher.check import finding
from rp_weigher.check import flavor_requests
from rp_weigher.check.flavor_requests import Groups
from rp_weigher.cloud.data import Flavor
from rp_weigher.scoring import model
from rp_weigher.scoring import names
from rp_weigher.scoring import policy
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.specs import affinity_grammar
from rp_weigher.scoring.specs import extra_specs

_TRAIT_KEY = re.compile(r'trait[a-zA-Z0-9_-]{0,64}:(.*)')
_TRAIT_VALUES = ('required', 'forbidden', *extra_specs.SOFT_VALUES)
_DOTTED = re.compile(
    r'(resources|trait)[\w-]*\.[\w.-]*:|accel:device_profile\.'
)
_MAX_CELLS = 10_000
# Either can give the guest one NUMA node.
_NUMA_KEYS = frozenset({'hw:cpu_policy', 'hw:mem_page_size'})


def subject(flavor: Flavor) -> str:
    return f'flavor {flavor.name}'


def check(
    flavor: Flavor, groups: Groups, traits: Collection[str]
) -> finding.Findings:
    """``traits`` are the canonical names of those that some provider has."""
    name = subject(flavor)
    yield from _rules(flavor, groups)
    for key, value in flavor.extra_specs.items():
        if _DOTTED.match(key):
            yield finding.error(
                name,
                f'Nova ignores {key!r}, and boots the server without it: a '
                f'suffix has no dots; nest with "_" and '
                f'rp_weigher:group_policy',
            )
        elif not (match := _TRAIT_KEY.fullmatch(key)):
            continue
        elif value not in _TRAIT_VALUES:
            yield finding.error(
                name,
                f'{key!r} = {value!r} is ignored: use one of '
                f'{", ".join(_TRAIT_VALUES)}',
            )
        elif value != 'forbidden' and is_missing(match[1], traits):
            effect = 'cannot boot' if value == 'required' else 'gains nothing'
            yield finding.warning(
                name,
                f'no host has the {value} trait {match[1]}, so it {effect}: '
                f'check the spelling',
            )
    if mismatch := cpu_time.find_mismatch(flavor.vcpus, flavor.extra_specs):
        yield finding.warning(name, mismatch)


def is_missing(trait: str, traits: Collection[str]) -> bool:
    """In a healthy cloud, no host has a pressure trait, or a high load."""
    trait = names.canonical(trait.strip().upper())
    return trait not in policy.MEASURED_TRAITS and trait not in traits


def on_domains(flavor: Flavor, levels: tuple[str, ...]) -> finding.Findings:
    specs = extra_specs.parse(flavor.extra_specs)
    request = model.Request({}, specs, levels=levels)
    try:
        domain_rules.hard(request)
    except exceptions.SpecError as error:
        yield finding.error(subject(flavor), f'cannot boot: {error}')
    for problem in domain_rules.soft(request)[1]:
        yield finding.error(subject(flavor), f'is skipped: {problem}')


def _rules(flavor: Flavor, groups: Groups) -> finding.Findings:
    specs = extra_specs.parse(flavor.extra_specs)
    groups = {**groups, **dict(_outside_groups(specs))}
    # Unless the flavor fixes the number of NUMA nodes, an image may.
    given = specs.raw.get('hw:numa_nodes', '').strip()
    cells = int(given) if re.fullmatch('[0-9]{1,4}', given) else _MAX_CELLS
    request = model.Request(groups, specs, guest=flavor_requests.guest(cells))
    for problem in flavor_requests.hard_rules(request, constraints.hard)[1]:
        yield finding.error(subject(flavor), f'cannot boot: {problem}')
    for problem in constraints.soft(request)[1]:
        yield finding.error(subject(flavor), f'is skipped: {problem}')
    for clause in specs.required + specs.preferred:
        needs_nodes = clause.kind == affinity_grammar.GUEST_NODE and (
            clause.number or _NUMA_KEYS.isdisjoint(specs.raw)
        )
        if needs_nodes and 'hw:numa_nodes' not in specs.raw:
            yield finding.warning(
                subject(flavor),
                f'{clause.text} works only with an image that gives the guest '
                f'that NUMA node: set hw:numa_nodes to {clause.number + 1} or '
                f'more',
            )


def _outside_groups(
    specs: extra_specs.Specs,
) -> Iterator[tuple[str, model.Group]]:
    """Ports and a device profile's groups are known only at boot."""
    has_profile = 'accel:device_profile' in specs.raw
    for clause in specs.required + specs.preferred:
        for name in clause.groups + clause.excluded:
            if name == model.PORTS or (
                has_profile and re.fullmatch(r'accel\.[0-9]+', name)
            ):
                yield name, model.Group(name, {}, origin='outside')
