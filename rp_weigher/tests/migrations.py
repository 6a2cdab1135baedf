"""Carries out a plan through Nova's real scheduler and Placement."""

import json

from nova import objects

from rp_weigher.cloud.data import uuid_for


def migrate(nova, step):
    """As the conductor does. False if the scheduler or the host refuses."""
    server = nova.cloud.servers[step.uuid]
    source = nova.computes[server.host]
    assert source.host.name == step.source
    target = nova.computes[uuid_for(step.target)]
    spec = nova.spec_of(
        server,
        ignore_hosts=[step.source],
        requested_destination=objects.Destination(
            host=step.target, node=target.node.hypervisor_hostname
        ),
    )
    # Placement still counts what it has on its source, as in a migration.
    selected = nova.select(spec.obj_clone(), [server.uuid])
    if (
        not selected
        or not nova.start(spec, server.uuid, selected[0][0]).server
    ):
        return False
    source.stop(source.holding(server))
    claimed = json.loads(selected[0][0].allocation_request)['allocations']
    _count(nova.cloud, server, -1)
    server.host = target.host.uuid
    server.allocations = {
        uuid: held['resources'] for uuid, held in claimed.items()
    }
    _count(nova.cloud, server, 1)
    nova.placement.load(nova.cloud)
    return True


def latest_first(steps):
    """In the order furthest from the plan's that they allow."""
    waiting, done = dict(enumerate(steps, 1)), set()
    while waiting:
        wave = min(step.wave for step in waiting.values())
        number = max(
            number
            for number, step in waiting.items()
            if step.wave == wave and done.issuperset(step.after)
        )
        done.add(number)
        yield waiting.pop(number)


def _count(cloud, server, sign):
    for uuid, amounts in server.allocations.items():
        for name, amount in amounts.items():
            cloud.providers[uuid].inventories[name].used += sign * amount
