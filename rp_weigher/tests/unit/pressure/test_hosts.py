import pytest

from rp_weigher.clients import placement
from rp_weigher.pressure import hosts
from rp_weigher.pressure import prometheus

ROOTS = ['a', 'b.east.test', 'c.east.test', 'c.west.test', 'd', 'd.east.test']
ROOTS += ['192.0.2.1', '192', '2001:db8::1']


@pytest.mark.parametrize(
    ('label', 'expected'),
    [
        ('a', ['a']),
        ('a.east.test:9100', ['a']),
        ('b', ['b.east.test']),
        ('B.East.Test.', ['b.east.test']),
        ('b.west.test', []),
        ('c:9100', ['c.east.test', 'c.west.test']),
        ('c.west.test', ['c.west.test']),
        ('d', ['d']),
        ('d.east.test', ['d.east.test']),
        ('192.0.2.1:9100', ['192.0.2.1']),
        ('192.0.2.2:9100', []),
        ('[2001:db8::1]:9100', ['2001:db8::1']),
        ('2001:db8::1', ['2001:db8::1']),
        ('gpu', []),
        ('', []),
    ],
)
def test_find(label, expected):
    directory = hosts.Directory(
        placement.ProviderRecord(name, name, is_root=name != 'gpu')
        for name in [*ROOTS, 'gpu']
    )
    found = directory.find(prometheus.strip_port(label))
    assert [provider.name for provider in found] == expected
