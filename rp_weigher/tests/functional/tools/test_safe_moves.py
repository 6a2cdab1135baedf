"""A plan risks no data, and leaves alone what it was not allowed to move."""

import pytest

from rp_weigher.cloud import loader
from rp_weigher.planner import saved
from rp_weigher.tests.functional.tools import described
from rp_weigher.tests.functional.tools.described import description
from rp_weigher.tests.functional.tools.described import flavor
from rp_weigher.tests.functional.tools.described import host
from rp_weigher.tests.functional.tools.described import server

PMEM = 'CUSTOM_PMEM_NAMESPACE_SMALL'
MODELS = {'gpu': described.GPU, 'nvme': '144d:a80a', 'card': '1234:5678'}
CONF = described.CONF + (
    'alias = {"name": "nvme", "vendor_id": "144d", "product_id": "a80a"}\n'
    'alias = {"name": "card", "vendor_id": "1234", "product_id": "5678"}\n'
)
FLAVORS = {
    'disk': flavor(1) | {'disk_gb': 10},
    'scratch': flavor(1) | {'disk_gb': 10, 'ephemeral_gb': 10},
    'pmem': flavor(1, {'hw:pmem': 'SMALL'}),
    'vtpm': flavor(1, {'hw:tpm_version': '2.0'}),
    **{n: flavor(1, {'pci_passthrough:alias': f'{n}:1'}) for n in MODELS},
}


def pair(*servers):
    """Two hosts, a and b, that can each take any of FLAVORS."""
    hosts = [
        host(
            name,
            devices=[{'pci': model} for model in MODELS.values()],
            traits=[
                f'COMPUTE_SECURITY_TPM_{each}'
                for each in ('2_0', 'TIS', 'SECRET_SECURITY_USER')
            ],
            numa_nodes=1,
        )
        for name in 'ab'
    ]
    for each in hosts:
        each['resources'] |= {'DISK_GB': 100, PMEM: 1}
    return description(hosts, servers, FLAVORS)


def kinds(done):
    return {row['Server']: row['Kind'] for row in done.json()}


@pytest.mark.parametrize(
    ('details', 'lost'),
    [
        ({'flavor': 'disk'}, 'a local disk'),
        ({'flavor': 'scratch', 'boot_from_volume': True}, 'a local disk'),
        ({'flavor': 'pmem'}, 'persistent memory'),
        ({'flavor': 'nvme'}, 'a passed-through disk (nvme)'),
    ],
)
def test_an_evacuation_loses_data_only_with_consent(
    plan, tmp_path, details, lost
):
    cloud = pair(
        server('db', 'c1', 'a') | details,
        server('web', 'disk', 'a', boot_from_volume=True, locked=True),
    )
    path = tmp_path / 'plan.json'

    done = plan(cloud, 'evacuate', 'a', conf=CONF)
    assert (done.status, kinds(done)) == (1, {'web': 'evacuate'})
    assert f'it would lose {lost}, so it needs --allow-rebuild' in done.err

    done = plan(
        cloud, 'evacuate', 'a', '--allow-rebuild', '--save', path, conf=CONF
    )
    assert 'lose what they kept on the dead host: db.' in done.err
    assert {s.server: s.loses_disk for s in saved.load(str(path)).steps} == {
        'db': True,
        'web': False,
    }


@pytest.mark.parametrize('where', ['pool', 'host', 'nova.conf'])
def test_a_disk_on_shared_storage_needs_no_consent(plan, where):
    cloud = description(
        [host('a'), host('b')], [server('db', 'scratch', 'a')], FLAVORS
    )
    conf = CONF + '[libvirt]\nimages_type = rbd\n' * (where == 'nova.conf')
    if where == 'pool':
        pool = {'name': 'nfs', 'disk_gb': 100, 'hosts': ['a', 'b']}
        cloud['shared_storage'] = [pool]
    else:
        for each in cloud['hosts']:
            each['resources']['DISK_GB'] = 100
    if where == 'host':
        cloud['hosts'][0]['images_type'] = 'rbd'

    assert kinds(plan(cloud, 'evacuate', 'a', conf=conf)) == {'db': 'evacuate'}

    cloud['hosts'][0]['images_type'] = 'qcow2'
    done = plan(cloud, 'evacuate', 'a', conf=conf)
    assert done.status == (where != 'pool')


