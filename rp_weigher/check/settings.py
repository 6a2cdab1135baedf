"""Checks that the plugin is on, and the names and values of its options."""

from collections.abc import Collection
import difflib

from rp_weigher import exceptions
from rp_weigher.check import finding
from rp_weigher.check import flavors
from rp_weigher.check import loading
from rp_weigher.cloud.data import Cloud
from rp_weigher.conf import nova_conf
from rp_weigher.conf import nova_weighers
from rp_weigher.conf import options
from rp_weigher.conf import plugins
from rp_weigher.conf import policies
from rp_weigher.conf import reader
from rp_weigher.scoring.policy import ACTIVE, SHADOW, Policy

_WEIGHT_CLASSES = f'[{options.GROUP}] weight_classes'
_THE_LINE = f'{nova_conf.NOVA_WEIGHERS},{nova_conf.OUR_WEIGHERS[0]}'
# Nova's own option, in [compute].
_NOT_OURS = 'resource_provider_association_refresh'
# These take a line for each entry.
_REPEATABLE = ('available_filters', 'alias', 'pci_alias')

# Nova need not be installed, so its options are listed here; a test holds the
# lists to the real ones.
_SCHEDULER = """
    discover_hosts_in_cells_interval enable_isolated_aggregate_filtering
    image_metadata_prefilter limit_tenants_to_placement_aggregate max_attempts
    max_placement_results placement_aggregate_required_for_tenants
    query_placement_for_image_type_support
    query_placement_for_routed_network_aggregates workers
"""
_FILTER_SCHEDULER = """
    aggregate_image_properties_isolation_namespace
    aggregate_image_properties_isolation_separator available_filters
    enabled_filters host_subset_size image_properties_default_architecture
    image_props_weight_setting isolated_hosts isolated_images
    max_instances_per_host max_io_ops_per_host pci_in_placement
    restrict_isolated_hosts_to_isolated_images shuffle_best_same_weighed_hosts
    track_instance_changes weight_classes
"""
_METRICS = 'required weight_multiplier weight_of_unavailable weight_setting'
NOVA_OPTIONS = {
    'scheduler': _SCHEDULER.split(),
    'filter_scheduler': _FILTER_SCHEDULER.split()
    + [name + nova_weighers.SUFFIX for name in nova_weighers.WEIGHERS],
    'metrics': _METRICS.split(),
}
# Other sections have options of these names, or a package's might.
_COMMON = 'workers', 'required'


def subject(name: str) -> str:
    return f'[{options.GROUP}] {options.PREFIX}{name}'


def enabling(conf: nova_conf.NovaConf) -> finding.Findings:
    classes = conf.weight_classes()
    ours = [path for path in classes if path in nova_conf.OUR_WEIGHERS]
    for path in classes:
        if not loading.is_one_word(path):
            yield finding.error(
                _WEIGHT_CLASSES,
                'an entry is empty, or holds a space, a quote or an indented '
                'line, so the scheduler will not start: put one comma between '
                'entries, and nothing after the last',
            )
        elif nova_conf.is_meant_as_ours(path) and path not in ours:
            yield finding.error(
                _WEIGHT_CLASSES,
                f'there is no {path!r}: write {nova_conf.OUR_WEIGHERS[0]}',
            )
    if not ours:
        yield finding.error(
            _WEIGHT_CLASSES,
            f'rp-weigher is not enabled: set weight_classes = {_THE_LINE}',
        )
    elif len(ours) > 1:
        yield finding.warning(
            _WEIGHT_CLASSES, 'rp-weigher is listed twice; it counts once'
        )
    elif classes == ours:
        yield finding.warning(
            _WEIGHT_CLASSES,
            f"Nova's weighers are off, those for soft affinity and failed "
            f'builds included: to keep them, set weight_classes = {_THE_LINE}',
        )
    if conf.has_remote_source():
        yield finding.warning(
            '[DEFAULT] config_source',
            'options from other sources are not read, and so not checked',
        )


