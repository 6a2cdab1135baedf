"""The options in cyborg.conf, and their conversion to kinds."""

import collections
from collections.abc import Mapping, Sequence
import logging
import os
import re

from oslo_config import cfg

from rp_weigher import exceptions
from rp_weigher.conf import reader
from rp_weigher.pcie import address
from rp_weigher.pcie import kinds

LOG = logging.getLogger(__name__)

SECTION = 'pcie_groups'
# Four times the GPUs and NICs of the largest servers.
MAX_MEMBERS = 128

_USUAL_NOVA_FILES = (
    '/etc/nova/nova.conf',
    '/etc/nova/nova-compute.conf',
    '/etc/nova/nova.conf.d',
)
_KIND_NAME = re.compile(r'[a-z0-9][a-z0-9_-]{0,39}')
_MEMBER = re.compile(
    r'(?:0x)?([0-9a-f]{4}):(?:0x)?([0-9a-f]{4})(?:\*([1-9][0-9]{0,8}))?'
)

ENABLED = cfg.ListOpt(
    'enabled',
    default=[],
    help='The kinds of group to form. Each has a section named '
    '``[pcie_group_<kind>]``. Earlier kinds choose their devices first.',
)
NOVA_CONFIG_FILES = cfg.ListOpt(
    'nova_config_files',
    help='The configuration files and directories of nova-compute on this '
    'host. Devices that they claim join no group. If unset, those that exist '
    f'of {", ".join(_USUAL_NOVA_FILES)} are read, and with none of them no '
    'group is offered. If empty, none is read.',
)
SYSFS_ROOT = cfg.StrOpt(
    'sysfs_root', default='/sys', help='Where sysfs is mounted.'
)
_OPTS = (ENABLED, NOVA_CONFIG_FILES, SYSFS_ROOT)

_MEMBERS = cfg.ListOpt(
    'members',
    default=[],
    help='The PCI functions in one group, as ``vendor:product`` from '
    '``lspci -nn``, with ``*N`` for several: ``10de:2330*2, 15b3:1021``.',
)
_SCOPE = cfg.StrOpt(
    'scope',
    default='switch',
    help='What the members share. ``switch``: a PCIe switch, the lowest that '
    'holds them all. ``numa``: a NUMA node, nearest devices first.',
)
_ALLOW = cfg.ListOpt(
    'allow_addresses',
    default=[],
    help='If set, only these PCI addresses may be members. Any part of an '
    'address may be ``*``. The address of a PF also stands for its VFs.',
)
_DENY = cfg.MultiStrOpt(
    'deny_addresses',
    default=[],
    help='PCI addresses that are never members, even if allowed, with commas '
    'between them. The option may be repeated: every line of every file '
    'counts.',
)
_SPLIT_CARDS = cfg.BoolOpt(
    'split_cards',
    default=False,
    help='Let the functions of one card, such as the ports of a NIC, go to '
    'different groups if they are in different IOMMU groups. Their guests '
    "then share the card's link and firmware.",
)
_KIND_OPTS = (_MEMBERS, _SCOPE, _ALLOW, _DENY, _SPLIT_CARDS)


class NoNovaFiles(exceptions.ConfigError):
    """So a second owner of the devices cannot be ruled out."""


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [
        (SECTION, list(_OPTS)),
        (f'{kinds.SECTION_PREFIX}<kind>', list(_KIND_OPTS)),
    ]


def read_kinds(conf: cfg.ConfigOpts) -> list[kinds.DeviceKind]:
    """Return the enabled kinds, in order."""
    names = _words(reader.value(conf, SECTION, ENABLED))
    known = {SECTION: _OPTS} | {
        kinds.SECTION_PREFIX + name: _KIND_OPTS for name in names
    }
    _check_lines(reader.lines([*conf.config_file, *conf.config_dirs]), known)

    found: dict[str, kinds.DeviceKind] = {}
    for name in dict.fromkeys(names):
        kind = _read_kind(conf, name)
        if found.setdefault(kind.resource_class, kind) is not kind:
            raise exceptions.ConfigError(
                f'[{SECTION}] enabled: {found[kind.resource_class].name} and '
                f'{name} would both be {kind.resource_class}; rename one'
            )
    return list(found.values())


def require_kinds(conf: cfg.ConfigOpts) -> list[kinds.DeviceKind]:
    if found := read_kinds(conf):
        return found
    raise exceptions.ConfigError(
        f'[{SECTION}] enabled names no kind of group: set it, as in '
        f'"enabled = pair", and add a [pcie_group_pair] section with members'
    )