def test_a_real_root_disk_of_no_stated_size_is_still_a_disk(plan, tmp_path):
    assert plan(pair(server('db', 'c1', 'a')), 'evacuate', 'a').status == 0
    cloud = loader.load(str(tmp_path / 'cloud.yaml'))
    for each in cloud.servers.values():
        each.allocations = {}
    assert 'a local disk' in plan(cloud, 'evacuate', 'a').err


def test_a_server_that_may_be_deleted_or_elsewhere_is_not_evacuated(
    plan, tmp_path
):
    plan(pair(), 'empty', 'a')
    cloud = loader.load(str(tmp_path / 'cloud.yaml'))
    for task in ('deleting', 'migrating', 'rebuilding', 'rebooting_hard'):
        cloud.add_server(
            task, cloud.flavors['c1'], 'a', task=task, allocations={}
        )

    done = plan(cloud, 'evacuate', 'a', '--allow-rebuild')

    assert kinds(done) == {'rebooting_hard': 'evacuate'}
    assert done.err.count('it is busy') == 3


def test_capacity_counts_the_room_for_local_disks_too(capacity):
    cloud = pair(server('db', 'disk', 'a', encrypted_volume=True))
    [row] = capacity(cloud, '--flavor', 'c1', '--without', 'a').json()
    assert (row['Displaced'], row['Stuck']) == (1, 0)


@pytest.mark.parametrize(
    ('details', 'why', 'option'),
    [
        ({'flavor': 'pmem', 'state': 'stopped'}, 'persistent memory', None),
        ({'flavor': 'nvme'}, 'a passed-through disk (nvme)', None),
        ({'flavor': 'card'}, 'may be a disk', ['--not-a-disk', 'card']),
        ({'flavor': 'vtpm'}, 'in the project acme', ['--secrets-of', 'acme']),
        (
            {'flavor': 'gpu', 'encrypted_volume': True},
            'its encrypted volume',
            ['--secrets-of', 'all'],
        ),
        ({'flavor': 'gpu', 'locked': True}, 'locked', ['--allow-locked']),
    ],
)
def test_allow_cold_is_not_enough(plan, details, why, option):
    cloud = pair(server('db', 'c1', 'a', project_id='acme') | details)
    goal = 'empty', 'a', '--allow-cold', '--secrets-of', 'another'

    done = plan(cloud, *goal, conf=CONF)

    assert (done.status, kinds(done)) == (1, {})
    assert why in done.err
    if option:
        assert option[0] in done.err
        assert kinds(plan(cloud, *goal, *option, conf=CONF)) == {'db': 'cold'}


def test_persistent_memory_moves_live_or_not_at_all(plan):
    cloud = pair(server('db', 'pmem', 'a'))
    assert kinds(plan(cloud, 'empty', 'a', '--allow-cold')) == {'db': 'live'}

    cloud['hosts'][0]['traits'].append('HW_CPU_X86_AVX512F')
    done = plan(cloud, 'empty', 'a', '--allow-cold')
    assert kinds(done) == {}
    assert 'fewer CPU features, and a cold move would lose' in done.err


def test_a_disk_is_known_where_the_snapshot_shows_no_devices(plan, tmp_path):
    plan(pair(), 'empty', 'a')
    cloud = loader.load(str(tmp_path / 'cloud.yaml'))
    for each in cloud.hosts:
        each.pci_pools = []
    cloud.add_server('db', cloud.flavors['nvme'], 'a').allocations = {}

    done = plan(cloud, 'empty', 'a', '--allow-cold', conf=CONF)

    assert kinds(done) == {}
    assert 'a passed-through disk' in done.err


def test_an_encrypted_volume_moves_live_but_is_not_evacuated(plan):
    cloud = pair(server('db', 'c1', 'a', encrypted_volume=True))

    done = plan(cloud, 'empty', 'a')
    assert kinds(done) == {'db': 'live'}
    assert 'These have an encrypted volume' in done.err
    done = plan(cloud, 'evacuate', 'a')
    assert kinds(done) == {}
    assert 'only its owner can move it' in done.err


