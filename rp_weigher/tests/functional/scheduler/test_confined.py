"""What narrows a request's hosts outside Placement's amounts is learnt too."""

import json

from nova import objects
import pytest

from rp_weigher.cloud.data import NumaNode, uuid_for
from rp_weigher.conf import aggregates
from rp_weigher.sandbox.fleet import Fleet
from rp_weigher.scoring.defragment import need_guesses
from rp_weigher.scoring.policy import Policy
from rp_weigher.tests.functional.scheduler import lab

SEGMENT = 'Neutron segment id 1'
SEGMENT_UUID = uuid_for(f'aggregate {SEGMENT}')
OTHERS = ['b', 'c', 'gpu']


def four_hosts():
    cloud = lab.cloud_of(**{name: lab.size() for name in ['a', *OTHERS]})
    cloud.add_provider('card', {'VGPU': 8}, parent='gpu')
    return cloud


def needs_after(cloud, filters, wanted=None, options=None, more=(), **fields):
    """A request for which all hosts pass is learnt first, as a yardstick."""
    novas = {'enabled_filters': ['ComputeFilter', *filters], **dict(more)}
    nova = {'scheduler': options or {}}
    with lab.scheduler(cloud, novas=novas, nova=nova) as scheduler:
        plain = lab.flavor(vcpus=1)
        plain.name = 'plain'
        assert scheduler.boot(scheduler.spec(plain, project_id='all'))
        spec = scheduler.spec(wanted or lab.flavor(), **fields)
        assert [each.host for each in scheduler.boot(spec)] == ['a']
        needs = scheduler.weigher.learner.mix.needs
    return [(need.metadata, need.hosts) for need in needs]


def windows():
    properties = objects.ImageMetaProps(os_distro='windows')
    return {'image': objects.ImageMeta(properties=properties)}


@pytest.mark.parametrize(
    'name, key, own, common, fields',
    [
        (aggregates.BY_FLAVOR, 'instance_type', 'flavor', 'plain', dict),
        (aggregates.BY_IMAGE, 'os_distro', 'windows', 'ubuntu', windows),
        (
            'AggregateMultiTenancyIsolation',
            'filter_tenant_id',
            'few',
            'all',
            lambda: {'project_id': 'few'},
        ),
    ],
)
def test_a_filter_that_lists_what_a_host_takes(name, key, own, common, fields):
    cloud = four_hosts()
    cloud.add_aggregate('one', ['a'], {key: f'{common},{own}'})
    cloud.add_aggregate('others', OTHERS, {key: common})
    found = needs_after(cloud, [name], **fields())
    assert found == [((f'{key}={own}',), 0.25)]


@pytest.mark.parametrize(
    'required',
    [SEGMENT_UUID, f'{uuid_for("another")},{SEGMENT_UUID}'],
    ids=['one segment', 'a choice'],
)
def test_a_port_on_a_routed_network(required):
    cloud = four_hosts()
    cloud.add_aggregate(SEGMENT, ['a'], {})
    found = needs_after(
        cloud,
        [],
        options={aggregates.BY_SEGMENT: True},
        requested_destination=objects.Destination(aggregates=[required]),
    )
    assert found == [((aggregates.segment(SEGMENT_UUID),), 0.25)]


def with_one_odd_host():
    cloud = four_hosts()
    for host in cloud.hosts:
        is_odd = host.name == 'a'
        arch, model = ('aarch64', 'N1') if is_odd else ('x86_64', 'EPYC')
        cpu = {'arch': arch, 'model': model, 'features': ['sve'] * is_odd}
        host.cpu_info = json.dumps(cpu)
        host.supported_instances = [[arch, 'kvm', 'hvm']]
        host.hypervisor_version = 9000000 if is_odd else 8000000
    return cloud


@pytest.mark.parametrize(
    'key, value, mark',
    [
        ('cpu_info:features', '<in> sve', 'CPU model=N1'),
        ('cpu_info:arch', 'aarch64', 'CPU architecture=aarch64'),
        ('hypervisor_version', '>= 9000000', 'hypervisor version=9000000'),
    ],
)
def test_a_flavors_capabilities(key, value, mark):
    wanted = lab.flavor({f'capabilities:{key}': value})
    filters = ['ComputeCapabilitiesFilter']
    found = needs_after(with_one_odd_host(), filters, wanted)
    assert found == [((mark,), 0.25)]


def test_an_images_architecture():
    properties = objects.ImageMetaProps(hw_architecture='aarch64')
    image = objects.ImageMeta(properties=properties)
    filters = ['ImagePropertiesFilter']
    found = needs_after(with_one_odd_host(), filters, image=image)
    assert found == [(('CPU architecture=aarch64',), 0.25)]


