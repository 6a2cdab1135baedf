"""Finds devices that a group and another owner would both hand out."""

from collections.abc import Mapping, Sequence

from rp_weigher.conf import reader
from rp_weigher.pcie import claims
from rp_weigher.pcie import conf
from rp_weigher.pcie import grouping
from rp_weigher.pcie import kinds
from rp_weigher.pcie import sysfs
from rp_weigher.pcie import topology

_FIX = 'add it to deny_addresses, or take it from the other owner'


def find_in_files(
    cyborg_files: Sequence[str],
    nova_files: Sequence[str],
    sysfs_root: str | None = None,
) -> list[str]:
    """Return a message naming both owners for each overlap.

    Without a sysfs tree, only what the files alone show is found.

    :raises exceptions.Error: if a file, an option or the tree is unusable.
    """
    cyborg = reader.load(cyborg_files)
    enabled = conf.read_kinds(cyborg)
    if not enabled:
        return []
    others = [*claims.of_nova(nova_files), *claims.of_cyborg(cyborg)]
    if sysfs_root is not None:
        host = sysfs.read(sysfs_root)
        return on_host(host, enabled, claims.owners(others, host))
    found = (_on_paper(kind, claim) for kind in enabled for claim in others)
    return list(dict.fromkeys(filter(None, found)))


def on_host(
    host: topology.Topology,
    enabled: Sequence[kinds.DeviceKind],
    other_owners: Mapping[str, str],
) -> list[str]:
    """Report the claimed devices that would otherwise be in a group."""
    if not other_owners:
        return []
    return [
        f'{function.address} ({function.model}) is claimed by both '
        f'[{found.kind.section}] and {other_owners[function.address]}, so it '
        f'joins no group: {_FIX}'
        for found in grouping.form(host, enabled).groups
        for function in found.functions
        if function.address in other_owners
    ]


def _on_paper(kind: kinds.DeviceKind, claim: claims.Claim) -> str | None:
    models = [model for model in kind.members if claim.matches_model(model)]
    if not models:
        return None
    if claim.interface or not claim.where.is_any:
        # The claim picks devices by place. It overlaps for sure only if the
        # kind admits that place, and something says that a member is there.
        if any(claim.where.meets(denied) for denied in kind.deny):
            return None
        if kind.allow:
            if claim.interface or not any(map(claim.where.meets, kind.allow)):
                return None
        elif claim.product is None:
            return None
    return (
        f'{" or ".join(models)} is claimed by both [{kind.section}] and '
        f'{claim.owner}, so it joins no group: narrow or remove one of them'
    )
