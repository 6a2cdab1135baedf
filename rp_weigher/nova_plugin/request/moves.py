"""Tells a move from a boot, and adapts its request."""

import dataclasses
from typing import Any

from nova import context as nova_context
from nova import objects
from nova.scheduler import utils

from rp_weigher import exceptions
from rp_weigher.nova_plugin.compat import convert
from rp_weigher.scoring import model
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.domains import domain_rules
from rp_weigher.scoring.specs import extra_specs

# By the server's task state while the scheduler is asked.
_OPERATIONS = {
    'migrating': 'live migration',
    'rebuilding': 'evacuation',
    'resize_prep': 'cold migration',
    'unshelving': 'unshelve',
}


def describe(spec: Any, context: Any) -> dict[str, str | None]:
    """For a decision record. For a move, it reads the server from its cell."""
    if spec is None:
        return {}
    operation = 'rebuild' if utils.request_is_rebuild(spec) else 'boot'
    if operation == 'boot' and is_move(spec):
        operation = _kind_of_move(spec, context)
    flavor = convert.field(spec, 'flavor')
    return {
        'flavor': flavor and convert.field(flavor, 'name'),
        'operation': operation,
    }


def _kind_of_move(spec: Any, context: Any) -> str:
    try:
        cell = spec.requested_destination.cell
        with nova_context.target_cell(context, cell) as its:
            server = objects.Instance.get_by_uuid(its, spec.instance_uuid, [])
    except Exception:
        return 'move'
    is_resize = server.task_state == 'resize_prep' and (
        server.instance_type_id != convert.field(spec.flavor, 'id')
    )
    return (
        'resize' if is_resize else _OPERATIONS.get(server.task_state, 'move')
    )


def adapt(request: model.Request, spec: Any, context: Any) -> model.Request:
    """Any request but a move is unchanged."""
    if not is_move(spec):
        return request
    # An unshelve is claimed as a boot is. It has no host to ignore.
    if any(pci.groups for pci in request.pci_requests) and (
        convert.field(spec, 'ignore_hosts')
        or _kind_of_move(spec, context) != 'unshelve'
    ):
        request = dataclasses.replace(request, target_picks_devices=True)
    return _without_invalid_rules(request, spec, context)


def _without_invalid_rules(
    request: model.Request, spec: Any, context: Any
) -> model.Request:
    """Each becomes a warning.

    No API can edit the hints or the flavor that are stored with a server, and
    a change to the settings can make a rule in them invalid.
    """
    if not _problem(request):
        return request
    # The flavor of a resize is not stored yet, and its owner can pick another.
    of_flavor = extra_specs.parse(convert.flavor_specs(spec))
    if _problem(request, of_flavor) and _has_new_flavor(spec, context):
        return request
    specs = request.specs
    problems = list(specs.hard_problems)
    kept = dataclasses.replace(
        specs, required=[], nesting={}, hard_problems=[]
    )
    # One parent's policy may depend on the others'.
    nested = dataclasses.replace(kept, nesting=specs.nesting)
    if problem := _problem(request, nested):
        problems.append(problem)
    else:
        kept = nested
    for clause in specs.required:
        more = dataclasses.replace(kept, required=[*kept.required, clause])
        if problem := _problem(request, more):
            problems.append(problem)
        else:
            kept = more
    kept.soft_problems = specs.soft_problems + [
        f'a hard rule that is not valid, so that the server can move: {each}'
        for each in problems
    ]
    return dataclasses.replace(request, specs=kept)


def is_move(spec: Any) -> bool:
    """The conductor names the server's cell, and mostly its host too."""
    destination = convert.field(spec, 'requested_destination')
    return bool(
        convert.field(spec, 'ignore_hosts')
        or (
            destination
            and any(
                convert.field(destination, name)
                for name in ('cell', 'allow_cross_cell_move')
            )
        )
    )


def _problem(
    request: model.Request, specs: extra_specs.Specs | None = None
) -> str:
    request = dataclasses.replace(request, specs=specs or request.specs)
    try:
        constraints.hard(request)
        domain_rules.hard(request)
    except exceptions.SpecError as error:
        return str(error)
    return ''


def _has_new_flavor(spec: Any, context: Any) -> bool:
    try:
        stored = objects.RequestSpec.get_by_instance_uuid(
            context, spec.instance_uuid
        )
    except Exception:
        # In doubt the server can move.
        return False
    return bool(stored.flavor.flavorid != spec.flavor.flavorid)
