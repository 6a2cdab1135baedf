"""The hosts under Nova's real compute managers: they fail, hang and reboot.

They know where each guest really runs, whatever Nova's records say.
"""

import collections
import threading

from nova import exception
from nova.compute import power_state
from nova.scheduler import filters
from nova.virt import fake
from oslo_utils import uuidutils

_GIVE_UP_SECONDS = 600


class Machines:
    def __init__(self, harms, on_hang):
        self.harms, self.on_hang, self.drivers = harms, on_hang, {}
        self.dead, self.rebooting, self.rebooted = set(), set(), set()
        # These are of servers' UUIDs. The first fail their next move.
        self.failing, self.never_converging = set(), set()
        self.deleted_with_host = set()
        self.evacuations = collections.Counter()
        # By server's name: its next spawn or cold move waits for the event.
        self.held = {}
        # Names: those that are waiting, and those whose next spawn fails.
        self.waiting, self.unbuildable = set(), set()
        self._aborts = {}
        self._is_over = False

    def running_on(self, uuid):
        return [
            host
            for host, driver in self.drivers.items()
            if host not in self.dead
            and (guest := driver.instances.get(uuid))
            and guest.state == power_state.RUNNING
        ]

    def hold(self, name):
        self.held[name] = threading.Event()

    def release(self, *names):
        """With no names, all."""
        for name in names or list(self.held):
            if event := self.held.pop(name, None):
                event.set()

    def wait_if_held(self, instance):
        if event := self.held.get(instance.display_name):
            self.waiting.add(instance.display_name)
            event.wait(_GIVE_UP_SECONDS)
            self.waiting.discard(instance.display_name)

    def wait_for_abort(self, uuid):
        self._aborts[uuid] = threading.Event()
        if not self._is_over:
            self.on_hang()
            self._aborts[uuid].wait(_GIVE_UP_SECONDS)

    def abort(self, uuid):
        if event := self._aborts.get(uuid):
            event.set()

    def end(self):
        self._is_over = True
        self.release()
        for uuid in list(self._aborts):
            self.abort(uuid)


class Driver(fake.FakeDriver):
    vcpus, memory_mb, local_gb = 10, 8192, 1028

    def __init__(self, virtapi, machines, host):
        super().__init__(virtapi)
        self._machines, self._name = machines, host
        self._node = uuidutils.generate_uuid()
        machines.drivers[host] = self

    def get_nodenames_by_uuid(self, refresh=False):
        return {self._node: self._name}

    def get_available_resource(self, nodename):
        return super().get_available_resource(nodename) | {'uuid': self._node}

    def get_host_uptime(self):
        has_rebooted = self._name in self._machines.rebooted
        up = '0 min' if has_rebooted else '12 days,  3:04'
        return f' 01:02:03 up {up},  0 users,  load average: 0.1, 0.1, 0.1\n'

    def spawn(self, context, instance, *args, **kwargs):
        machines, name = self._machines, instance.display_name
        machines.wait_if_held(instance)
        if name in machines.unbuildable:
            machines.unbuildable.discard(name)
            raise exception.ComputeResourcesUnavailable(reason='as told')
        if self._name in machines.dead:
            raise exception.HypervisorUnavailable()
        if instance.task_state == 'rebuild_spawning':
            machines.evacuations[instance.uuid] += 1
        if {*machines.running_on(instance.uuid)} - {self._name}:
            machines.harms.append(f'{name} runs on two hosts')
        if machines.evacuations[instance.uuid] > 1:
            machines.harms.append(f'{name} is spawned twice')
        if instance.uuid in machines.deleted_with_host:
            machines.harms.append(f'{name} is revived')
        if self._name in machines.rebooting:
            machines.harms.append(f'{name} lands on {self._name} in service')
        super().spawn(context, instance, *args, **kwargs)

    def live_migration(self, context, instance, dest, post, recover, *more):
        machines, data = self._machines, more[-1]
        if instance.uuid in machines.never_converging:
            machines.wait_for_abort(instance.uuid)
            recover(
                context, instance, dest, data, migration_status='cancelled'
            )
        elif self._must_fail(instance, dest):
            recover(context, instance, dest, data)
        else:
            self.destroy(context, instance, [])
            post(context, instance, dest, *more)

    def live_migration_abort(self, instance):
        self._machines.abort(instance.uuid)

    def migrate_disk_and_power_off(self, context, instance, *_, **__):
        if instance.display_name in self._machines.held:
            self._machines.on_hang()
        self._machines.wait_if_held(instance)
        if self._must_fail(instance):
            cause = exception.ResizeError(reason='as told')
            raise exception.InstanceFaultRollback(cause)
        self.power_off(instance)

    def _must_fail(self, instance, dest=None):
        machines = self._machines
        if instance.uuid in machines.failing:
            machines.failing.discard(instance.uuid)
            return True
        return not machines.dead.isdisjoint([self._name, dest])


class RefusingFilter(filters.BaseHostFilter):
    """An operator's own filter, of which the planner knows nothing."""

    # Pairs of a server's UUID and a host.
    refused = set()

    def host_passes(self, host_state, spec_obj):
        return (spec_obj.instance_uuid, host_state.host) not in self.refused
