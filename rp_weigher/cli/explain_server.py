"""The options of ``explain`` that describe a server, and its replay."""

import argparse
import logging

from rp_weigher import exceptions
from rp_weigher.cli import arguments
from rp_weigher.cli import command
from rp_weigher.cli import option
from rp_weigher.clients import service
from rp_weigher.clients import sign_in
from rp_weigher.cloud.data import Cloud, Server
from rp_weigher.conf import nova_conf
from rp_weigher.explain import live_details
from rp_weigher.explain import operations
from rp_weigher.explain import past
from rp_weigher.explain import request
from rp_weigher.explain import result
from rp_weigher.sandbox.nova import offline
from rp_weigher.scoring import model
from rp_weigher.scoring.specs import hints

LOG = logging.getLogger(__name__)

_IN_PLACE = "instead of the flavor's, or with no flavor"
OPTIONS = (
    arguments.CONFIG_FILE,
    option.value(
        '--server UUID',
        "explain this server's last failed operation, or else a new boot of "
        'it; the options below change its request',
    ),
    option.switch(
        '--for-tenant',
        'with --server: print a paragraph for its owner, which names nothing '
        'of the cloud but flavors and zones',
    ),
    option.repeated(
        '--port UUID',
        'with --server and a live cloud: a port that the failed boot was '
        'given',
    ),
    option.value('--flavor NAME', "one of the cloud's"),
    option.whole('--vcpus N', _IN_PLACE),
    option.whole('--ram MIB', _IN_PLACE),
    option.whole('--disk GIB', _IN_PLACE),
    option.repeated(
        '--property KEY=VALUE', "an extra spec, on top of the flavor's"
    ),
    option.repeated(
        '--device-group GROUP',
        'a group of the Cyborg device profile, such as '
        'resources:FPGA=1,trait:CUSTOM_X=required',
    ),
    option.value('--availability-zone ZONE', 'boot in this zone'),
    option.value('--project-id ID', 'boot in this project'),
    option.switch('--boot-from-volume', "do not count the flavor's root disk"),
    option.repeated('--hint KEY=VALUE', 'a scheduler hint'),
    option.value(
        '--group-policy',
        'boot in a server group of this policy',
        choices=model.GROUP_POLICIES,
    ),
    option.repeated(
        '--member HOST', 'the group already has a server on this host'
    ),
    option.value(
        '--mix ID', 'the mix of requests that a decision names, from --records'
    ),
)


def replayed(args: argparse.Namespace) -> result.Explanation:
    if 0 in (args.vcpus, args.ram) or not (
        args.server or args.flavor or (args.vcpus and args.ram)
    ):
        raise exceptions.Error(
            'say what to explain: give --flavor, or --vcpus and --ram of 1 or '
            'more; or else --server, --request-id, --records or --query'
        )
    if not args.config_file:
        raise exceptions.Error(
            "give --config-file, with the scheduler's nova.conf"
        )
    conf = nova_conf.NovaConf(args.config_file)
    if args.mix and not args.records:
        raise exceptions.Error(
            "--mix needs --records, with the scheduler's log"
        )
    mix = past.find_mix(args.mix, args.records) if args.mix else None
    if args.member and not args.group_policy:
        raise exceptions.Error('--member needs --group-policy')
    with exceptions.naming('--hint'):
        given_hints = [hints.parse_pair(text) for text in args.hint]
    groups = [request.device_group(*g) for g in enumerate(args.device_group)]
    offline.require_sim_extra('nova', 'placement')
    is_live = not (args.cloud or args.snapshot or args.from_database)
    if args.port and not (args.server and is_live):
        raise exceptions.Error('--port needs --server, and --os-cloud')
    # A hint can name a server or a group.
    cloud = arguments.cloud(args, with_servers=bool(args.server or args.hint))
    from rp_weigher.sandbox import demand

    # They also show what the scheduler has learnt of the requests.
    is_file = args.cloud or args.snapshot
    if not (is_file or cloud.servers) and demand.may_matter(cloud):
        cloud = arguments.cloud(args)
    sizes = {'vcpus': args.vcpus, 'ram_mb': args.ram, 'disk_gb': args.disk}
    existing = request.find_server(cloud, args.server) if args.server else None
    notes: list[str] = []
    if existing and is_live:
        nova = sign_in.connect(args.os_cloud)[1]
        existing, notes = live_details.complete(existing, nova, args.port)
    base = existing.flavor if existing else None
    operation = _failed_operation(args, cloud, existing) if existing else None
    if operation and operation.kind == operations.RESIZE:
        args.flavor = args.flavor or _new_flavor(args, operation)
    server = request.ExplainedServer(
        request.flavor(cloud, args.flavor, sizes, args.property, base),
        groups,
        args.availability_zone,
        args.project_id,
        args.boot_from_volume,
        given_hints,
        args.group_policy,
        args.member,
        existing,
        operation,
    )
    from rp_weigher.explain import replay

    explanation = replay.explain(
        cloud, conf, server, args.host, mix, args.for_tenant
    )
    explanation.notes += notes
    return explanation


def failed_boot(args: argparse.Namespace, cloud: Cloud) -> tuple[Server, int]:
    """That of ``--server``, and how many servers it asked for."""
    server = request.find_server(cloud, args.server)
    boot = operations.failed_boot(cloud, server)
    if boot is None:
        raise exceptions.Error(
            f'server {server.name!r} is not a boot that found no host: name '
            f'a flavor in place of --server'
        )
    if not (args.cloud or args.snapshot or args.from_database):
        nova = sign_in.connect(args.os_cloud)[1]
        server, notes = live_details.complete(server, nova, [])
        command.warn(LOG, notes)
    return server, boot.servers


def _failed_operation(
    args: argparse.Namespace, cloud: Cloud, server: Server
) -> operations.Operation | None:
    """A file shows a failed boot, but none of a server's later actions."""
    boot = operations.failed_boot(cloud, server)
    if boot or args.cloud or args.snapshot:
        return boot
    if args.from_database:
        from rp_weigher.databases import actions

        records = actions.of(args.config_file, server.uuid)
        return operations.last_failed(server, *records)
    nova = sign_in.connect(args.os_cloud)[1]
    with service.expecting('Nova'):
        return operations.last_failed(
            server, nova.actions(server.uuid), nova.migrations(server.uuid)
        )


def _new_flavor(
    args: argparse.Namespace, resize: operations.Operation
) -> str | None:
    """None if the options describe one."""
    name = resize.flavor
    if not name and args.records and resize.request_id:
        recorded = past.explain(resize.request_id, args.records)[0].operation
        name = recorded.flavor if recorded else None
    if not (name or args.vcpus or args.ram or args.disk or args.property):
        raise exceptions.Error(
            f"its resize failed at {resize.time}, and Nova's API does not say "
            f'to which flavor: give --flavor, --records or --from-database'
        )
    return name
