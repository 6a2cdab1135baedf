"""The operator's settings, parsed."""

from collections.abc import Mapping
import dataclasses
import fnmatch
import functools
from typing import NamedTuple

from rp_weigher.scoring import mixes
from rp_weigher.scoring import names

SPREAD = 'spread'
BALANCE = 'balance'
PACK = 'pack'
DEFRAGMENT = 'defragment'
REFERENCE = 'reference'

CLASS_STRATEGIES = (SPREAD, BALANCE, PACK)
STRATEGIES = (*CLASS_STRATEGIES, DEFRAGMENT, REFERENCE)

DEVICE_CLASSES = (
    'VGPU',
    'PGPU',
    'FPGA',
    'CUSTOM_PCI_*',
    'CUSTOM_PCIE_GROUP_*',
    'CUSTOM_GPU',
    'CUSTOM_GPU_*',
    'CUSTOM_VGPU*',
    'CUSTOM_PGPU*',
    'CUSTOM_FPGA*',
    'CUSTOM_ACCELERATOR_*',
    'CUSTOM_AICHIP',
    'CUSTOM_QAT',
)
PRESSURE_TRAITS = (
    'PRESSURE_CPU',
    'PRESSURE_MEMORY',
    'PRESSURE_DISK',
    'PRESSURE_NETWORK',
)

# Far above Nova's resource weighers and the rules that follow traits.
TRAIT_POINTS = 1000.0


class ClassSetting(NamedTuple):
    pattern: str
    weight: float = 1.0
    strategy: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
    """Each field is the option ``resource_provider_<field>``."""

    weight_multiplier: float = 1.0
    strategy: str = SPREAD
    resources: tuple[ClassSetting, ...] = (ClassSetting('*'),)
    device_classes: tuple[str, ...] = DEVICE_CLASSES
    traits: tuple[str, ...] = ('*',)
    preferred_traits: Mapping[str, float] = dataclasses.field(
        default_factory=dict
    )
    avoided_traits: Mapping[str, float] = dataclasses.field(
        default_factory=lambda: dict.fromkeys(
            map(names.canonical, PRESSURE_TRAITS), 1.0
        )
    )
    preferred_trait_multiplier: float = TRAIT_POINTS
    avoided_trait_multiplier: float = TRAIT_POINTS
    profile: mixes.Mix | None = None
    collapse_candidates: bool = True
    decision_records: bool = False
    # By rule name; a rule that is not here has 1.
    rule_multipliers: Mapping[str, float] = dataclasses.field(
        default_factory=dict
    )

    def setting_for(self, resource_class: str) -> ClassSetting:
        """A class's own entry, else the first glob, else weight 0."""
        matching = [
            setting
            for setting in self.resources
            if fnmatch.fnmatchcase(resource_class, setting.pattern)
        ]
        return min(
            matching,
            key=lambda setting: setting.pattern != resource_class,
            default=ClassSetting(resource_class, 0.0),
        )

    def directed(self, strategy: str) -> str:
        """The strategy, or its opposite under a negative multiplier.

        Swapping keeps both directions on one scale. Negating the score would
        put every host of a stacking aggregate below every other host.
        """
        if self.weight_multiplier >= 0:
            return strategy
        return BALANCE if strategy in (PACK, DEFRAGMENT) else PACK

    @property
    def defragments(self) -> bool:
        return self.directed(self.strategy) == DEFRAGMENT

    @functools.cached_property
    def is_device(self) -> Mapping[str, bool]:
        """By any class's name: whether it is scarce."""
        classes = self.device_classes
        return names.Lookup(functools.partial(names.matches, globs=classes))

    @functools.cached_property
    def is_counted(self) -> Mapping[str, bool]:
        """By any trait's name: whether the ``traits`` option covers it."""
        globs = self.traits
        return names.Lookup(functools.partial(names.matches, globs=globs))

    @functools.cached_property
    def settings(self) -> Mapping[str, ClassSetting]:
        """By any class's name: ``setting_for`` it."""
        return names.Lookup(self.setting_for)

    def packs_device(self, resource_class: str) -> bool:
        """A scarce class is packed, unless it has a strategy of its own."""
        return self.settings[resource_class].strategy in (None, PACK)
