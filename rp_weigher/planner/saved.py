"""The file of a saved plan: JSON, with a version."""

import dataclasses
import json

from rp_weigher import exceptions
from rp_weigher.cloud import codec
from rp_weigher.documents import json_file
from rp_weigher.documents import schema
from rp_weigher.planner.plan import COLD
from rp_weigher.planner.plan import EVACUATE
from rp_weigher.planner.plan import LIVE
from rp_weigher.planner.plan import SERVICE
from rp_weigher.planner.plan import Goal
from rp_weigher.planner.plan import Step
from rp_weigher.planner.plan import Stuck

KIND = 'rp-weigher-plan'
VERSION = 1
MAX_MIB = 256

_FIX = 'make it again with "rp-weigher plan ... --save"'
_UUID = '[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}'
# Goals that are not here make live and cold moves.
_KINDS = {'evacuate': {EVACUATE}, 'maintain': {LIVE, COLD, SERVICE}}


@dataclasses.dataclass
class SavedPlan:
    id: str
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


CODEC = codec.Codec(
    {
        SavedPlan: codec.Layout(
            leaves={'id': codec.matching(_UUID, 'a UUID')}
        ),
        Goal: codec.Layout(
            leaves={
                'count': codec.whole(1),
                'max_hosts': codec.whole(1),
                'only': codec.one_of('hosts', 'devices'),
            }
        ),
        Step: codec.Layout(
            leaves={
                'uuid': codec.matching(f'({_UUID})?', 'a UUID'),
                'kind': codec.one_of(LIVE, COLD, EVACUATE, SERVICE),
            }
        ),
    }
)
_read = CODEC.reader(SavedPlan)


def dumps(plan: SavedPlan) -> str:
    document = {'format': KIND, 'version': VERSION} | CODEC.to_json(plan)
    return json.dumps(document, default=CODEC.to_json, indent=1) + '\n'


def load(path: str) -> SavedPlan:
    """Raises Error."""
    document = json_file.load(path, MAX_MIB, _FIX)
    if not isinstance(document, dict) or document.get('format') != KIND:
        raise exceptions.Error(f'{path} is not a saved plan: {_FIX}')
    with exceptions.naming(path):
        schema.refuse_newer(document, 'plan', VERSION)
    try:
        schema.check(document, schema.record(version=schema.whole(1)))
        plan: SavedPlan = _read(document)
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
        elif step.kind in (SERVICE, EVACUATE) and step.source not in names:
            problem = 'its source is not among the hosts'
        elif step.kind != SERVICE and not (step.uuid and step.target):
            problem = 'a move needs a uuid and a target'
        elif step.wave < wave or not all(0 < n < number for n in step.after):
            problem = 'it is out of order'
        if problem:
            raise ValueError(f'steps[{number}]: {problem}: undo the edit')
        wave = step.wave