def spelling(conf: nova_conf.NovaConf) -> finding.Findings:
    """oslo.config passes over an unknown option in silence."""
    known = [option.dest for option in options.build(plugins.rules())]
    for path, section, name in conf.keys:
        if name == _NOT_OURS or (section == options.GROUP and name in known):
            continue
        if name in options.REMOVED:
            yield finding.warning(
                f'[{section}] {name}',
                f'in {path}, has been removed and does nothing: delete it',
            )
            continue
        plain = name.lower().replace('-', '_')
        start = plain[: len(options.PREFIX)]
        likeness = difflib.SequenceMatcher(None, start, options.PREFIX).ratio()
        if name in known:
            problem = f'is ignored there: move it to [{options.GROUP}]'
        elif likeness > 0.85 and section in (options.GROUP, 'DEFAULT'):
            problem = f'is not an option: {_suggest(plain, known)}'
        else:
            continue
        # Without "=", a line's key may run on into its value.
        word = name.split()[0]
        yield finding.error(f'[{section}] {word}', f'in {path}, {problem}')


def lines(conf: nova_conf.NovaConf) -> finding.Findings:
    """Those that oslo.config reads otherwise than a person would."""
    for line, problem in reader.overridden(conf.lines):
        if line.name not in _REPEATABLE:
            first = line.value.partition('\n')[0][:200]
            yield finding.warning(
                f'[{line.section}] {line.word}',
                f'{line.place} ({first!r}) {problem}',
            )
    for line in conf.lines:
        if line.has_comment:
            yield finding.error(
                f'[{line.section}] {line.word}',
                f'in {line.place}, {reader.COMMENT}',
            )
    for path, section in dict.fromkeys(key[:2] for key in conf.keys):
        if _is_misspelt_section(section):
            yield finding.error(
                f'[{section}]',
                f'in {path}, is not read: did you mean [{options.GROUP}]?',
            )


def _is_misspelt_section(section: str) -> bool:
    likeness = difflib.SequenceMatcher(None, section, options.GROUP)
    return 0.85 < likeness.ratio() < 1


def values(
    conf: nova_conf.NovaConf,
) -> tuple[Policy, list[finding.Finding]]:
    """The policy, with the default in place of each bad value."""
    good: dict[str, object] = {}
    found = []
    for option in options.build(plugins.rules()):
        name = option.dest.removeprefix(options.PREFIX)
        try:
            value = {name: conf.get(options.GROUP, option)}
            policies.to_policy(value)
        except exceptions.ConfigError as error:
            problem = str(error).removeprefix(subject(name)).lstrip(' =:')
            found.append(finding.error(subject(name), problem))
            value = {name: option.default}
        good |= value
    return policies.to_policy(good), found


def needless_flavors(policy: Policy) -> finding.Findings:
    if policy.mode == ACTIVE and policy.active_flavors:
        yield finding.warning(
            subject('active_flavors'),
            f'limits nothing, since every flavor is active: set '
            f'{options.PREFIX}mode = {SHADOW}, or remove it',
        )


def unmatched(
    cloud: Cloud, policy: Policy, traits: Collection[str]
) -> finding.Findings:
    """The options that name a trait or a flavor that the cloud lacks."""
    for option in ('preferred_traits', 'avoided_traits'):
        for trait in getattr(policy, option):
            if flavors.is_missing(trait, traits):
                yield finding.warning(
                    subject(option), f'no host has {trait}: check the spelling'
                )
    names = [flavor.name for flavor in cloud.flavors.values()]
    for glob in policy.active_flavors if names else ():
        alone = Policy(mode=SHADOW, active_flavors=(glob,))
        if all(map(alone.shadows, names)):
            yield finding.warning(
                subject('active_flavors'),
                f'{glob!r} matches no flavor: check the spelling, and put '
                f'commas between the entries',
            )


def _suggest(name: str, known: list[str]) -> str:
    tails = {each.removeprefix(options.PREFIX): each for each in known}
    tail = name.split('_', 2)[-1]
    if close := exceptions.closest(tail, tails):
        return f'did you mean {tails[close]}?'
    return f'after {options.PREFIX} comes one of {", ".join(tails)}'


def misplaced(conf: nova_conf.NovaConf) -> finding.Findings:
    """Nova's scheduling options, in a section where they do nothing.

    oslo-config-validator cannot do this: it needs Nova, reads one file, and
    says only that an option is unknown.
    """
    homes = {
        name: home for home in NOVA_OPTIONS for name in NOVA_OPTIONS[home]
    }
    for path, section, name in conf.keys:
        # A misspelt section is reported once, and not for each option.
        if name in homes and _is_misspelt_section(section):
            continue
        if name in _COMMON and section not in NOVA_OPTIONS:
            continue
        if homes.get(name, section) != section:
            yield finding.error(
                f'[{section}] {name}',
                f'in {path}, is ignored there: move it to [{homes[name]}]',
            )
