"""The services' configuration files, as sections of options."""

import json

from rp_weigher.tests.cloud.rig import nfv
from rp_weigher.tests.cloud.rig import processes

_LIVE = {'live_migratable': 'yes'}


def credentials(auth_url, user, password):
    """Each user has a project of the same name."""
    return {
        'auth_url': auth_url,
        'username': user,
        'password': password,
        'project_name': user,
        'user_domain_id': 'default',
        'project_domain_id': 'default',
    }


def keystone(directory, database):
    return {
        **_no_system_policy(directory),
        'database': {'connection': database},
        'cache': {'enabled': True, 'backend': 'oslo_cache.dict'},
        'identity': {'password_hash_rounds': 4},
        'token': {'expiration': 24 * 3600},
        'fernet_tokens': {'key_repository': directory / 'fernet'},
        'fernet_receipts': {'key_repository': directory / 'fernet'},
        'credential': {'key_repository': directory / 'fernet'},
    }


def placement(directory, database, account):
    return {
        **_no_system_policy(directory),
        'placement_database': _pooled(database),
        'keystone_authtoken': _token_check(account),
        # Twenty claims at once, on three hosts, collide more than is usual.
        'placement': {'allocation_conflict_retry_count': 100},
    }


def nova(directory, databases, transport_url, account, stand_ins_url):
    return {
        **_no_system_policy(directory),
        'DEFAULT': {
            'host': 'controller',
            'my_ip': '127.0.0.1',
            'state_path': directory,
            'transport_url': transport_url,
            # A busy machine must not look like a broken cloud.
            'rpc_response_timeout': processes.PATIENCE,
            'service_down_time': 3600,
            'report_interval': 60,
            # Nova sleeps this long before it stops.
            'manager_shutdown_timeout': 0,
        },
        'api_database': _pooled(databases['nova_api']),
        'database': _pooled(databases['nova_cell1']),
        'oslo_concurrency': {'lock_path': directory / 'locks'},
        'oslo_messaging_rabbit': {'heartbeat_timeout_threshold': 0},
        'oslo_messaging_notifications': {'driver': 'noop'},
        'keystone_authtoken': _token_check(account),
        'placement': account,
        'glance': {'api_servers': stand_ins_url},
        'neutron': {**account, 'endpoint_override': stand_ins_url},
        'conductor': {'workers': 1},
        # It would make a choice depend on how lately the host built a server.
        'filter_scheduler': {'io_ops_weight_multiplier': 0},
        'quota': {'driver': 'nova.quota.NoopQuotaDriver'},
        'vnc': {'enabled': False},
    }


def compute(host, state_path, is_small):
    """A small host has half of everything reserved."""
    return {
        'DEFAULT': {
            'host': host,
            'state_path': state_path,
            'compute_driver': 'fake.FakeDriverWithoutFakeNodes',
            'reserved_host_cpus': 500 * is_small,
            'reserved_host_memory_mb': 400_000 * is_small,
            'reserved_host_disk_mb': 300_000 * 1024 * is_small,
        },
        'api_database': {'connection': ''},
        'database': {'connection': ''},
        # A refresh could pick up a child provider that a test then deletes,
        # and every build on the host would fail until the next one.
        'compute': {'resource_provider_association_refresh': 0},
    }


def pci():
    """For every Nova service. Only a VF can be migrated live."""
    aliases = [
        {'name': 'gpu', **nfv.GPU},
        {'name': 'vf', **nfv.VF, 'device_type': 'type-VF', **_LIVE},
    ]
    return _multi(
        '[filter_scheduler]\npci_in_placement = true\n[pci]', 'alias', aliases
    )


def pci_devices():
    specs = [nfv.GPU, nfv.VF | _LIVE]
    return _multi('[pci]\nreport_in_placement = true', 'device_spec', specs)


def _multi(head, option, values):
    lines = (f'{option} = {json.dumps(value)}' for value in values)
    return '\n'.join([head, *lines, ''])


def nfv_compute(host, state_path):
    made = compute(host, state_path, is_small=False)
    made['DEFAULT'] |= {
        'compute_driver': 'nfv_fake.Driver',
        'initial_cpu_allocation_ratio': 2,
        'report_interval': 2,
        'update_resources_interval': 20,
    }
    return made


def _pooled(database):
    """Twenty boots on a slow machine can exhaust the usual 15 connections."""
    return {'connection': database, 'max_overflow': 60}


def _token_check(account):
    return {
        **account,
        'www_authenticate_uri': account['auth_url'],
        'service_token_roles_required': True,
    }


def _no_system_policy(directory):
    return {
        'oslo_policy': {
            'policy_file': directory / 'policy.yaml',
            'policy_dirs': directory / 'policy.d',
        }
    }