def test_an_old_snapshot_says_what_it_does_not_show(plan, tmp_path):
    plan(pair(), 'empty', 'a')
    cloud = loader.load(str(tmp_path / 'cloud.yaml'))
    cloud.add_server(
        'db', cloud.flavors['c1'], 'a', state='stopped', allocations={}
    )

    done = plan(cloud, 'empty', 'a', '--allow-stopped')

    assert 'encrypted volumes' in done.json()[0]['Unchecked']
    assert 'does not show locks' in done.err
    assert 'no tags' in plan(cloud, 'empty', 'a', '--exclude', 'tag=x').err


def test_a_locked_server_stays_and_makes_way_for_none(plan):
    cloud = description(
        [host('a'), host('b'), host('c', 4)],
        [server('wide', 'c5', 'a'), server('vault', 'c4', 'b', locked=True)],
    )
    assert kinds(plan(cloud, 'empty', 'a')) == {}
    assert 'it is locked' in plan(cloud, 'empty', 'b').err
    assert len(kinds(plan(cloud, 'empty', 'a', '--allow-locked'))) == 2


def test_allow_stopped_stops_no_running_server(plan):
    cloud = pair(
        server('parked', 'c1', 'a', state='stopped'),
        server('render', 'gpu', 'a'),
        server('web', 'c1', 'a'),
    )
    done = plan(cloud, 'empty', 'a', '--allow-stopped')
    assert (done.status, kinds(done)) == (1, {'parked': 'cold', 'web': 'live'})


@pytest.fixture
def tagged():
    return pair(
        server('db', 'c2', 'a', project_id='acme', tags=['licensed']),
        server('tag=x', 'c1', 'a', project_id='other'),
    )


@pytest.mark.parametrize(
    ('text', 'moved'),
    [
        ('project=acme', ['tag=x']),
        ('flavor=c2', ['tag=x']),
        (' Tag = licensed', ['tag=x']),
        ('host=a', []),
        ('tag=x', ['db']),
    ],
)
def test_exclude(plan, tagged, text, moved):
    assert list(kinds(plan(tagged, 'empty', 'a', '--exclude', text))) == moved


@pytest.mark.parametrize(
    ('text', 'meant'),
    [('tag=licenced', 'licensed'), ('flavour=c2', 'flavor'), ('dbb', 'db')],
)
def test_a_misspelt_exclusion_is_refused(plan, tagged, text, meant):
    said = plan(tagged, 'empty', 'a', '--exclude', text).refusal()
    assert f"did you mean '{meant}'" in said


def test_a_reserve_host_is_used_only_if_enabled_and_needed(
    plan, capacity, tmp_path
):
    cloud = description(
        [
            host('a', status='down'),
            host('b'),
            host('spare', 64, status='disabled', aggregates=['reserve']),
        ],
        [server('web', 'c4', 'a'), server('db', 'c5', 'b')],
    )
    path = tmp_path / 'plan.json'
    assert plan(cloud, 'evacuate', 'a').status == 1

    done = plan(cloud, 'evacuate', 'a', '--enable', 'spare', '--save', path)
    assert [row['To'] for row in done.json()] == ['spare']
    assert list(saved.load(str(path)).enable.values()) == ['spare']
    options = '--flavor', 'c1', '--without', 'a', '--enable', 'reserve'
    assert [row['Stuck'] for row in capacity(cloud, *options).json()] == [0]

    cloud['servers'].pop()
    done = plan(cloud, 'evacuate', 'a', '--enable', 'spare')
    assert [row['To'] for row in done.json()] == ['b']


def test_the_servers_of_a_renamed_zone_stay_among_its_hosts(plan):
    cloud = description(
        [host('n', 4, count=2, aggregates=['n']), host('s', aggregates=['s'])],
        [
            server('held', 'c2', 'n', count=2, zone='old'),
            server('s', 'c2', 's', zone='s'),
        ],
        aggregates={name: {'availability_zone': name} for name in 'ns'},
    )
    done = plan(cloud, 'consolidate')

    assert [row['To'][0] for row in done.json()] == ['n']
    assert 'a zone that no longer exists' in done.err
