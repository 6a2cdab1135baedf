"""A Placement query, extended with affinity rules and dotted groups."""

from collections.abc import Mapping
import dataclasses
import re
from typing import Any, NamedTuple
from urllib import parse

from rp_weigher import exceptions
from rp_weigher.clients import placement
from rp_weigher.clients import service
from rp_weigher.scoring import model
from rp_weigher.scoring.candidates import constraints
from rp_weigher.scoring.specs import affinity_grammar
from rp_weigher.scoring.specs import extra_specs

MAX_LENGTH = 16 * 1024
# Asked of Placement; the query's own limit counts those that pass the rules.
MAX_CANDIDATES = 20_000

_GROUPED = re.compile(
    r'(resources|required|member_of|in_tree|group_policy)([\w.-]{0,64})',
    re.ASCII,
)
_RULE = re.compile(
    r'!?\s*(group_resources|group_distance|same_numa|same_switch|guest_node)'
)


@dataclasses.dataclass
class PlacementQuery:
    # What Placement is asked. Its suffixes have "_" in place of ".".
    params: list[tuple[str, str]]
    request: model.Request
    rules: list[constraints.Constraint]
    # Placement's suffix -> as written
    spellings: Mapping[str, str]
    limit: int | None

    def custom_names(self) -> dict[str, str]:
        """The classes and traits that it names, as extra specs would."""
        return {
            ('resources:' if key.startswith('resources') else 'trait:') + n: ''
            for key, value in self.params
            for n in re.findall(r'\bCUSTOM_\w+', value)
        }


class Match(NamedTuple):
    root: str
    # group -> providers
    groups: dict[str, list[str]]
    # provider -> resource class -> amount
    allocations: dict[str, dict[str, int]]


def read(text: str) -> PlacementQuery:
    """Raises Error, naming the parameter."""
    if len(text) > MAX_LENGTH:
        raise _error(f'use at most {MAX_LENGTH} characters')
    reader = _Reader()
    for part in text.rpartition('?')[2].split('&'):
        if part := parse.unquote(part).strip():
            try:
                reader.add(part)
            except ValueError as error:
                raise _error(f'{part[:100]!r}: {error}') from None
    try:
        return reader.finish()
    except exceptions.SpecError as error:
        raise _error(str(error)) from None


def run(
    client: placement.Client, query: PlacementQuery
) -> tuple[list[Match], list[str]]:
    """The candidates that satisfy it, and notes on what may be missing."""
    with service.expecting('Placement'):
        params = parse.urlencode([*query.params, ('limit', MAX_CANDIDATES)])
        try:
            body = client.get(f'/allocation_candidates?{params}')
        except service.RequestError as error:
            if error.status != 400:
                raise
            detail = str(error).partition('HTTP 400: ')[2]
            raise _error(
                f'Placement refuses it: {detail.rpartition("incorrect. ")[2]}'
            ) from None
        names = {each.uuid: each.name for each in client.list_providers()}
        requests = body['allocation_requests']
        hosts = _Hosts(body['provider_summaries'])
        candidates = [hosts.candidate(request) for request in requests]

    def name(uuid: str) -> str:
        return names.get(uuid, uuid)

    matches = [
        Match(
            name(candidate.host.uuid),
            {
                query.spellings.get(suffix, suffix): sorted(map(name, uuids))
                for suffix, uuids in sorted(candidate.mappings.items())
            },
            dict(
                sorted(
                    (name(uuid), dict(amounts))
                    for uuid, amounts in candidate.allocations.items()
                )
            ),
        )
        for candidate in candidates
        if all(rule.holds(query.request, candidate) for rule in query.rules)
    ]
    matches.sort(key=lambda match: (match.root, list(match.groups.values())))
    notes = [] if matches else ['No candidate satisfies the query.']
    if len(requests) >= MAX_CANDIDATES:
        notes.append(
            f"Only the first {MAX_CANDIDATES} of Placement's candidates were "
            f'tested; narrow the query with in_tree or member_of.'
        )
    if any(r.clause.kind == affinity_grammar.SAME_NUMA for r in query.rules):
        notes.append(
            "The APIs do not show Nova's PCI pools, so same_numa goes by "
            'HW_NUMA_ROOT and CUSTOM_NUMA_NODE_<n> alone.'
        )
    return matches[: query.limit], notes


def _error(text: str) -> exceptions.Error:
    return exceptions.Error(f'--query: {text}')


