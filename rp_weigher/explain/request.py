"""The server to explain, as the command line describes it."""

from collections.abc import Mapping, Sequence
import dataclasses
import re

from rp_weigher import exceptions
from rp_weigher.cloud import data
from rp_weigher.cloud.data import Cloud, Flavor
from rp_weigher.explain import operations


@dataclasses.dataclass
class ExplainedServer:
    flavor: Flavor
    device_groups: Sequence[data.RequestGroup] = ()
    availability_zone: str | None = None
    project_id: str | None = None
    boots_from_volume: bool = False
    hints: Sequence[tuple[str, str]] = ()
    group_policy: str | None = None
    # The host of each member that its group already has.
    member_hosts: Sequence[str] = ()
    # One that exists, to which all of the above are changes.
    existing: data.Server | None = None
    # What failed for it. With none, it is booted afresh.
    operation: operations.Operation | None = None


def flavor(
    cloud: Cloud,
    name: str | None,
    sizes: Mapping[str, int | None],
    extra_specs: Sequence[str],
    otherwise: Flavor | None = None,
) -> Flavor:
    """The named flavor, or another, with these sizes and KEY=VALUE specs."""
    if name is not None and name not in cloud.flavors:
        raise exceptions.Error(
            exceptions.no_such('flavor', name, cloud.flavors)
        )
    base = cloud.flavors[name] if name else otherwise or Flavor('inline')
    specs = dict(base.extra_specs)
    for text in extra_specs:
        key, is_pair, value = text.partition('=')
        if not is_pair or not key.strip():
            raise exceptions.Error(f'--property {text!r}: write KEY=VALUE')
        specs[key.strip()] = value.strip()
    made = dataclasses.replace(base, extra_specs=specs)
    for field, size in sizes.items():
        if size is not None:
            setattr(made, field, size)
    return made


def device_group(number: int, text: str) -> data.RequestGroup:
    """One group of a Cyborg device profile."""
    group = data.RequestGroup(f'device_profile_{number}')
    for item in text.replace(' ', '').split(','):
        if match := re.fullmatch(r'resources:(\w+)=([1-9][0-9]{0,8})', item):
            group.resources[match[1].upper()] = int(match[2])
        elif match := re.fullmatch(r'trait:(\w+)=(required|forbidden)', item):
            traits = getattr(group, match[2])
            traits[:] = sorted({*traits, match[1].upper()})
        else:
            group.resources.clear()
            break
    if not group.resources:
        raise exceptions.Error(
            f'--device-group {text!r}: write resources:CLASS=N, then any '
            f'trait:NAME=required or forbidden, with commas between them'
        )
    return group


def find_server(cloud: Cloud, wanted: str) -> data.Server:
    """By its UUID, or by a name that no other has."""
    wanted = wanted.strip()
    servers = [*cloud.servers.values(), *cloud.deleted]
    found = [s for s in servers if s.uuid == wanted.lower()] or [
        s for s in servers if s.name == wanted
    ]
    if len(found) > 1:
        raise exceptions.Error(
            f'{len(found)} servers are named {wanted!r}: give a UUID, such '
            f'as {found[0].uuid}'
        )
    if found:
        return found[0]
    problem = f'there is no server {wanted[:255]!r}'
    if close := exceptions.closest(wanted[:255], {s.name for s in servers}):
        raise exceptions.Error(f'{problem}: did you mean {close!r}?')
    if cloud.down_cells:
        problem += f' (it lacks the cells {", ".join(cloud.down_cells)})'
    raise exceptions.Error(
        f'{problem}: if it is newer than the cloud file, take a new snapshot; '
        f'if it has been deleted, give --request-id and --records'
    )
