"""Finds the servers that ``--exclude`` names."""

from collections.abc import Callable, Collection, Iterable

from rp_weigher import exceptions
from rp_weigher.cloud.data import Cloud, Server

# By selector: the values by which it finds a server.
_VALUES: dict[str, Callable[[Server], Collection[str | None]]] = {
    'project': lambda server: [server.project_id],
    'flavor': lambda server: [server.flavor.name],
    'tag': lambda server: server.tags or (),
}


def find(cloud: Cloud, texts: Iterable[str], must_match: bool) -> set[str]:
    """Their UUIDs. Raises Error, since a misspelt value protects nobody."""
    found = set()
    for text in texts:
        # A server's name may look like a selector.
        named = {
            server.uuid
            for server in cloud.servers.values()
            if text == server.name or text.lower() == server.uuid
        }
        found |= named
        try:
            found |= _selected(cloud, text)
        except exceptions.Error as error:
            if must_match and not named:
                raise exceptions.Error(f'--exclude: {error}') from None
    return found


def _selected(cloud: Cloud, text: str) -> set[str]:
    servers = cloud.servers.values()
    key, is_selector, value = (part.strip() for part in text.partition('='))
    key = key.lower()
    if not is_selector:
        known = {server.name for server in servers}
        raise exceptions.Error(exceptions.no_such('server', text, known))
    if key == 'host':
        hosts = {cloud.hosts[n].uuid for n in cloud.hosts_named([value])}
        return {server.uuid for server in servers if server.host in hosts}
    if key not in _VALUES:
        raise exceptions.Error(
            exceptions.no_such('selector', key, [*_VALUES, 'host'])
        )
    if key == 'tag' and any(server.tags is None for server in servers):
        raise exceptions.Error('this snapshot has no tags: take a new one')
    values = {server.uuid: _VALUES[key](server) for server in servers}
    known = {each for its in values.values() for each in its if each}
    if key == 'flavor':
        known |= cloud.flavors.keys()
    if value not in known:
        raise exceptions.Error(
            exceptions.no_such(f'server with the {key}', value, known)
        )
    return {uuid for uuid, its in values.items() if value in its}