def test_an_isolated_image():
    image = objects.ImageMeta.from_dict({'id': uuid_for('licensed')})
    more = {
        'isolated_hosts': ['a'],
        'isolated_images': [image.id],
        'restrict_isolated_hosts_to_isolated_images': False,
    }
    filters = ['IsolatedHostsFilter']
    found = needs_after(four_hosts(), filters, more=more, image=image)
    assert found == [(('isolated hosts',), 0.25)]


@pytest.mark.parametrize('may_leave', [False, True])
def test_a_move_within_a_cell(may_leave):
    cloud = four_hosts()
    cloud.hosts[0].cell = small = uuid_for('small cell')
    destination = objects.Destination(
        cell=objects.CellMapping(uuid=small), allow_cross_cell_move=may_leave
    )
    found = needs_after(
        cloud, [], requested_destination=destination, ignore_hosts=OTHERS
    )
    marks = [metadata for metadata, _ in found]
    assert ((f'cell={small}',) in marks) != may_leave


def test_under_affinity_the_first_member_shows_a_need_and_no_other_does():
    cloud = lab.cloud_of(**{name: lab.size() for name in 'abcd'})
    for name in 'ab':
        cloud.providers[uuid_for(name)].traits |= {'CUSTOM_RARE'}
    wanted = lab.flavor({'trait:CUSTOM_RARE': 'required'})
    novas = {'enabled_filters': ['ServerGroupAffinityFilter']}
    with lab.scheduler(cloud, novas=novas) as scheduler:
        assert scheduler.boot(scheduler.spec(lab.flavor()))
        group = scheduler.server_group('affinity', [])
        for _ in range(4):
            assert lab.boot_members(scheduler, wanted, group)
            [need] = scheduler.weigher.learner.mix.needs
            assert (need.traits, need.hosts) == (('CUSTOM_RARE',), 0.5)


def test_a_new_worker_guesses_at_classes_but_not_at_bare_metal():
    cloud = four_hosts()
    cloud.add_provider('nic', {'NET_BW_EGR_KILOBIT_PER_SEC': 1000}, parent='a')
    cloud.add_host('metal', {'CUSTOM_BAREMETAL': 1})
    with lab.scheduler(cloud) as scheduler:
        hosts = [node.host(False) for node in Fleet(scheduler).nodes]
    survey = need_guesses.survey([(host, Policy()) for host in hosts], 5)
    assert [need.asks_for for [need] in survey.subsets] == [
        ['NET_BW_EGR_KILOBIT_PER_SEC']
    ]


def test_a_new_worker_guesses_at_cpus_but_not_at_versions():
    cloud = with_one_odd_host()
    cloud.hosts[1].cpu_info = json.dumps({'arch': 'x86_64', 'model': 'Xeon'})
    cloud.hosts[2].cpu_info = 'not JSON'
    with lab.scheduler(cloud) as scheduler:
        assert scheduler.boot(scheduler.spec(lab.flavor()))
        subsets = scheduler.weigher.learner.survey.subsets
    marks = {mark for each in subsets for need in each for mark in need.marks}
    assert marks == {
        *(f'CPU model={model}' for model in ('N1', 'Xeon', 'EPYC')),
        *(f'CPU architecture={arch}' for arch in ('aarch64', 'x86_64')),
    }


@pytest.mark.parametrize(
    'size, words', [('large', 'huge pages'), ('2MB', 'pages of 2048 KiB')]
)
def test_huge_pages(size, words):
    cloud = four_hosts()
    for host in cloud.hosts:
        pages = {2048: (8192, 0)} if host.name == 'a' else {}
        host.numa_nodes.append(NumaNode(131072, vcpus=32, huge_pages=pages))
    wanted = lab.flavor({'hw:mem_page_size': size})
    found = needs_after(cloud, ['NUMATopologyFilter'], wanted)
    assert found == [((words,), 0.25)]


@pytest.mark.parametrize(
    'filters',
    [
        [],
        ['NumInstancesFilter'],
        ['AggregateNumInstancesFilter'],
        ['NumInstancesFilter', 'AggregateNumInstancesFilter'],
    ],
)
def test_the_limit_on_servers_is_that_of_novas_filters(filters):
    cloud = four_hosts()
    for hosts, value in (['a', 'b'], '9'), (['b'], '2'), (['c'], 'many'):
        cloud.add_aggregate(value, hosts, {aggregates.MAX_SERVERS: value})
    novas = {
        'enabled_filters': ['ComputeFilter', *filters],
        aggregates.MAX_SERVERS: 5,
    }
    with lab.scheduler(cloud, novas=novas) as scheduler:
        enabled = scheduler.manager.host_manager.enabled_filters[1:]
        for node in Fleet(scheduler).nodes:
            limits = [
                each._get_max_instances_per_host(node.state, None)
                for each in enabled
            ]
            expected = (min(limits), 0) if limits else None
            assert node.host(False).server_limit == expected
