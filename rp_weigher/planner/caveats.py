"""What an operator should know of a plan's moves before approving them."""

from collections.abc import Iterable, Iterator, Sequence

from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import EVACUATE
from rp_weigher.planner.plan import LIVE
from rp_weigher.planner.plan import STOP
from rp_weigher.planner.plan import Step
from rp_weigher.planner.plan import listed
from rp_weigher.sandbox.migration.migration_checks import MigrationChecks
from rp_weigher.sandbox.workbench import Workbench

# Nova detaches such a port at the source, and attaches it at the target.
_UNPLUGGED = 'direct', 'direct-physical', 'vdpa'


def of(
    bench: Workbench, checks: MigrationChecks, steps: Sequence[Step]
) -> Iterator[str]:
    servers, permit = bench.cloud.servers, checks.permit
    steps = [step for step in steps if step.uuid]
    live = [step for step in steps if step.kind == LIVE]
    for name in dict.fromkeys(
        step.server
        for step in live
        for port in servers[step.uuid].ports or ()
        if port.vnic_type in _UNPLUGGED
    ):
        yield (
            f'The live migration of {name} unplugs its SR-IOV NIC for a while.'
        )
    yield from _about(
        (step for step in steps if step.loses_disk),
        'These are rebuilt, and lose what they kept on the dead host',
    )
    if bench.images_type == 'rbd' and permit.is_evacuation:
        yield (
            'No root or ephemeral disk counts as local, since nova.conf has '
            'images_type = rbd. Check that the dead hosts had it too.'
        )
    encrypted = [step for step in live if step.secret == 'encrypted volume']
    yield from _about(
        (s for s in encrypted if not permit.reads_secrets(servers[s.uuid])),
        'These have an encrypted volume. Unless the user who applies the plan '
        "can read their project's keys, Nova leaves them where they are",
    )
    yield from _about(
        (s for s in steps if s.kind == STOP and s.uuid in permit.excluded),
        'These are excluded, so they do not move, but are stopped in place',
    )
    migrations = [step for step in steps if step.kind in (LIVE, COLD)]
    yield from _about(
        (s for s in migrations if checks.has_lost_zone(servers[s.uuid])),
        'These were booted into a zone that no longer exists. Nova would move '
        'them anywhere, but this plan keeps each in the zone of its host',
    )
    if not permit.allow_locked and any(
        step.kind != EVACUATE and servers[step.uuid].is_locked is None
        for step in steps
    ):
        yield 'This snapshot does not show locks: take a new one.'


def _about(steps: Iterable[Step], text: str) -> Iterator[str]:
    if names := {step.uuid: step.server for step in steps}:
        yield f'{text}: {listed([*names.values()])}.'
