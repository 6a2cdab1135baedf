"""Snapshots of the real cloud: its APIs and MariaDB must agree."""

import json
import os
import subprocess

import sqlalchemy as sa

from rp_weigher.cloud import snapshot
from rp_weigher.tests import commands
from rp_weigher.tests.cloud.rig import hardware
from rp_weigher.tests.cloud.rig import launch
from rp_weigher.tests.cloud.rig import processes
from rp_weigher.tests.cloud.rig.api import HOST


def test_both_ways_list_running_failed_and_deleted_servers(
    api, cloud, scheduler, tmp_path
):
    def save(*options):
        path = tmp_path / 'cloud.json'
        done = subprocess.run(
            launch.command(
                *('rp-weigher', 'snapshot', path, '--history=1', '-fjson'),
                *options,
            ),
            env={**os.environ, 'OS_CLIENT_CONFIG_FILE': cloud.clouds_yaml},
            capture_output=True,
            text=True,
            timeout=processes.PATIENCE,
        )
        assert (done.returncode, done.stderr) == (0, '')
        assert json.loads(done.stdout)['down_cells'] == []
        for secret in (cloud.service_account['password'], 'mysql', 'rabbit'):
            assert secret not in path.read_text()
        return snapshot.load(str(path))

    flavor = api.flavor(hardware.NEAR)
    running, gone = api.boot(flavor), api.boot(flavor)
    failed = api.boot(api.flavor({'resources:VGPU': '65'}))
    api.delete(gone)
    cloud.supervisor.wait(
        'the server to go',
        lambda: len(api.servers()) == 2 and len(api.allocations()) == 1,
    )

    listed = save('--os-cloud', 'admin')
    read = save(
        '--from-database', '--config-file', cloud.directory / 'nova.conf'
    )

    assert listed.providers == read.providers
    for copy in (listed, read):
        names = {host.uuid: host.name for host in copy.hosts if host.is_up}
        assert {
            uuid: (
                server.state,
                names.get(server.host),
                len(server.allocations),
            )
            for uuid, server in copy.servers.items()
        } == {
            running['id']: ('active', running[HOST], 3),
            failed['id']: ('error', None, 0),
        }
        [deleted] = [each for each in copy.deleted if each.uuid == gone['id']]
        assert (names[deleted.host], deleted.flavor.name) == (
            gone[HOST],
            flavor,
        )


def test_each_query_for_some_rows_has_an_index(
    api, cloud, scheduler, tmp_path
):
    moved = api.boot(api.flavor({}))
    api.act(moved, 'migrate', until='VERIFY_RESIZE')
    api.delete(api.boot(api.flavor({})))
    unindexed, asked = [], []

    def explain(connection, cursor, statement, parameters, *_):
        if statement.startswith('SELECT') and 'WHERE' in statement:
            cursor.execute(f'EXPLAIN {statement}', parameters)
            names = [column[0] for column in cursor.description]
            for row in cursor.fetchall():
                step = dict(zip(names, row, strict=True))
                asked.append(step['table'])
                is_stored = step['table'] and step['table'][0] != '<'
                if is_stored and not (step['possible_keys'] or step['key']):
                    unindexed.append(step['table'])

    event = sa.engine.Engine, 'before_cursor_execute', explain
    sa.event.listen(*event)
    try:
        done = commands.run(
            *('snapshot', tmp_path / 'cloud.json', '--history=1'),
            *(
                '--from-database',
                '--config-file',
                cloud.directory / 'nova.conf',
            ),
        )
    finally:
        sa.event.remove(*event)
    assert done.status == 0, done.err
    assert {'instances', 'migrations', 'request_specs'} <= set(asked)
    # These are read whole, less their deleted rows, and stay small.
    assert set(unindexed) <= {'services', 'compute_nodes', 'flavors'}
    [migration] = snapshot.load(str(tmp_path / 'cloud.json')).migrations
    assert (migration.server, migration.status) == (moved['id'], 'finished')
