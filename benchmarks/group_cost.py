"""What reading a server group's members adds to a whole request."""

import argparse
from collections.abc import Iterator
import contextlib
import gc
import logging
import math
import os
import statistics
import time
from typing import Any
from unittest import mock
import warnings

from benchmarks import whole_request
from benchmarks import whole_request_cases
from rp_weigher.cloud.data import Flavor, uuid_for
from rp_weigher.sandbox.nova import offline

CASES = [
    ('anti-affinity', True),
    ('soft-anti-affinity', True),
    ('anti-affinity', False),
]
TARGET = 1.15
FLAVOR = Flavor('flavor', 4, 8192, 20, {})
_OWNER = {'project_id': 'project', 'user_id': 'user'}


def size_of_group(scheduler: Any) -> tuple[int, int]:
    """Its members, and those on their way: 100 and 10, on 1,000 hosts."""
    members = math.ceil(len(scheduler.cloud.hosts) / 10)
    return members, math.ceil(members / 10)


def add_group(scheduler: Any, policy: str, is_built: bool) -> tuple[Any, str]:
    """Returns the RequestSpec and the UUID of one more member.

    Those on their way are being built, or else are still with a scheduler.
    """
    from nova import objects
    from nova.db.main import models

    context = scheduler.context()
    members, on_their_way = size_of_group(scheduler)
    [cell] = scheduler.manager.host_manager.cells.values()
    uuids = [uuid_for(f'{policy} {number}') for number in range(members + 1)]
    group = objects.InstanceGroup(
        context, name=policy, policy=policy, members=uuids, **_OWNER
    )
    group.create()
    arrived = uuids[: members - on_their_way]
    for uuid in uuids:
        objects.InstanceMapping(
            context,
            instance_uuid=uuid,
            cell_mapping=cell if uuid in arrived else None,
            **_OWNER,
        ).create()
    engine = scheduler.services.databases['nova_cell'].writer.get_engine()

    def add_instance(uuid: str, host: str | None, state: str) -> None:
        row = {'uuid': uuid, 'host': host, 'vm_state': state, **_OWNER}
        with engine.begin() as connection:
            connection.execute(models.Instance.__table__.insert(), row)

    for uuid, host in zip(arrived, scheduler.cloud.hosts, strict=False):
        add_instance(uuid, host.name, 'active')
        # Nova trusts its list only once it has been confirmed.
        for _ in range(2):
            scheduler.manager.sync_instance_info(context, host.name, [uuid])
    group.hosts = group.get_hosts()
    spec = scheduler.spec(FLAVOR, instance_group=group)
    for uuid in uuids[len(arrived) : members]:
        scheduler.select(spec.obj_clone(), [uuid])
        if is_built:
            add_instance(uuid, None, 'building')
            mapping = objects.InstanceMapping.get_by_instance_uuid(
                context, uuid
            )
            mapping.cell_mapping = cell
            mapping.save()
    return spec, uuids[-1]


def compare(
    scheduler: Any, policy: str, is_built: bool, rounds: int
) -> Iterator[str]:
    from rp_weigher.nova_plugin.request.session import Session

    spec, uuid = add_group(scheduler, policy, is_built)
    hosts, faults = scheduler.manager.host_manager, scheduler.record().faults
    theirs = [w for w in hosts.weighers if w is not scheduler.weigher]
    variants: dict[str, Any] = {
        'stock': mock.patch.object(hosts, 'weighers', theirs),
        'not reading': mock.patch.object(
            Session, '_read_members', lambda *_: None
        ),
        'reading': contextlib.nullcontext(),
    }
    samples: dict[str, list[tuple[float, float]]] = {v: [] for v in variants}
    for number in range(rounds):
        for name in list(variants)[:: -1 if number % 2 else 1]:
            asked = spec.obj_clone()
            gc.collect()
            with variants[name]:
                cpu, clock = (
                    sum(scheduler.services.seconds()),
                    time.monotonic(),
                )
                if not scheduler.select(asked, [uuid]) or faults:
                    raise RuntimeError(f'the request failed: {faults}')
                clock = time.monotonic() - clock
                cpu = sum(scheduler.services.seconds()) - cpu
            samples[name].append((cpu, clock))
            scheduler.manager.placement_client.delete_allocation_for_instance(
                scheduler.context(), uuid, force=True
            )
    stage = 'being built' if is_built else 'still with a scheduler'
    yield f'{policy}, {size_of_group(scheduler)[1]} members {stage}'
    for index, measure in enumerate(('CPU', 'elapsed')):
        stock, without, ours = (
            statistics.median(each[index] for each in taken)
            for taken in samples.values()
        )
        missed = ' MISSED' * (ours / without > TARGET)
        yield (
            f'  {measure:8} stock {stock:.2f} s; not reading '
            f'{without / stock:.3f}x; reading {ours / stock:.3f}x; growth '
            f'{ours / without:.3f}x (at most {TARGET}x){missed}'
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--rounds', type=int, default=9)
    parser.add_argument('--hosts', type=int, default=1000)
    args = parser.parse_args()
    warnings.simplefilter('ignore')
    logging.basicConfig(level=logging.INFO, filename=os.devnull)
    offline.require_sim_extra('nova', 'placement')
    from benchmarks import services

    with services.running() as running:
        for policy, is_built in CASES:
            case = whole_request_cases.sized('plain', args.hosts)
            with whole_request.runner_for(running, case) as runner:
                for line in compare(
                    runner.scheduler, policy, is_built, args.rounds
                ):
                    print(line, flush=True)


if __name__ == '__main__':
    main()
