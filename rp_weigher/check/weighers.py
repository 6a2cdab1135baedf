"""Checks how our rules and Nova's weighers get along."""

from collections.abc import Iterator, Mapping

from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher.check import finding
from rp_weigher.check import settings
from rp_weigher.conf import nova_conf
from rp_weigher.conf import options
from rp_weigher.scoring.policy import DEFRAGMENT, PACK, REFERENCE, Policy
from rp_weigher.scoring.rules import devices

_RESOURCES = ('ram', 'cpu', 'disk')
_SOFT = ('soft_affinity', 'soft_anti_affinity')
_SUFFIX = '_weight_multiplier'
# Each defaults to 1.
_CLASSES = {
    'ram': 'RAMWeigher',
    'cpu': 'CPUWeigher',
    'disk': 'DiskWeigher',
    'pci': 'PCIWeigher',
    'soft_affinity': 'ServerGroupSoftAffinityWeigher',
    'soft_anti_affinity': 'ServerGroupSoftAntiAffinityWeigher',
}

# Of the weighers that are loaded, by the start of their options' names.
Multipliers = Mapping[str, float]


def read(
    conf: nova_conf.NovaConf,
) -> tuple[Multipliers, list[finding.Finding]]:
    classes = conf.weight_classes()
    loaded = {path.rpartition('.')[2] for path in classes}
    multipliers, found = {}, []
    for name, weigher in _CLASSES.items():
        if nova_conf.NOVA_WEIGHERS in classes or weigher in loaded:
            option = cfg.FloatOpt(name + _SUFFIX, default=1.0)
            try:
                multipliers[name] = conf.get(options.GROUP, option) or 0.0
            except exceptions.ConfigError as error:
                problem = str(error).removeprefix(_subject(name)).strip()
                found.append(finding.error(_subject(name), problem))
    return multipliers, found


def with_overrides(
    multipliers: Multipliers, metadata: Mapping[str, str]
) -> Multipliers:
    changed = dict(multipliers)
    for name in multipliers:
        try:
            changed[name] = float(metadata[name + _SUFFIX])
        except (KeyError, ValueError):
            continue
    return changed


def fights(
    policy: Policy, multipliers: Multipliers
) -> Iterator[finding.Finding]:
    if not _capacity_points(policy):
        return
    strategy = policy.directed(policy.strategy)
    stacks = strategy in (PACK, DEFRAGMENT)
    ours = f'the {policy.strategy} strategy'
    if policy.weight_multiplier < 0:
        ours += f' with a negative {options.PREFIX}weight_multiplier'
    for name in _RESOURCES:
        value = multipliers.get(name, 0.0)
        if value > 0 if stacks else value < 0:
            theirs = 'emptiest' if stacks else 'fullest'
            yield finding.warning(
                _subject(name),
                f'at {value:g}, {_CLASSES[name]} prefers the {theirs} host, '
                f'which fights {ours}: set it to 0',
            )
    if strategy == DEFRAGMENT and multipliers.get('pci'):
        yield finding.warning(
            _subject('pci'),
            f'at {multipliers["pci"]:g}, PCIWeigher prefers the host with the '
            f'fewest free devices, which fights {ours}: set it to 0',
        )


def soft_affinity(
    policy: Policy, multipliers: Multipliers
) -> Iterator[finding.Finding]:
    points = _capacity_points(policy)
    yield from _outweighed(multipliers, points, 'the capacity rule')


def soft_affinity_among_devices(
    policy: Policy, multipliers: Multipliers
) -> Iterator[finding.Finding]:
    """For a cloud that has devices."""
    if policy.strategy != REFERENCE:
        points = devices.DevicesRule.worth * _multiplier(policy, 'devices')
        rule = 'on hosts with devices, the devices rule'
        yield from _outweighed(multipliers, points, rule)


def scoring_off(policy: Policy) -> Iterator[finding.Finding]:
    if not policy.weight_multiplier:
        yield finding.warning(
            settings.subject('weight_multiplier'),
            'at 0 nothing is scored; only hard rules are enforced',
        )


def _outweighed(
    multipliers: Multipliers, points: float, rule: str
) -> Iterator[finding.Finding]:
    for name in _SOFT:
        if 0 < multipliers.get(name, 0.0) < points:
            yield finding.warning(
                _subject(name),
                f'at {multipliers[name]:g} it is outweighed: {rule} is worth '
                f'{points:g}. If server groups matter more, set it above that',
            )


def _capacity_points(policy: Policy) -> float:
    return _multiplier(policy, 'capacity')


def _multiplier(policy: Policy, rule: str) -> float:
    own = policy.rule_multipliers.get(rule, 1.0)
    return abs(policy.weight_multiplier * own)


def _subject(name: str) -> str:
    return f'[{options.GROUP}] {name}{_SUFFIX}'
