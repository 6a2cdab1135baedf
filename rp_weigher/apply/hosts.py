"""Disables and enables hosts, and leaves alone those that others hold."""

from collections.abc import Collection

import os_traits

from rp_weigher.apply import timing
from rp_weigher.apply.run import Halt
from rp_weigher.apply.run import Run
from rp_weigher.clients import service
from rp_weigher.clients.service import Json

# How the disabled_reason of a host that a plan holds begins.
REASON = 'rp-weigher apply '


class Hosts:
    def __init__(self, run: Run) -> None:
        self._run, self._nova = run, run.nova
        self._state = run.progress.state
        self._reason = f'{REASON}{run.progress.approved.id}'

    def is_up(self, host: str) -> bool:
        found = self._nova.service(host)
        return bool(found and found['state'] == 'up')

    def takes_servers(self, host: str) -> bool:
        found = self._nova.service(host)
        return bool(found and _is_open(found))

    def require_fenced(self, hosts: Collection[str]) -> None:
        """Raises Halt, so one that comes up must be confirmed again."""
        if unconfirmed := sorted({*hosts} - {*self._run.fenced}):
            raise Halt(
                f'nobody has confirmed that {unconfirmed[0]} is fenced: make '
                f'a new plan for it'
            )
        self.require_down(hosts)

    def require_down(self, hosts: Collection[str]) -> None:
        if up := sorted(filter(self.is_up, hosts)):
            raise Halt(
                f'Nova has {", ".join(up)} up, so it evacuates nothing: '
                f'fence the host, and run "openstack compute service set '
                f'--down {up[0]} nova-compute"'
            )

    def ours(self) -> set[str]:
        """Those that are disabled for this plan's own reason."""
        services = self._nova.services()
        return {host for host in services if self._is_ours(services[host])}

    def off_limits(self, hosts: Collection[str]) -> dict[str, str]:
        """Those on which someone else may be at work, each with the cause.

        As in ``plan maintain``, a host's own name takes it in all the same.
        """
        services, found = self._nova.services(), {}
        for host in hosts:
            if not (each := services.get(host)):
                found[host] = 'Nova does not list it'
            elif each['state'] != 'up':
                found[host] = 'it is down'
            elif not (
                _is_open(each)
                or self._is_ours(each)
                or host in self.reserves()
            ):
                found[host] = _held_by_another(each)
        named = self._named() if found else set()
        return {host: why for host, why in found.items() if host not in named}

    def disable_only(self, hosts: Collection[str]) -> None:
        """It first enables the others, but none in mid service."""
        services = self._nova.services()
        # The journal of version 1 does not list them.
        self._hold({h for h in services if self._is_ours(services[h])})
        kept = {*hosts, *self._run.progress.in_service()}
        for host in sorted(self._state.disabled - kept):
            self.release(host)
        for host in sorted(services.keys() & hosts):
            if services[host]['status'] == 'enabled':
                self._hold({host})
                self._nova.change_service(
                    services[host]['id'],
                    status='disabled',
                    disabled_reason=self._reason,
                )
                self._run.say(f'Disabled {host}.')

    def release(self, host: str) -> None:
        """Enables it, unless someone else has since given a reason."""
        if host not in self._state.disabled:
            return
        found = self._nova.service(host)
        if found and found['status'] == 'disabled':
            if not (self._is_ours(found) or self._was_false_alarm(found)):
                return
            self._enable(found)
        self._state.disabled.discard(host)
        self._run.progress.save_state()

    def not_released(self) -> dict[str, str]:
        """Of those that it has disabled, the ones that others now hold."""
        services = self._nova.services()
        return {
            host: _held_by_another(services[host])
            for host in sorted(self._state.disabled & services.keys())
            if not self._is_ours(services[host])
        }

    def reserves(self) -> list[str]:
        """The hosts of ``plan --enable`` that it has not yet enabled."""
        named = self._run.progress.approved.enable.values()
        return sorted({*named} - self._state.enabled)

    def enable_reserve(self, host: str) -> bool:
        """False if it is none. Once enabled, it is a host like any other."""
        if host not in self.reserves():
            return False
        found = self._nova.service(host)
        if found and found['status'] == 'disabled':
            self._enable(found)
        self._state.enabled.add(host)
        self._run.progress.save_state()
        return True

    def _hold(self, hosts: set[str]) -> None:
        if hosts - self._state.disabled:
            self._state.disabled |= hosts
            self._run.progress.save_state()

    def _enable(self, found: Json) -> None:
        run = self._run
        self._nova.change_service(found['id'], status='enabled')
        run.say(f'Enabled {found["host"]}.')
        if found['state'] != 'up':
            return
        nodes = [node['id'] for node in self._nova.nodes()[found['host']]]
        # The scheduler refuses it until nova-compute has told Placement.
        timing.wait_for(lambda: not any(map(self._is_marked_disabled, nodes)))

    def _is_marked_disabled(self, node: str) -> bool:
        try:
            traits = self._run.patiently(self._run.placement.get_traits, node)
        except service.NotFound:
            return False
        return os_traits.COMPUTE_STATUS_DISABLED in traits

    def _named(self) -> set[str]:
        """The hosts that ``plan`` was given by a name of their own."""
        goal = self._run.progress.approved.goal
        given = {name.strip().lower() for name in goal.hosts}
        return {
            host
            for host, nodes in self._nova.nodes().items()
            for node in nodes
            for name in (host, node['id'], node['hypervisor_hostname'])
            if name.lower() in given
        }

    def _is_ours(self, found: Json) -> bool:
        return bool(found['disabled_reason'] == self._reason)

    def _was_false_alarm(self, found: Json) -> bool:
        """Masakari takes a reboot for a failure, and writes its own reason."""
        return (
            'masakari' in (found['disabled_reason'] or '').lower()
            and found['state'] == 'up'
            and found['host'] in self._run.progress.serviced()
        )


def _is_open(found: Json) -> bool:
    return (found['status'], found['state']) == ('enabled', 'up')


def _held_by_another(found: Json) -> str:
    reason = found['disabled_reason'] or 'no reason given'
    return f'someone else has disabled it ({reason})'
