"""The file of a saved plan: JSON, with a version."""

import dataclasses
import json

from rp_weigher import exceptions
from rp_weigher.documents import json_file
from rp_weigher.documents import schema
from rp_weigher.documents import typed
from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import EVACUATE
from rp_weigher.planner.plan import LIVE
from rp_weigher.planner.plan import MOVES
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import START
from rp_weigher.planner.plan import STOP
from rp_weigher.planner.plan import Goal
from rp_weigher.planner.plan import Step
from rp_weigher.planner.plan import Stuck
from rp_weigher.planner.plan import Uuid

KIND = 'rp-weigher-plan'
VERSION = 2
MAX_MIB = 256

_FIX = 'make it again with "rp-weigher plan ... --save"'
# Goals that are not here make live and cold moves.
_KINDS = {
    'evacuate': {EVACUATE},
    'maintain': {LIVE, COLD, STOP, SERVICE, START},
}


@dataclasses.dataclass
class SavedPlan:
    id: Uuid
    made_at: str
    goal: Goal
    steps: list[Step]
    # By node's UUID: the compute services' hosts that the goal is about.
    hosts: dict[str, str] = dataclasses.field(default_factory=dict)
    shortfall: str | None = None
    stuck: list[Stuck] = dataclasses.field(default_factory=list)
    # With these, the rest of it can be planned again. The paths are absolute.
    config_files: list[str] = dataclasses.field(default_factory=list)
    from_database: bool = False
    # By node's UUID: disabled hosts, to be enabled once a step needs them.
    enable: dict[str, str] = dataclasses.field(default_factory=dict)
    # A plan of version 1 took no account of locks, local disks or secrets.
    version: int = 1
    load_from: str | None = None


def dumps(plan: SavedPlan) -> str:
    document = {'format': KIND, 'version': plan.version} | typed.to_json(plan)
    return json.dumps(document, default=typed.to_json, indent=1) + '\n'


def load(path: str) -> SavedPlan:
    """Raises Error."""
    document = json_file.load(path, MAX_MIB, _FIX)
    if not isinstance(document, dict) or document.get('format') != KIND:
        raise exceptions.Error(f'{path} is not a saved plan: {_FIX}')
    with exceptions.naming(path):
        schema.refuse_newer(document, 'plan', VERSION)
    try:
        schema.check(document, schema.record(version=schema.whole(1)))
        schema.refuse_numeric_date(document, 'made_at')
        plan = typed.read(document, SavedPlan)
        _check(plan)
    except ValueError as error:
        raise exceptions.Error(f'{path}: {error}; or {_FIX}') from None
    return plan


def _check(plan: SavedPlan) -> None:
    goal, names = plan.goal, set(plan.hosts.values())
    if goal.name == 'room-for' and not goal.flavors:
        raise ValueError("goal: add the key 'flavors'")
    wave = 0
    for number, step in enumerate(plan.steps, 1):
        problem = None
        if step.kind not in _KINDS.get(goal.name, {LIVE, COLD}):
            problem = f'its goal makes no step of the kind {step.kind}'
        elif step.kind not in (LIVE, COLD) and step.source not in names:
            problem = 'its source is not among the hosts'
        elif step.kind in MOVES and not (step.uuid and step.target):
            problem = 'a move needs a uuid and a target'
        elif step.kind in (STOP, START) and not step.uuid:
            problem = 'it needs a uuid'
        elif step.loses_disk and not goal.allow_rebuild:
            problem = 'its goal does not allow the loss of a disk'
        elif (step.staying or step.kind == STOP) and not goal.stop_in_place:
            problem = 'its goal stops no server in place'
        elif step.wave < wave or not all(0 < n < number for n in step.after):
            problem = 'it is out of order'
        if problem:
            raise ValueError(f'steps[{number}]: {problem}: undo the edit')
        wave = step.wave
