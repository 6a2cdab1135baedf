"""Lets a request that names its host take its disk from a sharing provider.

Nova asks for that host with ``in_tree``, which leaves sharing providers out.
So stock Nova refuses such a boot or move to a host with no disk of its own.
"""

from collections.abc import Callable
from typing import Any

from rp_weigher.nova_plugin.compat import internals
from rp_weigher.nova_plugin.hosts.providers import CannotNarrow
from rp_weigher.nova_plugin.hosts.providers import Providers


def with_pools(
    query: Any, ask: Callable[[Any], Any], client: Any, context: Any
) -> Any:
    """For a query that found nothing: another answer, or None."""
    groups = internals.request_groups(query)
    plain = groups.get('')
    if not (plain and plain.in_tree and 'DISK_GB' in plain.resources):
        return None
    try:
        if not (pools := Providers(client, context).sharing()):
            return None
    except CannotNarrow:
        return None
    root = plain.in_tree
    candidates, summaries, version = ask(internals.beside_tree(query, root))
    if not (kept := [c for c in candidates or () if root in c['allocations']]):
        return None
    roots = {root, *pools.values()}
    return (
        kept,
        {
            uuid: summary
            for uuid, summary in summaries.items()
            if summary['root_provider_uuid'] in roots
        },
        version,
    )