def nova_files(conf: cfg.ConfigOpts) -> list[str]:
    """Raises NoNovaFiles, unless the operator says that there are none."""
    paths = reader.value(conf, SECTION, NOVA_CONFIG_FILES)
    if paths is not None:
        return [path for path in paths if path]
    if found := [path for path in _USUAL_NOVA_FILES if _may_exist(path)]:
        return found
    raise NoNovaFiles(
        "nova-compute's configuration was not found, and it may claim the "
        f'same devices: set [{SECTION}] nova_config_files to its files, or '
        f'to nothing if Nova passes no device through on this host'
    )


def _may_exist(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        # A file in a closed directory must fail loudly, when it is read.
        return isinstance(error, PermissionError)
    return True


def _check_lines(
    lines: Sequence[reader.Line], known: Mapping[str, Sequence[cfg.Opt]]
) -> None:
    """A deny-list that is not read would give away the host's own NIC."""
    # A kind that is not enabled may keep its section.
    spare = {line.section for line in lines if line.name == _MEMBERS.dest}
    for line in lines:
        names = [option.dest for option in known.get(line.section, ())]
        if not names:
            if line.name != _DENY.dest or line.section in spare:
                continue
            problem = (
                f'{line.name} is not read: move it to the section of a kind, '
                f'[{kinds.SECTION_PREFIX}<kind>]'
            )
        elif line.name not in names:
            problem = exceptions.no_such('option', line.word, names)
        elif line.has_comment and '#' in line.value:  # ";" separates entries
            problem = f'{line.name}: {reader.COMMENT}'
        else:
            continue
        raise exceptions.ConfigError(
            f'{line.place}: in [{line.section}], {problem}'
        )
    for line, problem in reader.overridden(lines):
        if line.section in known and line.name != _DENY.dest:
            LOG.warning('%s: %s %s', line.place, line.name, problem)


def _read_kind(conf: cfg.ConfigOpts, name: str) -> kinds.DeviceKind:
    if not _KIND_NAME.fullmatch(name):
        raise exceptions.ConfigError(
            f'[{SECTION}] enabled: {name!r} cannot name a kind; use up to 40 '
            f'letters, digits, "_" and "-"'
        )
    section = kinds.SECTION_PREFIX + name
    scope = reader.value(conf, section, _SCOPE).lower()
    if scope not in ('switch', 'numa'):
        raise exceptions.ConfigError(
            f'[{section}] scope: {scope!r} is not a scope; use switch or numa'
        )
    return kinds.DeviceKind(
        name=name,
        members=_read_members(conf, section),
        scope=scope,
        allow=_read_patterns(conf, section, _ALLOW),
        deny=_read_patterns(conf, section, _DENY),
        split_cards=reader.value(conf, section, _SPLIT_CARDS),
    )


def _read_members(conf: cfg.ConfigOpts, section: str) -> dict[str, int]:
    text = ','.join(reader.value(conf, section, _MEMBERS))
    members: collections.Counter[str] = collections.Counter()
    for word in _words(['*'.join(map(str.strip, text.split('*')))]):
        # lspci prints the IDs in square brackets.
        match = _MEMBER.fullmatch(word.replace('[', '').replace(']', ''))
        if not match:
            raise exceptions.ConfigError(
                f'[{section}] members: {word!r} is not a member; write '
                f'vendor:product as lspci -nn shows it, with *N for a count '
                f'of 1 or more, as in 10de:2330*2'
            )
        members[f'{match[1]}:{match[2]}'] += int(match[3] or 1)
    if not members:
        raise exceptions.ConfigError(
            f'[{section}] members is not set: add it, as in "members = '
            f'10de:2330, 15b3:1021", or take the kind out of [{SECTION}] '
            f'enabled'
        )
    if members.total() > MAX_MEMBERS:
        raise exceptions.ConfigError(
            f'[{section}] members: {members.total()} functions are too many '
            f'for one group; ask for {MAX_MEMBERS} at most'
        )
    return dict(members)


def _read_patterns(
    conf: cfg.ConfigOpts, section: str, option: cfg.Opt
) -> list[address.Pattern]:
    try:
        words = _words(reader.value(conf, section, option))
        return [parse_pattern(word) for word in words]
    except ValueError as error:
        raise exceptions.ConfigError(
            f'[{section}] {option.dest}: {error}'
        ) from None


def parse_pattern(text: str) -> address.Pattern:
    # Nova reads "3b" as a slot and "0000:3b" as a bus and slot: never meant.
    if text.count(':') == 2 or re.fullmatch(r'[^:]{1,2}:[^:]+', text):
        try:
            return address.Pattern.from_glob(text)
        except ValueError:
            pass
    raise ValueError(
        f'{text!r} is not a PCI address; write it as 0000:3b:00.0, with * '
        f'for any part'
    )


def _words(items: Sequence[str]) -> list[str]:
    """Split on spaces, line ends and semicolons as well as commas."""
    return re.findall(r'[^\s,;]+', ','.join(items).lower())
