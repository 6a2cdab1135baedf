"""Asks Placement why it offered no candidate on a host."""

from collections.abc import Iterator, Sequence
import re
from urllib import parse

from rp_weigher.clients import placement
from rp_weigher.clients import service
from rp_weigher.cloud.data import Cloud, Provider

Params = list[tuple[str, str]]

_SHARES = 'MISC_SHARES_VIA_AGGREGATE'
# Parameters whose values are lists of separate conditions.
_LISTS = re.compile(r'resources.*|required.*|root_required')


def providers_without_hard_rules(
    client: placement.Client, query: str, group_policy: str
) -> set[str]:
    """Those offered if our rules are kept out of the query."""
    params = [
        (key, group_policy if key == 'group_policy' else value)
        for key, value in parse.parse_qsl(query)
        if key != 'same_subtree'
    ]
    if params == parse.parse_qsl(query):
        return set()
    return _providers(client, params) or set()


def only(cloud: Cloud, root: str) -> Cloud:
    """One host's tree, and the trees that may share with it."""
    trees = cloud.trees()
    providers = {
        provider.uuid: provider
        for uuid, tree in trees.items()
        if uuid == root or any(_SHARES in each.traits for each in tree)
        for provider in tree
    }
    return Cloud(providers, flavors=cloud.flavors)


def unmet(
    client: placement.Client, query: str, tree: Sequence[Provider]
) -> list[str]:
    """Builds the query up, and lists each condition that loses the host.

    Placement must hold no other host.
    """
    met: Params = []
    failed = []
    for key, value in _conditions(query):
        found = _providers(client, _joined([*met, (key, value)]))
        if found:
            met.append((key, value))
        # Otherwise it is about a group whose resources were not met.
        elif found is not None:
            failed.append(_describe(key, value, tree))
    return list(dict.fromkeys(failed))


def _conditions(query: str) -> Iterator[tuple[str, str]]:
    params = sorted(
        parse.parse_qsl(query), key=lambda p: not p[0].startswith('resources')
    )
    for key, value in params:
        if _LISTS.fullmatch(key) and not value.startswith('in:'):
            yield from ((key, item) for item in value.split(','))
        elif key != 'limit':
            yield key, value


def _joined(conditions: Params) -> Params:
    single = {'limit': '1', 'group_policy': 'none'}
    repeated = []
    for key, value in conditions:
        if key.startswith('resources') or key == 'root_required':
            single[key] = f'{single[key]},{value}' if key in single else value
        elif key == 'group_policy':
            single[key] = value
        else:
            repeated.append((key, value))
    return [*single.items(), *repeated]


def _providers(client: placement.Client, params: Params) -> set[str] | None:
    """None if Placement refuses the query."""
    try:
        body = client.get(f'/allocation_candidates?{parse.urlencode(params)}')
    except service.RequestError:
        return None
    return {
        uuid
        for request in body['allocation_requests']
        for uuid in request['allocations']
    }


def _describe(key: str, value: str, tree: Sequence[Provider]) -> str:
    if key.startswith('resources'):
        name = value.partition(':')[0]
        stocks = [p.inventories[name] for p in tree if name in p.inventories]
        if not stocks:
            return f'it has no {name}'
        free = [max(stock.capacity - stock.used, 0) for stock in stocks]
        text = f'{value} does not fit ({sum(free)} free'
        if len(free) > 1:
            text += f', on {sum(map(bool, free))} of {len(free)} providers'
        largest = max(stock.max_unit for stock in stocks)
        return text + (
            f', max_unit {largest})' if largest < max(free) else ')'
        )
    if 'required' in key:
        if value.startswith('!'):
            return f'it has the forbidden trait {value[1:]}'
        return f'it lacks the trait {value}'
    if key.startswith('member_of'):
        return f'its aggregates do not meet {key}={value}'
    return f'it cannot meet {key}={value}'
