"""Boots servers with the files in etc/cpu-tiers, on Nova's libvirt driver."""

from rp_weigher.tests.integration import nova_base

# isort: split
import argparse
import collections
import pathlib
import shlex
from xml.etree import ElementTree

from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional.api import client
from nova.tests.functional.libvirt import base
from oslo_limit import fixture as limit_fixture

from rp_weigher.check import cpu_time

SAMPLES = pathlib.Path(__file__).parents[3] / 'etc' / 'cpu-tiers'
TIME = 'CUSTOM_CPU_TIME_MICROSECONDS'
# nova-api checks extra specs only from this microversion.
CREATE = '--os-compute-api-version 2.86 flavor create'


def read_flavors(sample):
    parser = argparse.ArgumentParser()
    parser.add_argument('name')
    for option in ('--vcpus', '--ram', '--disk'):
        parser.add_argument(option, type=int, required=True)
    parser.add_argument('--property', action='append')
    script = (SAMPLES / sample / 'flavors.sh').read_text()
    for line in script.replace('\\\n', ' ').splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ['openstack']:
            assert words[1:5] == CREATE.split()
            flavor = parser.parse_args(words[5:])
            flavor.specs = dict(p.split('=') for p in flavor.property)
            yield flavor


def test_sample_flavors_book_what_their_quota_allows():
    flavors = [*read_flavors('cpu-time'), *read_flavors('class-and-cpu-time')]
    assert len(flavors) == 6
    for flavor in flavors:
        assert cpu_time.find_mismatch(flavor.vcpus, flavor.specs) is None
        assert cpu_time.find_mismatch(flavor.vcpus + 1, flavor.specs)


class TierTestCase(nova_base.NovaTestMixin, base.ServersTestBase):
    ADMIN_API = True
    microversion = 'latest'

    def setUp(self):
        super().setUp()
        # The fake libvirt forgets <cputune>, so keep the XML that it gets.
        self.definitions = {}
        define = fakelibvirt.Connection.defineXML

        def record(connection, xml):
            uuid = ElementTree.fromstring(xml).findtext('uuid')
            self.definitions[uuid] = xml
            return define(connection, xml)

        self.stub_out(
            'nova.tests.fixtures.libvirt.Connection.defineXML', record
        )

    def deploy(self, sample, **ratios):
        """Start a host of 8 threads for each CPU allocation ratio."""
        self.flags(
            provider_config_location=str(SAMPLES / sample), group='compute'
        )
        self.flags(cpu_shared_set='0-7', group='compute')
        self.flags(cores=-1, instances=-1, ram=-1, group='quota')
        self.flags(disk_allocation_ratio=10.0, ram_allocation_ratio=10.0)
        for host, ratio in ratios.items():
            # The hosts share one configuration; this is read only once.
            self.flags(initial_cpu_allocation_ratio=ratio)
            self.start_compute(
                host, fakelibvirt.HostInfo(cpu_cores=8, cpu_threads=1)
            )
        self.flavors = {
            flavor.name: self._create_flavor(
                name=flavor.name,
                vcpu=flavor.vcpus,
                memory_mb=flavor.ram,
                disk=flavor.disk,
                ephemeral=0,
                extra_spec=flavor.specs,
            )
            for flavor in read_flavors(sample)
        }

    def boot(self, flavor, expected_state='ACTIVE'):
        self.server = self._create_server(
            flavor_id=self.flavors[flavor],
            networks='none',
            expected_state=expected_state,
        )
        return self.server['OS-EXT-SRV-ATTR:host']

    def assert_sold_out(self, flavor):
        self.boot(flavor, 'ERROR')
        self.assertIn('No valid host', self.server['fault']['message'])

    def usages(self, host):
        found = self._get_provider_usages(self.compute_rp_uuids[host])
        return collections.Counter(found)

    def cpu_tuning(self):
        """Return what libvirt was told to enforce on the last server."""
        definition = self.definitions[self.server['id']]
        tuning = ElementTree.fromstring(definition).find('cputune')
        return {item.tag: int(item.text) for item in tuning}


