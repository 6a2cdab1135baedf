"""Checks how our rules and Nova's weighers get along."""

from collections.abc import Mapping

from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher.check import finding
from rp_weigher.check import settings
from rp_weigher.conf import nova_conf
from rp_weigher.conf import nova_weighers
from rp_weigher.conf import options
from rp_weigher.conf.nova_weighers import WEIGHERS
from rp_weigher.scoring.policy import (
    ALLOWED_FOR,
    DEFRAGMENT,
    PACK,
    REFERENCE,
    Policy,
)
from rp_weigher.scoring.rules import devices
from rp_weigher.scoring.rules import locality
from rp_weigher.scoring.rules import server_group
from rp_weigher.scoring.rules.devices import scale

_RESOURCES = ('ram', 'cpu', 'disk')
_SOFT = ('soft_affinity', 'soft_anti_affinity')
# What no one asked for, and its worth.
_ASSUMED = {
    'locality': locality.LocalityRule.worth,
    'devices': devices.DevicesRule.worth,
    'capacity': 1.0,
}

# Of the weighers that are loaded, by the start of their options' names.
Multipliers = Mapping[str, float]


def read(
    conf: nova_conf.NovaConf,
) -> tuple[Multipliers, list[finding.Finding]]:
    multipliers, found = {}, []
    for name, option in nova_weighers.options(_loaded(conf)):
        try:
            multipliers[name] = conf.get(options.GROUP, option) or 0.0
        except exceptions.ConfigError as error:
            problem = str(error).removeprefix(_subject(name)).strip()
            found.append(finding.error(_subject(name), problem))
    return multipliers, found


def balance(policy: Policy) -> finding.Findings:
    yield from fights(policy)
    yield from outweighed(policy)


def fights(policy: Policy) -> finding.Findings:
    """With no strategy set, capacity follows Nova, so nothing fights."""
    multipliers = policy.nova_multipliers
    follows = not policy.has_strategy and policy.weight_multiplier >= 0
    if follows or not _multiplier(policy, 'capacity'):
        return
    strategy = policy.directed(policy.strategy)
    stacks = strategy in (PACK, DEFRAGMENT)
    ours = f'the {policy.strategy} strategy'
    if policy.weight_multiplier < 0:
        ours += f' with a negative {options.PREFIX}weight_multiplier'
    for name in _RESOURCES:
        value = multipliers.get(name, 0.0)
        weigher = WEIGHERS[name].class_name
        if value < 0 and not stacks:
            yield finding.warning(
                _subject(name),
                f'at {value:g}, {weigher} prefers the fullest host, which '
                f'fights {ours}: set it to 0',
            )
        elif value > 0 and strategy == DEFRAGMENT:
            yield finding.warning(
                _subject(name),
                f'at {value:g}, {weigher} prefers the emptiest host. Making '
                f'up for that costs {ours} its close calls: set it to 0',
            )
    if strategy == DEFRAGMENT and multipliers.get('pci'):
        yield finding.warning(
            _subject('pci'),
            f'at {multipliers["pci"]:g}, PCIWeigher prefers the host with the '
            f'fewest free devices, which fights {ours}: set it to 0',
        )


def outweighed(policy: Policy) -> finding.Findings:
    """The weighers that the operator has tuned, and soft group policies."""
    lift = server_group.ServerGroupRule.worth
    lift *= _multiplier(policy, 'server_group')
    for name, value in policy.nova_multipliers.items():
        # Turning a resource weigher round is followed, not outweighed.
        size = abs(value) if name in _RESOURCES else value
        if value and name in _SOFT:
            yield from _outweighed(policy, _subject(name), value, lift)
        elif value and size != WEIGHERS[name].default:
            is_own = name not in ALLOWED_FOR
            yield from _outweighed(policy, _subject(name), value, 0, is_own)


def metrics(conf: nova_conf.NovaConf, policy: Policy) -> finding.Findings:
    """Nova's metrics weigher does nothing until it is given metrics."""
    setting = conf.get('metrics', cfg.ListOpt('weight_setting'))
    if setting and 'MetricsWeigher' in _loaded(conf):
        option = cfg.FloatOpt('weight_multiplier', default=1.0)
        if value := conf.get('metrics', option):
            yield from _outweighed(
                policy, f'[metrics] {option.dest}', value, 0, True
            )


def scoring_off(policy: Policy) -> finding.Findings:
    if not policy.weight_multiplier:
        yield finding.warning(
            settings.subject('weight_multiplier'),
            'at 0 nothing is scored; only hard rules are enforced',
        )


def _loaded(conf: nova_conf.NovaConf) -> set[str]:
    classes = conf.weight_classes()
    if nova_conf.NOVA_WEIGHERS in classes:
        return {'MetricsWeigher', *(w.class_name for w in WEIGHERS.values())}
    return {path.rpartition('.')[2] for path in classes}


def _outweighed(
    policy: Policy,
    subject: str,
    value: float,
    lift: float,
    is_own: bool = False,
) -> finding.Findings:
    """``lift`` is what a rule of ours adds to that weigher.

    The devices rule gives way to the operator's own, if that is large enough.
    """
    spares_devices = policy.strategy != REFERENCE and not (
        is_own
        and abs(value) >= scale.LEAST_MULTIPLIER
        and _multiplier(policy, 'devices') <= 1
    )
    own = policy.own_weigher_multiplier
    if is_own and abs(value) > 1:
        own = max(own, abs(value))
    near = round(_ASSUMED['locality'] * scale.beside_own_weigher(own))
    heavier = {
        name: points
        for name, worth in (_ASSUMED | {'locality': near}).items()
        if (points := worth * _multiplier(policy, name)) > abs(value) + lift
        and (name != 'devices' or spares_devices)
    }
    if heavier:
        rules = ' and '.join(f'{n} ({p:g})' for n, p in heavier.items())
        yield finding.warning(
            subject,
            f'at {value:g} it is outweighed by our rules for {rules}, where '
            f'they apply. If it matters more, lower their multipliers',
        )


def _multiplier(policy: Policy, rule: str) -> float:
    own = policy.rule_multipliers.get(rule, 1.0)
    return abs(policy.weight_multiplier * own)


def _subject(name: str) -> str:
    return f'[{options.GROUP}] {name}{nova_weighers.SUFFIX}'
