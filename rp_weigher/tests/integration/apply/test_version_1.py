"""What version 1 of ``apply`` left on disk when it was killed still resumes.

The samples are its own files, but for the path of nova.conf.
"""

from rp_weigher.tests.integration.apply import rig

# isort: split
import json
import pathlib

from rp_weigher.tests import commands

SAMPLES = pathlib.Path(__file__).with_name('version_1')


class TestVersion1(rig.Base):
    def restore(self, name):
        """With this cloud's UUIDs. Returns the plan's ID."""
        plan = json.loads((SAMPLES / name / 'plan.json').read_text())
        conf = commands.write(self.directory / 'n.conf', commands.ENABLED)
        new = {'/etc/nova/nova.conf': str(conf)}
        for uuid, host in plan['hosts'].items():
            new[uuid] = self._get_provider_uuid_by_host(host)
        for step in plan['steps']:
            new[step['uuid']] = self.uuids.get(step['server'], '')
        progress = pathlib.Path(f'{self.file}.progress', plan['id'])
        progress.mkdir(parents=True)
        for path in (SAMPLES / name).iterdir():
            text = path.read_text()
            for old in new:
                text = text.replace(old, new[old])
            is_plan = path.name == 'plan.json'
            commands.write(
                self.file if is_plan else progress / path.name, text
            )
        return plan['id']

    def test_a_service_is_seen_through_and_the_rest_follows(self):
        self.boot('one', 'c')
        self.boot('two', 'b')
        self.disable('a', f'rp-weigher apply {self.restore("maintain")}')
        self.reboot('a')

        done = self.apply('--yes', '--run', self.patch)

        assert self.serviced == ['b'] and not self.disabled()
        assert [row['Result'] for row in done.json()] == [
            'failed',
            *['done'] * 4,
        ]

    def test_an_evacuation_is_not_repeated_and_no_more_disks_are_lost(self):
        self.boot('one', 'a')
        self.boot('two', 'a')
        self.kill('a')
        self.restore('evacuate')
        self.act('one', 'evacuate', {'host': 'b'}, wait=False)

        done = self.apply('--yes', '--fenced', status=1)

        assert not self.writes
        assert [row['Result'] for row in done.json()] == ['done', 'skipped']
        assert 'a local disk, so it needs --allow-rebuild' in done.err
