"""Why a request got no host."""

from collections.abc import Mapping, Sequence
import enum
from typing import NamedTuple


class Cause(enum.Enum):
    """The kinds of stage that can take hosts from a request."""

    # One of Nova's, before it asks Placement.
    REQUEST_FILTER = 'request_filter'
    INVALID_RULE = 'invalid_rule'
    # A bug of ours. The request has a hard rule, or stock Nova refused it too.
    FAULT = 'fault'
    PLACEMENT = 'placement'
    LOADING = 'loading'
    HARD_RULE = 'hard_rule'
    EARLIER_SERVERS = 'earlier_servers'
    DESTINATION = 'destination'
    FILTER = 'filter'
    CLAIMS = 'claims'


SPENT = 'earlier servers of this request took what it had'

# What each did to a host. "{}" is the stage's name.
_DEEDS = {
    Cause.PLACEMENT: 'no way to combine what Placement offered',
    Cause.LOADING: 'Nova found no compute node or service in a working cell',
    Cause.HARD_RULE: '{} (a hard rule)',
    Cause.EARLIER_SERVERS: SPENT,
    Cause.DESTINATION: 'the request names another host, or leaves this one',
    Cause.FILTER: '{}',
    Cause.CLAIMS: 'Placement refused the claim',
}
# For a request that ended before any host was looked at.
_STOPS = {
    Cause.REQUEST_FILTER: 'Nova refused it before asking Placement: {}',
    Cause.INVALID_RULE: 'a hard rule is not valid: {}',
    Cause.FAULT: (
        'rp-weigher failed, and so could not keep a hard rule, or left the '
        'request to Nova, which found no host'
    ),
    Cause.PLACEMENT: 'Placement offered no host{}',
    Cause.LOADING: 'Nova loaded no host',
}
NO_ANSWER = ', since it failed or refused the query'


class Stage(NamedTuple):
    cause: Cause
    # The filter's class, the rule's text, or what went wrong.
    name: str = ''
    # How many hosts it removed.
    hosts: int = 0

    def describe(self) -> str:
        words = (_DEEDS if self.hosts else _STOPS).get(self.cause, '{}')
        return words.format(self.name)


class Refusal(NamedTuple):
    """A request that ended in NoValidHost."""

    request_id: str | None
    # host -> the hard rule, or other cause of ours, that removed it
    removed: Mapping[str, str]
    # The flavor's hard rules. Placement may have enforced some of them.
    hard_specs: Mapping[str, str]
    # The UUIDs of all its servers.
    instances: Sequence[str] = ()
    # How many of them found a host before one did not. Nova undoes those.
    placed: int = 0
    # In their order. The last one emptied the list.
    stages: Sequence[Stage] = ()
    # host -> the stage that removed it, whether ours or Nova's
    fates: Mapping[str, Stage] = {}

    @property
    def instance(self) -> str | None:
        """The server that found no host."""
        return next(iter(self.instances[self.placed :]), None)


def summary(stages: Sequence[Stage], most: int) -> str:
    """The last stage, then up to ``most`` of those before it."""
    *earlier, last = stages
    if not last.hosts:
        return last.describe()
    total = sum(stage.hosts for stage in stages)
    parts = [
        f'of {total} host(s), the last {last.hosts} removed: {last.describe()}'
    ]
    largest = sorted(earlier, key=lambda stage: -stage.hosts)
    parts += [
        f'before that {stage.hosts} removed: {stage.describe()}'
        for stage in largest[:most]
    ]
    if others := sum(stage.hosts for stage in largest[most:]):
        parts.append(f'{others} removed for other causes')
    return '; '.join(parts)
