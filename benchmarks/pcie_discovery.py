"""Times PCIe group discovery, from reading sysfs to the finished groups.

Run ``python -m benchmarks.pcie_discovery``. The trees are built in a temporary
directory, so the cost of the kernel's own sysfs is not included.
"""

import argparse
from collections.abc import Callable
import statistics
import tempfile
import time

from rp_weigher.pcie import claims
from rp_weigher.pcie import grouping
from rp_weigher.pcie import kinds
from rp_weigher.pcie import overlap
from rp_weigher.pcie import sysfs
from rp_weigher.tests.unit.pcie import fake_sysfs
from rp_weigher.tests.unit.pcie.fake_sysfs import GPU
from rp_weigher.tests.unit.pcie.fake_sysfs import NIC
from rp_weigher.tests.unit.pcie.fake_sysfs import VF


def _address(number: int) -> str:
    return f'{number // 256:04x}:{number % 256:02x}:00.0'


def switches(tree: fake_sysfs.Sysfs, size: int) -> kinds.DeviceKind:
    """A GPU and a NIC on each switch: six functions, with the bridges."""
    for number in range(-(-size // 6)):
        switch = tree.switch(tree.root_complex(number % 2))
        tree.card(switch, _address(2 * number), GPU)
        tree.card(switch, _address(2 * number + 1), NIC)
    return kinds.DeviceKind('pair', {GPU: 1, NIC: 1})


def virtual_functions(tree: fake_sysfs.Sysfs, size: int) -> kinds.DeviceKind:
    """Eight switches, each with a GPU and a NIC that has many VFs."""
    for number in range(8):
        switch = tree.switch(tree.root_complex(number % 2))
        tree.card(switch, _address(2 * number), GPU)
        nic = tree.card(switch, _address(2 * number + 1), NIC)
        for vf in range(size // 8 - 6):
            address = f'{number + 1:04x}:{vf // 8:02x}:00.{vf % 8}'
            tree.virtual_function(nic, address)
    return kinds.DeviceKind('slice', {GPU: 1, VF: 1})


def one_pool(tree: fake_sysfs.Sysfs, size: int) -> kinds.DeviceKind:
    """The worst case: every function is a member, and none is nearer."""
    root = tree.root_complex()
    for number in range(size):
        tree.add(root, _address(number), GPU if number % 3 else NIC)
    return kinds.DeviceKind('trio', {GPU: 2, NIC: 1}, scope='numa')


def _measure(
    build: Callable[[fake_sysfs.Sysfs, int], kinds.DeviceKind],
    size: int,
    runs: int,
) -> str:
    with tempfile.TemporaryDirectory() as root:
        tree = fake_sysfs.Sysfs(root)
        enabled = [build(tree, size)]
        # Any device of Nova's makes the overlap check form the groups again.
        tree.card(tree.root_complex(), 'd000:00:00.0', '8086:1572')
        nova = [claims.Claim('Nova', vendor='8086')]
        seconds = []
        for _ in range(runs):
            start = time.perf_counter()
            host = sysfs.read(root)
            owners = claims.owners(nova, host)
            overlap.on_host(host, enabled, owners)
            groups = grouping.form(host, enabled, owners).groups
            seconds.append(time.perf_counter() - start)
    return (
        f'{build.__name__:18} {len(host.functions):5} functions '
        f'{len(groups):4} groups {statistics.median(seconds):6.3f} s'
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--functions', type=int, default=1000)
    parser.add_argument('--runs', type=int, default=5)
    args = parser.parse_args()
    for build in (switches, virtual_functions, one_pool):
        print(_measure(build, args.functions, args.runs))


if __name__ == '__main__':
    main()
