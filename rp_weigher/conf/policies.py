"""Turns options and aggregate metadata into a Policy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
import contextlib
import dataclasses
import os
import re
from typing import Any

from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher.conf import aliases
from rp_weigher.conf import mix_profile
from rp_weigher.conf import nova_weighers
from rp_weigher.conf import options
from rp_weigher.conf import plugins
from rp_weigher.scoring import names
from rp_weigher.scoring.policy import (
    CLASS_STRATEGIES,
    DEVICE_CLASSES,
    MODES,
    NOVA_RESOURCE_WEIGHERS,
    PACK,
    SPREAD,
    STRATEGIES,
    ClassSetting,
    Policy,
)
from rp_weigher.scoring.specs import affinity_grammar

MAX_MULTIPLIER = 1_000_000
MAX_LEVELS = 8

_GLOB = re.compile(r'[A-Z0-9_*?\[\]!-]+')
_MULTIPLIER = '_multiplier'


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(options.GROUP, options.build(plugins.rules()))]


def register_opts(conf: cfg.ConfigOpts, rule_names: Iterable[str]) -> None:
    conf.register_opts(options.build(rule_names), group=options.GROUP)


def read(conf: cfg.ConfigOpts, rule_names: Iterable[str]) -> dict[str, Any]:
    """The options' values, by their names without the prefix."""
    values = {}
    for name in [*_PARSERS, *(rule + _MULTIPLIER for rule in rule_names)]:
        try:
            values[name] = conf[options.GROUP][options.PREFIX + name]
        except cfg.Error as error:
            raise exceptions.ConfigError(
                f'[{options.GROUP}] {options.PREFIX}{name}: {error}'
            ) from error
    return values


def to_policy(values: Mapping[str, Any]) -> Policy:
    """Raises ConfigError, naming the option, the value and the fix."""
    parsed = {}
    for name, value in values.items():
        try:
            parsed[name] = _parse(name, value)
        except (ValueError, exceptions.Error) as error:
            shown = ','.join(value) if isinstance(value, list) else value
            raise exceptions.ConfigError(
                f'[{options.GROUP}] {options.PREFIX}{name} = {shown!r}: '
                f'{error}'
            ) from None
    return _updated(Policy(), parsed)


def with_overrides(
    policy: Policy, metadata: Iterable[tuple[str, str]]
) -> tuple[Policy, list[str]]:
    """Applies a host's aggregate metadata. Also lists what it ignored.

    As in Nova, the lowest of several multipliers wins.
    """
    found: dict[str, set[Any]] = {}
    novas: dict[str, list[float]] = {}
    projects: set[str] = set()
    problems = []
    for key, value in metadata:
        if not key.startswith(options.PREFIX):
            # Nova itself warns of a bad value.
            with contextlib.suppress(ValueError):
                name = key.removesuffix(nova_weighers.SUFFIX)
                novas.setdefault(name, []).append(float(value))
            continue
        name = key.removeprefix(options.PREFIX)
        if name == options.PREFERRED_PROJECTS:
            projects.update(value.replace(',', ' ').split())
            continue
        is_multiplier = name.endswith(_MULTIPLIER) and (
            name in _PARSERS
            or name.removesuffix(_MULTIPLIER) in policy.rule_multipliers
        )
        try:
            if name not in ('strategy', 'load_target') and not is_multiplier:
                raise ValueError(
                    'only our multipliers, the strategy, the load target and '
                    'the preferred projects can be set here'
                )
            parsed = _parse(name, value)
        except ValueError as error:
            problems.append(f'aggregate metadata {key!r} = {value!r}: {error}')
        else:
            found.setdefault(name, set()).add(parsed)
    if len(found.get('strategy', ())) > 1:
        problems.append(
            f'aggregate metadata {options.PREFIX}strategy: one host has '
            f'{" and ".join(sorted(found.pop("strategy")))}; keep one'
        )
    lowest = {name: min(values) for name, values in found.items()}
    multipliers = {
        name: min(novas.get(name) or [value])
        for name, value in policy.nova_multipliers.items()
    }
    policy = dataclasses.replace(
        policy, preferred_projects=frozenset(projects)
    )
    return beside_nova(_updated(policy, lowest), multipliers), problems


def beside_nova(
    policy: Policy,
    multipliers: Mapping[str, float],
    alias_texts: Iterable[str] = (),
    has_other_weighers: bool = False,
) -> Policy:
    """With what Nova's options say. With no strategy set, they choose it."""
    strategy = policy.strategy
    if not policy.has_strategy:
        weighers = set(NOVA_RESOURCE_WEIGHERS.values())
        stacks = sum(multipliers.get(name, 0) for name in weighers) < 0
        # Our own negative multiplier already turns spread into pack.
        strategy = PACK if stacks and policy.weight_multiplier >= 0 else SPREAD
    return dataclasses.replace(
        policy,
        strategy=strategy,
        nova_multipliers=multipliers,
        has_other_weighers=has_other_weighers or policy.has_other_weighers,
        alias_models={**policy.alias_models, **aliases.models(alias_texts)},
    )


def _updated(policy: Policy, parsed: Mapping[str, Any]) -> Policy:
    multipliers = {
        name.removesuffix(_MULTIPLIER): value
        for name, value in parsed.items()
        if name not in _PARSERS
    }
    fields = {name: parsed[name] for name in parsed if name in _PARSERS}
    fields |= fields.pop('device_classes', {})
    if 'strategy' in fields:
        fields['has_strategy'] = fields['strategy'] is not None
        fields['strategy'] = fields['strategy'] or SPREAD
    return dataclasses.replace(
        policy,
        rule_multipliers={**policy.rule_multipliers, **multipliers},
        **fields,
    )


