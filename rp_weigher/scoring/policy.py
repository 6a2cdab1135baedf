"""The operator's settings, parsed."""

from collections.abc import Mapping
import dataclasses
import fnmatch
import functools
from typing import NamedTuple

from rp_weigher.scoring import cpu_load
from rp_weigher.scoring import device_kinds
from rp_weigher.scoring import mixes
from rp_weigher.scoring import names

ACTIVE, SHADOW = MODES = 'active', 'shadow'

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
PRESSURE_SPELLINGS = frozenset[str]().union(
    *map(names.spellings, PRESSURE_TRAITS)
)
# Those that the pressure agent sets.
MEASURED_TRAITS = cpu_load.TRAITS.union(map(names.canonical, PRESSURE_TRAITS))

# By resource class: the weigher of Nova's that spreads or stacks it.
NOVA_RESOURCE_WEIGHERS = {
    'MEMORY_MB': 'ram',
    'VCPU': 'cpu',
    'PCPU': 'cpu',
    'DISK_GB': 'disk',
}

# The weighers of Nova's that our rules follow, replace or stay below.
ALLOWED_FOR = frozenset(NOVA_RESOURCE_WEIGHERS.values()) | {
    'pci',
    'soft_affinity',
    'soft_anti_affinity',
    'build_failure',
    'cross_cell_move',
}

# Far above Nova's resource weighers and the rules that follow traits.
TRAIT_POINTS = 1000.0


class ClassSetting(NamedTuple):
    pattern: str
    weight: float = 1.0
    strategy: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
    """A field with no comment is the option ``resource_provider_<field>``."""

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
    # False if the operator has set no strategy, so that Nova's multipliers do.
    has_strategy: bool = True
    # Whether scarce classes are found by what they are. ``device_classes``
    # is then only a list of well-known names.
    finds_devices: bool = True
    # The entries of ``device_classes`` that start with + and with -.
    added_device_classes: tuple[str, ...] = ()
    removed_device_classes: tuple[str, ...] = ()
    # Of the other weighers that are loaded, by the start of their option's
    # name; by its class's name for one from another package.
    nova_multipliers: Mapping[str, float] = dataclasses.field(
        default_factory=dict
    )
    # Whether weight_classes has any weigher but ours.
    has_other_weighers: bool = False
    # By resource class: the "vendor:product" that [pci] alias gives it.
    alias_models: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Those of Nova's filters and options that hold servers to aggregates.
    confined_by: frozenset[str] = frozenset()
    # max_instances_per_host, if NumInstancesFilter is enabled.
    max_servers: int | None = None
    # The same for AggregateNumInstancesFilter, where aggregates can set it.
    max_servers_unless_set: int | None = None
    accelerate: bool = True
    topology_levels: tuple[str, ...] = ()
    hint_traits: tuple[str, ...] = ()
    # Only aggregate metadata sets this.
    preferred_projects: frozenset[str] = frozenset()
    mode: str = ACTIVE
    active_flavors: tuple[str, ...] = ()
    metrics_directory: str | None = None
    load_target: float = 80.0

    def shadows(self, flavor: str) -> bool:
        """Whether Nova is left to place the flavor of this name."""
        name = flavor.lower()
        # A name can have brackets, which a glob takes for a set of letters.
        return self.mode == SHADOW and not any(
            name == glob or fnmatch.fnmatchcase(name, glob)
            for glob in map(str.lower, self.active_flavors)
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
    def spread_by_nova(self) -> Mapping[str, float]:
        """By class: Nova's multiplier, if it spreads what we are to pack."""
        if not self.has_strategy and self.weight_multiplier >= 0:
            return {}
        return {
            name: self.nova_multipliers[weigher]
            for name, weigher in NOVA_RESOURCE_WEIGHERS.items()
            if self.nova_multipliers.get(weigher, 0) > 0
            and self.settings[name].weight
            and self.strategy_of(name) in (PACK, DEFRAGMENT)
        }

    @functools.cached_property
    def own_weigher_multiplier(self) -> float:
        """The largest that the operator has raised above 1, or else 0."""
        sizes = [
            abs(multiplier)
            for name, multiplier in self.nova_multipliers.items()
            if name not in ALLOWED_FOR
        ]
        return max([size for size in sizes if size > 1], default=0.0)

    @property
    def capacity_only_breaks_ties(self) -> bool:
        """The operator ranks by something else, and has set no strategy."""
        return (
            self.has_other_weighers
            and not self.has_strategy
            and self.weight_multiplier >= 0
            and not any(
                self.nova_multipliers.get(weigher)
                for weigher in NOVA_RESOURCE_WEIGHERS.values()
            )
        )

    def strategy_of(self, resource_class: str) -> str:
        """For a class that is not scarce: spread, balance or pack."""
        own = self.settings[resource_class].strategy
        if own or self.has_strategy or self.weight_multiplier < 0:
            return self.directed(own or self.strategy)
        weigher = NOVA_RESOURCE_WEIGHERS.get(resource_class, '')
        multiplier = self.nova_multipliers.get(weigher)
        if not multiplier:
            return self.strategy
        return PACK if multiplier < 0 else SPREAD

    @functools.cached_property
    def by_name(self) -> Mapping[str, device_kinds.Verdict | None]:
        """By any class's name: the verdict, unless it depends on the host."""
        return names.Lookup(self._verdict_by_name)

    def _verdict_by_name(self, name: str) -> device_kinds.Verdict | None:
        if names.matches(name, self.removed_device_classes):
            return device_kinds.UNLISTED
        if names.matches(name, self.added_device_classes):
            return device_kinds.LISTED
        if self.finds_devices:
            return device_kinds.of_standard_class(name)
        is_listed = names.matches(name, self.device_classes)
        return device_kinds.LISTED if is_listed else device_kinds.UNLISTED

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