class TestTiers(TierTestCase):
    def test_resource_class(self):
        self.deploy('resource-class', compute1=1.0)
        for _ in range(4):
            self.boot('gold')
        self.assertEqual({'shares': 4000}, self.cpu_tuning())
        self.assert_sold_out('gold')
        self.boot('silver')
        self.boot('bronze')
        self.assertEqual({'shares': 1000}, self.cpu_tuning())
        used = self.usages('compute1')
        self.assertEqual(
            [0, 16, 4, 4],
            [
                used['VCPU'],
                used['CUSTOM_VCPU_GOLD'],
                used['CUSTOM_VCPU_SILVER'],
                used['CUSTOM_VCPU_BRONZE'],
            ],
        )

    def test_unified_limits_give_each_class_a_quota(self):
        self.deploy('resource-class', compute1=1.0)
        self.flags(driver='nova.quota.UnifiedLimitsDriver', group='quota')
        limits = {
            'servers': 10,
            'server_metadata_items': 10,
            'server_injected_files': 10,
            'class:MEMORY_MB': 100_000,
            'class:DISK_GB': 1000,
            'class:CUSTOM_VCPU_GOLD': 4,
            'class:CUSTOM_VCPU_BRONZE': 100,
        }
        self.useFixture(limit_fixture.LimitFixture(limits, {}))
        self.boot('gold')
        error = self.assertRaises(
            client.OpenStackApiException, self.boot, 'gold'
        )
        self.assertIn('class:CUSTOM_VCPU_GOLD', str(error))
        self.boot('bronze')

    def test_trait(self):
        self.deploy('trait', compute1=1.0, compute2=2.0, compute3=4.0)
        self.assertEqual('compute1', self.boot('gold'))
        # Silver is emptier, but gold is preferred while it has room.
        self.assertEqual('compute1', self.boot('gold-or-silver'))
        self.assert_sold_out('gold')
        self.assertEqual('compute2', self.boot('gold-or-silver'))
        self.assertEqual('compute2', self.boot('silver'))
        self.assertEqual('compute3', self.boot('bronze'))

    def test_cpu_time(self):
        self.deploy('cpu-time', compute1=16.0)
        # 30 threads are for sale: 28 go to gold, and the last two to silver.
        for _ in range(7):
            self.boot('gold')
        self.assert_sold_out('gold')
        self.boot('silver')
        self.assertEqual(
            {'period': 100_000, 'quota': 50_000}, self.cpu_tuning()
        )
        self.assertEqual(30_000_000, self.usages('compute1')[TIME])
        self.assert_sold_out('bronze')

    def test_class_and_resource_class(self):
        self.deploy('class-and-resource-class', compute1=1.0, compute2=1.0)
        self.assertEqual('compute2', self.boot('bronze'))
        self.assertEqual('compute1', self.boot('gold'))
        hosts = [self.boot('silver') for _ in range(5)]
        self.assertEqual(['compute1'] * 4 + ['compute2'], hosts)

    def test_class_and_cpu_time(self):
        self.deploy('class-and-cpu-time', compute1=16.0, compute2=16.0)
        self.assertEqual('compute2', self.boot('bronze'))
        self.assertEqual({'compute1'}, {self.boot('gold') for _ in range(7)})
        self.assert_sold_out('gold')
        hosts = [self.boot('silver') for _ in range(2)]
        self.assertEqual(['compute1', 'compute2'], hosts)


class TestStockNova(TierTestCase):
    WEIGHT_CLASSES = nova_base.STOCK

    def test_preferred_tier_is_ignored(self):
        self.deploy('trait', compute1=1.0, compute2=2.0, compute3=4.0)
        self.assertEqual('compute1', self.boot('gold'))
        self.assertEqual('compute2', self.boot('gold-or-silver'))