class _Reader:
    def __init__(self) -> None:
        self._params: list[tuple[str, str]] = []
        self._specs = extra_specs.Specs({})
        self._spellings: dict[str, str] = {}
        self._limit: int | None = None

    def add(self, part: str) -> None:
        key, is_pair, value = (text.strip() for text in part.partition('='))
        if _RULE.match(part):
            self._add_rule(affinity_grammar.parse(part))
        elif not is_pair:
            raise ValueError('write NAME=VALUE, with & between parameters')
        elif key == 'limit':
            if not re.fullmatch('[1-9][0-9]{0,8}', value):
                raise ValueError('use a whole number from 1')
            self._limit = int(value)
        elif key == 'same_subtree':
            self._params.append((key, value.replace('.', '_')))
        elif not (match := _GROUPED.fullmatch(key)):
            self._params.append((key, value))
        elif match[1] == 'group_policy':
            if value not in ('none', 'isolate'):
                raise ValueError('use none or isolate')
            self._specs.nesting[_flat(match[2])] = value == 'isolate'
        else:
            self._add_group(match[1], match[2], value)

    def finish(self) -> PlacementQuery:
        nesting = self._specs.nesting
        for written in self._spellings.values():
            if parent := written.rpartition('.')[0]:
                nesting.setdefault(_flat(parent), False)
        groups = {s: model.Group(s, {}) for s in self._spellings}
        request = model.Request(groups, self._specs)
        rules = constraints.hard(request)
        # Placement can isolate all of the groups, or none.
        isolates = nesting == {'': True}
        subtrees = {','.join(s) for r in rules for s in r.same_subtrees()}
        params = [
            *self._params,
            ('group_policy', 'isolate' if isolates else 'none'),
            *(('same_subtree', subtree) for subtree in sorted(subtrees)),
        ]
        # Placement's own isolate passes over groups with no resources.
        rules = [
            rule
            for rule in rules
            if not (isolates and rule.clause.kind == constraints.ISOLATE)
        ]
        return PlacementQuery(
            params, request, rules, self._spellings, self._limit
        )

    def _add_group(self, kind: str, written: str, value: str) -> None:
        if '.' in written and not all(written.split('.')):
            raise ValueError('put a group on each side of a dot, as in 1.2')
        suffix = _flat(written)
        if self._spellings.setdefault(suffix, written) != written:
            raise ValueError(
                f'{written} and {self._spellings[suffix]} would be one group: '
                f'rename one'
            )
        if kind == 'resources' and kind + suffix in dict(self._params):
            raise ValueError('it is given twice: join the lists with a comma')
        self._params.append((kind + suffix, value))

    def _add_rule(self, clause: affinity_grammar.Clause) -> None:
        if clause.kind == affinity_grammar.GUEST_NODE:
            raise ValueError('a query has no guest; use a flavor')
        if len(self._specs.required) == extra_specs.MAX_RULES:
            raise ValueError(f'use at most {extra_specs.MAX_RULES} rules')
        self._specs.required.append(
            clause._replace(
                groups=tuple(map(_flat, clause.groups)),
                excluded=tuple(map(_flat, clause.excluded)),
            )
        )


def _flat(suffix: str) -> str:
    return suffix.replace('.', '_')


class _Hosts:
    """Placement's summaries as the rules see them."""

    def __init__(self, summaries: Mapping[str, Any]) -> None:
        self._roots = {
            u: s['root_provider_uuid'] for u, s in summaries.items()
        }
        self._providers = {
            uuid: model.Provider(
                uuid, s['parent_provider_uuid'], {}, frozenset(s['traits'])
            )
            for uuid, s in summaries.items()
        }
        self._hosts: dict[str, model.Host] = {}
        trees: dict[str, dict[str, model.Provider]] = {}
        for uuid, root in self._roots.items():
            trees.setdefault(root, {})[uuid] = self._providers[uuid]
        for root, tree in trees.items():
            self._hosts[root] = model.Host(
                root, root, tree, self._providers, model.traits_of(tree), {}
            )

    def candidate(self, request: Mapping[str, Any]) -> model.Candidate:
        # Its tree is that of a provider which is not merely shared with it.
        anchor = min(
            request['allocations'],
            key=lambda uuid: (
                'MISC_SHARES_VIA_AGGREGATE' in self._providers[uuid].traits
            ),
        )
        return model.Candidate(
            self._hosts[self._roots[anchor]],
            {u: a['resources'] for u, a in request['allocations'].items()},
            request['mappings'],
        )
