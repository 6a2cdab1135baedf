"""The servers and server groups of a description."""

from collections.abc import Collection, Mapping, Sequence
import itertools

from rp_weigher.cloud import description_schema
from rp_weigher.cloud import description_values
from rp_weigher.cloud.data import Cloud, Json, Server, sriov_ports, uuid_for
from rp_weigher.cloud.description_values import known
from rp_weigher.scoring import model

# Nova's vm_states.
_ON_A_HOST = ('active', 'stopped', 'paused', 'suspended', 'rescued', 'shelved')
_ON_NO_HOST = ('error', 'shelved_offloaded')
# As "openstack server list" shows them.
_STATUSES = {'shutoff': 'stopped', 'rescue': 'rescued'}
_HINTS_OF_SERVERS = ('same_host', 'different_host')


def add(cloud: Cloud, document: Json, hosts: Mapping[str, list[str]]) -> None:
    """``hosts`` are those that each name stands for. Raises ValueError."""
    for name, entry in document.get('server_groups', {}).items():
        with description_values.within('server group', name):
            _add_group(cloud, name, entry)
    entries = document.get('servers', ())
    most = description_schema.MAX_SERVERS
    if sum(entry.get('count', 1) for entry in entries) > most:
        raise ValueError(f'use at most {most} servers')
    names = {n for e in entries for n in description_values.names_of(e)}
    for entry in entries:
        with description_values.within('server', entry['name']):
            _add_servers(cloud, entry, hosts, names)


def _add_group(cloud: Cloud, name: str, entry: Json | str) -> None:
    details: Json = {'policy': entry} if isinstance(entry, str) else entry
    policy = details['policy'].strip().lower().replace('_', '-')
    known('policy', policy, model.GROUP_POLICIES)
    if 'max_server_per_host' in details and policy != 'anti-affinity':
        raise ValueError('max_server_per_host needs the policy anti-affinity')
    cloud.add_server_group(
        name, policy, int(details.get('max_server_per_host', 1))
    )


def _add_servers(
    cloud: Cloud,
    entry: Json,
    hosts: Mapping[str, list[str]],
    server_names: Collection[str],
) -> None:
    """They are dealt in turn to the hosts of an entry that has a count."""
    flavor = cloud.flavors[known('flavor', entry['flavor'], cloud.flavors)]
    state = _state(entry)
    group = None
    if 'group' in entry:
        group = uuid_for(f'group {entry["group"]}')
        if group not in cloud.server_groups:
            groups = [each.name for each in cloud.server_groups.values()]
            known('server group', entry['group'], groups)
    among: list[str] = []
    if 'host' in entry:
        among += map(uuid_for, hosts[known('host', entry['host'], hosts)])
    places: Sequence[str | None] = among or [None]
    hints = _hints(entry, server_names)
    image = description_values.texts(entry.get('image_properties', {}))
    networks = entry.get('sriov_ports', ())
    if networks:
        networks = description_values.physical_networks(
            networks, cloud.physical_networks()
        )
    has_profile = 'accel:device_profile' in flavor.extra_specs
    for name, host in zip(
        description_values.names_of(entry), itertools.cycle(places)
    ):
        uuid = uuid_for(f'server {name}')
        if uuid in cloud.servers:
            raise ValueError(f'the name {name!r} is taken: use another')
        if len(among) > 1:
            cloud.dealt_among[uuid] = among
        cloud.servers[uuid] = Server(
            uuid,
            name,
            flavor,
            host,
            state=state,
            zone=entry.get('zone'),
            group=group,
            project_id=entry.get('project_id'),
            boots_from_volume=entry.get('boot_from_volume', False),
            image_properties=dict(image),
            hints=dict(hints),
            ports=sriov_ports(name, networks),
            device_groups=None if has_profile else [],
            is_locked=entry.get('locked', False),
            tags=[tag.strip() for tag in entry.get('tags', ())],
            has_encrypted_volume=entry.get('encrypted_volume', False),
            load=description_values.load(entry, 1),
        )


def _state(entry: Json) -> str:
    state: str = entry.get('state', 'active').strip().lower()
    state = _STATUSES.get(state, state)
    known('state', state, _ON_A_HOST + _ON_NO_HOST)
    if 'host' not in entry and state in _ON_A_HOST:
        raise ValueError('add a host, or for a failed boot "state: error"')
    if 'host' in entry and state == 'shelved_offloaded':
        raise ValueError('an offloaded server is on no host: leave that out')
    return state


def _hints(entry: Json, server_names: Collection[str]) -> dict[str, list[str]]:
    hints = {
        key: [value] if isinstance(value, str) else value
        for key, value in entry.get('hints', {}).items()
    }
    if 'group' in hints:
        raise ValueError('write "group:" beside its name, not as a hint')
    for key in hints.keys() & _HINTS_OF_SERVERS:
        hints[key] = [
            uuid_for(f'server {known("server", name, server_names)}')
            for name in hints[key]
        ]
    return hints