def _parse(name: str, value: Any) -> Any:
    return _PARSERS[name](value) if name in _PARSERS else _multiplier(value)


def _multiplier(value: Any) -> float:
    return names.parse_number(_given(value), -MAX_MULTIPLIER, MAX_MULTIPLIER)


def _trait_multiplier(value: Any) -> float:
    return names.parse_number(_given(value), 0, MAX_MULTIPLIER)


def _given(value: Any) -> Any:
    """oslo.config reads an empty number as None."""
    return '' if value is None else value


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError('use true or false')
    return value


def _strategy(text: str, allowed: Sequence[str] = STRATEGIES) -> str:
    strategy = str(text).strip().lower()
    if strategy not in allowed:
        raise ValueError(
            f'{text!r} is not a strategy: use one of {", ".join(allowed)}'
        )
    return strategy


def _mode(text: str | None) -> str:
    mode = (text or '').strip().lower()
    if mode not in MODES:
        raise ValueError(f'use {" or ".join(MODES)}')
    return mode


def _directory(path: str | None) -> str | None:
    if path and not os.path.isabs(path):
        raise ValueError('give a path that starts with /')
    return path or None


def _items(values: Sequence[str] | None) -> list[str]:
    """oslo.config leaves the quotes around a list that spans lines."""
    items = (value.strip(' \t\r\n"\'') for value in values or ())
    return [item for item in items if item]


def _glob(text: str) -> str:
    glob = text.strip().upper()
    if not _GLOB.fullmatch(glob):
        raise ValueError(
            f'{text!r} is not a name or a glob: use letters, digits, _ and *, '
            f'with commas between entries'
        )
    return '*' if glob == 'ALL' else glob


def _globs(values: Sequence[str] | None) -> tuple[str, ...]:
    return tuple(map(_glob, _items(values)))


def _resources(values: Sequence[str] | None) -> tuple[ClassSetting, ...]:
    settings = []
    for item in _items(values) or ['*']:
        pattern, _, rest = item.partition(':')
        weight, _, strategy = rest.partition(':')
        settings.append(
            ClassSetting(
                _resource_class(pattern),
                names.parse_weight(weight.strip() or '1'),
                _strategy(strategy, CLASS_STRATEGIES) if strategy else None,
            )
        )
    return tuple(settings)


def _resource_class(text: str) -> str:
    pattern = _glob(text)
    if not names.could_name_a_class(pattern):
        raise ValueError(
            f'{text.strip()!r} matches no resource class: use a standard one, '
            f'such as VCPU or MEMORY_MB, or CUSTOM_<NAME>'
        )
    return pattern


def _device_classes(values: Sequence[str] | None) -> dict[str, Any]:
    """The fields of a Policy. Signed entries alone change the default."""
    by_sign: dict[str, list[str]] = {'': [], '+': [], '-': []}
    items = _items(values)
    for item in items:
        sign = item[0] if item[0] in '+-' else ''
        if item.lower() != options.AUTO:
            by_sign[sign].append(_resource_class(item.removeprefix(sign)))
    is_auto = options.AUTO in map(str.lower, items)
    finds = is_auto or bool(items and not by_sign[''])
    added = by_sign['+'] + by_sign[''] * is_auto
    return {
        'finds_devices': finds,
        'device_classes': DEVICE_CLASSES if finds else tuple(by_sign['']),
        'added_device_classes': tuple(added),
        'removed_device_classes': tuple(by_sign['-']),
    }


def _levels(values: Sequence[str] | None) -> tuple[str, ...]:
    levels = _items(values)
    for level in levels:
        if not affinity_grammar.LEVEL.fullmatch(level):
            raise ValueError(
                f'{level!r} is not a key of aggregate metadata: use letters, '
                f'digits and _.:-, with commas between the levels'
            )
    has_twins = len({level.lower() for level in levels}) < len(levels)
    if has_twins or len(levels) > MAX_LEVELS:
        raise ValueError(f'give at most {MAX_LEVELS} levels, each once')
    return tuple(levels)


def _weighted_traits(values: Sequence[str] | None) -> dict[str, float]:
    traits = {}
    for item in _items(values):
        trait, _, weight = item.partition(':')
        traits[names.parse_trait(trait)] = names.parse_weight(weight or '1')
    return traits


# Every other option is a rule's multiplier.
_PARSERS: dict[str, Callable[[Any], Any]] = {
    'weight_multiplier': _multiplier,
    'strategy': lambda text: None if text is None else _strategy(text),
    'profile': lambda path: mix_profile.load(path) if path else None,
    'resources': _resources,
    'device_classes': _device_classes,
    'traits': _globs,
    'topology_levels': _levels,
    'hint_traits': _globs,
    'preferred_traits': _weighted_traits,
    'avoided_traits': _weighted_traits,
    'preferred_trait_multiplier': _trait_multiplier,
    'avoided_trait_multiplier': _trait_multiplier,
    'load_target': lambda value: names.parse_number(_given(value), 10, 100),
    'accelerate': _switch,
    'collapse_candidates': _switch,
    'decision_records': _switch,
    'mode': _mode,
    'active_flavors': lambda values: tuple(_items(values)),
    'metrics_directory': _directory,
}
