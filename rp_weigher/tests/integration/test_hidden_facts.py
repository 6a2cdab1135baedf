"""With facts hidden from a cloud, an answer that is sure is still right."""

import collections
import copy
import json
import random

from rp_weigher.cloud import data
from rp_weigher.planner.plan import Step
from rp_weigher.sandbox.nova import local_scheduler
from rp_weigher.sandbox.nova import seating
from rp_weigher.tests import commands
from rp_weigher.tests import migrations
from rp_weigher.tests import random_clouds
from rp_weigher.tests import snapshots
from rp_weigher.tests.functional.scheduler import lab

FLAVORS = 'plain', 'ssd', 'slice', 'card', 'slices', 'pinned', 'huge', 'near'
FILTERS = [*random_clouds.FILTERS, 'DifferentHostFilter', 'NumInstancesFilter']
CELLS = data.uuid_for('cell 1'), data.uuid_for('cell 2')


def conf_of(filters):
    alias = json.dumps({'name': 'gpu', **lab.GPU})
    return (
        f'{commands.ENABLED}enabled_filters = {",".join(filters)}\n'
        'max_instances_per_host = 5\npci_in_placement = true\n'
        f'resource_provider_topology_levels = rack\n[pci]\nalias = {alias}\n'
        '[libvirt]\nimages_type = qcow2\n'
    )


def drawn(rng):
    cloud = random_clouds.hardware(rng, 6, True)
    cloud.flavors = {name: cloud.flavors[name] for name in FLAVORS}
    random_clouds.populate(cloud, rng, 22, True)
    for server in rng.sample(list(cloud.servers.values()), 6):
        server.hints = {'different_host': rng.sample(list(cloud.servers), 4)}
    cloud.hosts[-1].cell = CELLS[1]
    for host in cloud.hosts[:-1]:
        host.cell = CELLS[0]
    with random_clouds.scheduler(cloud, True) as nova:
        return snapshots.of(nova)


def hide_a_filter(cloud, rng):
    return [*FILTERS[:-1], 'NotInstalledFilter']


def hide_the_numa_state(cloud, rng):
    cloud.is_from_database = False
    for host in cloud.hosts:
        host.numa_nodes, host.pci_pools = [], []
    for server in cloud.servers.values():
        server.cells = server.devices = None


def hide_hints(cloud, rng):
    for server in cloud.servers.values():
        if server.hints or rng.random() < 0.2:
            server.hints = None


def hide_a_cell(cloud, rng):
    for uuid in cloud.hosts.pop().instances:
        del cloud.servers[uuid]
    cloud.down_cells = ['cell 2']


class Operator:
    def __init__(self, directory, cloud, filters):
        directory.mkdir()
        self.conf = commands.write(directory / 'nova.conf', conf_of(filters))
        self._path = commands.save(cloud, directory / 'cloud.json')
        self.unknown = set()

    def ask(self, *arguments):
        files = '--cloud', self._path, '--config-file', self.conf
        return commands.run(*arguments, *files, '-fjson').json()

    def answers(self, servers):
        """By question: the answer, and whether it is given as sure."""
        found = {}
        for row in self.ask('capacity', '--by', 'rack'):
            key = 'capacity', row['Flavor'], row['Scope']
            found[key] = row['Fits'], row['Exact']
            self.unknown.add(row['Unknown'])
        for asked in [('--flavor', f) for f in FLAVORS[::3]] + [
            ('--server', server) for server in servers
        ]:
            rows = self.ask('explain', *asked)
            chosen = [row['Host'] for row in rows if row['Rank'] == 1]
            is_sure = rows[0]['Result'] != 'cannot tell' and not any(
                note.startswith('Cannot tell') for note in rows[0]['Notes']
            )
            found[('explain', *asked)] = chosen, is_sure
        return found


def carry_out(rows, cloud, conf):
    """For each step that is tried: whether Nova took it, and it was sure."""
    with local_scheduler.LocalScheduler(
        seating.own_copy(cloud), config_files=[str(conf)]
    ) as nova:
        for row in rows:
            words = map(row.get, ('Server', 'ID', 'From', 'To', 'Kind', 'Why'))
            is_made = migrations.migrate(nova, Step(*words, 0))
            yield is_made, not row['Unchecked']
            if not is_made:
                return


def test_a_sure_answer_is_that_for_the_whole_cloud(tmp_path):
    tally, wrong = collections.Counter(), []
    for seed in random_clouds.seeds(2):
        rng = random.Random(seed)
        whole = drawn(rng)
        knowing = Operator(tmp_path / str(seed), whole, FILTERS)
        seen = [s for h in whole.hosts[:-1] for s in h.instances]
        servers = sorted(seen, key=lambda s: not whole.servers[s].hints)[:2]
        truth = knowing.answers(servers)
        # No copy of a cloud shows what its scheduler has learnt.
        assert knowing.unknown <= {'', 'the learnt demand'}
        assert all(s for key, (_, s) in truth.items() if key[0] == 'explain')
        emptied = [
            whole.providers[whole.servers[s].host].name for s in servers
        ]
        for hide in (
            hide_a_filter,
            hide_the_numa_state,
            hide_hints,
            hide_a_cell,
        ):
            cloud = copy.deepcopy(whole)
            filters = hide(cloud, rng) or FILTERS
            place = tmp_path / f'{seed}-{hide.__name__}'
            operator = Operator(place, cloud, filters)
            verdicts = {
                question: (answer == truth[question][0], is_sure)
                for question, (answer, is_sure) in operator.answers(
                    servers
                ).items()
            }
            rows = operator.ask('plan', 'empty', *emptied, '--allow-cold')
            for step, verdict in enumerate(
                carry_out(rows, whole, knowing.conf), 1
            ):
                verdicts['plan', step] = verdict
            for question, (is_right, is_sure) in verdicts.items():
                tally[is_right, is_sure] += 1
                if is_sure and not is_right:
                    wrong.append((seed, hide.__name__, question))
    print(f'(right, sure): {dict(tally)}')
    assert wrong == []
    # What was hidden mattered, and doubt is not the answer to everything.
    assert tally[False, False] > tally.total() / 20
    assert tally[True, True] > tally.total() / 2
