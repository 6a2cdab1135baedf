"""The definitions of our options in ``[filter_scheduler]``."""

from collections.abc import Iterable
from typing import Any

from oslo_config import cfg
from oslo_config import types

from rp_weigher.scoring import policy

GROUP = 'filter_scheduler'
PREFIX = 'resource_provider_'
# Aggregate metadata only, after the prefix.
PREFERRED_PROJECTS = 'preferred_projects'
# In device_classes: the classes that are found by what they are.
AUTO = 'auto'
# Earlier releases had these. oslo.config passes over them.
REMOVED = f'{PREFIX}reuse_seconds', f'{PREFIX}shortlist'


# oslo.service reads every option after SIGHUP, and a type that raised there
# would stop the scheduler. These pass a bad value on, for us to refuse.
class _Number(types.Float):
    def __call__(self, value: Any) -> Any:
        try:
            return super().__call__(value)
        except ValueError:
            return value


class _Switch(types.Boolean):
    def __call__(self, value: Any) -> Any:
        try:
            return super().__call__(value)
        except ValueError:
            return value


# An option's type is that of its default. With no default it is text.
_TYPES: dict[type, Any] = {bool: _Switch, float: _Number, list: types.List}


def _option(name: str, default: Any, text: str) -> cfg.Opt:
    kind = _TYPES.get(type(default), types.String)()
    return cfg.Opt(
        PREFIX + name, type=kind, default=default, mutable=True, help=text
    )


def build(rule_names: Iterable[str]) -> list[cfg.Opt]:
    per_aggregate = 'Host-aggregate metadata of this name overrides it.'
    return [
        _option(
            'mode',
            policy.ACTIVE,
            '"active" chooses hosts and devices. "shadow" scores, logs and '
            'counts, but leaves the choice to Nova. Hard rules hold in both.',
        ),
        _option(
            'active_flavors',
            [],
            'Globs of the flavor names that are active while the mode is '
            'shadow. Case does not matter.',
        ),
        _option(
            'weight_multiplier',
            1.0,
            'Scales every rule; 0 turns scoring off. A negative value '
            'reverses capacity only: spread and balance become pack, and '
            f'pack becomes balance. {per_aggregate}',
        ),
        _option(
            'strategy',
            None,
            'How capacity is scored. "spread": 1 - requested/free. '
            '"balance": the lowest share in use, for hosts of mixed sizes. '
            '"pack": the fullest host that fits. "defragment": strand the '
            'least for the requests to come. "reference": the formula '
            'proposed for Nova itself. If unset, a class is packed where '
            "Nova's RAM, CPU or disk multiplier is negative, and is otherwise "
            f'spread. {per_aggregate}',
        ),
        _option(
            'profile',
            None,
            'A file from "rp-weigher simulate --save-profile": the mix of '
            'requests that a worker assumes until it has learnt its own.',
        ),
        _option(
            'resources',
            ['*'],
            'The resource classes to score, as CLASS[:weight[:strategy]], '
            'with globs. For example: VCPU:2,MEMORY_MB,CUSTOM_PCI_*:1:spread. '
            'The weight is 0 to 100; the strategy is spread, balance or pack.',
        ),
        _option(
            'device_classes',
            [AUTO],
            'Scarce resource classes, with globs: packed when requested, '
            'spared when not. "auto" finds GPUs and other accelerators by '
            'what they are. +CLASS adds to that and -CLASS takes from it. A '
            'list of plain names is the whole list.',
        ),
        _option(
            'traits',
            ['*'],
            'The traits that count when equal hosts are ranked by the fewest '
            'unrequested traits, with globs.',
        ),
        _option(
            'preferred_traits',
            [],
            'Traits that every server prefers, as TRAIT[:weight]. The weight '
            'is 0 to 100.',
        ),
        _option(
            'avoided_traits',
            list(policy.PRESSURE_TRAITS),
            'Traits that every server avoids, as TRAIT[:weight]. PRESSURE_X '
            'and CUSTOM_PRESSURE_X are one trait. Setting this replaces the '
            'default, so list the pressure traits again to keep them. With a '
            'weight of up to 1, pressure is ignored rather than take the last '
            'room that other requests need.',
        ),
        *(
            _option(
                f'{kind}_trait_multiplier',
                policy.TRAIT_POINTS,
                f'The worth of one {kind} trait of weight 1. {per_aggregate}',
            )
            for kind in ('preferred', 'avoided')
        ),
        _option(
            'load_target',
            policy.Policy.load_target,
            "The percentage of a host's shared CPUs that may be busy, by the "
            "pressure agent's measurement. Packing and planned moves fill a "
            'host no further while others have room, and "plan relieve" '
            f'brings a host down to it. {per_aggregate}',
        ),
        _option(
            'accelerate',
            True,
            "Remember the hosts that have not changed, narrow Placement's "
            'query for requests of several devices, and spare Nova work that '
            "cannot change the answer. False leaves Nova's queries, loading "
            'and filters as they are.',
        ),
        _option(
            'topology_levels',
            [],
            'Keys of aggregate metadata, widest first, such as pod,rack. A '
            "host's value is its domain at that level. availability_zone can "
            'be one.',
        ),
        _option(
            'hint_traits',
            [],
            'Globs of the traits that a scheduler hint may prefer or avoid.',
        ),
        _option(
            'collapse_candidates',
            True,
            'Keep only one of the allocation candidates that differ by '
            'swapping identical request groups. Turn it off for a filter of '
            'your own that tells such groups apart.',
        ),
        _option(
            'decision_records',
            False,
            'Log each decision as one line of JSON, at INFO, for '
            '"rp-weigher explain --request-id".',
        ),
        _option(
            'metrics_directory',
            None,
            "The directory of node_exporter's textfile collector, in which "
            'the workers keep rp_weigher.prom. It needs the "metrics" extra.',
        ),
        *(
            _option(
                f'{name}_multiplier',
                1.0,
                f'Scales the {name} rule; 0 turns it off. {per_aggregate}',
            )
            for name in rule_names
        ),
    ]
