"""Processes that cannot outlive the tests, and waiting for them."""

import configparser
import contextlib
import os
import re
import socket
import subprocess
import time

import psutil

# Seconds. Only a broken run waits this long, however busy the machine is.
PATIENCE = 300
_STOP_TIMEOUT = 90

# Would point a service at somebody's real cloud, broker or proxy.
_FOREIGN = re.compile(r'(OS|RABBITMQ|ERL|MYSQL|MARIADB)_.*|.*_PROXY|NOTIFY_.*')


def is_foreign(variable):
    return bool(_FOREIGN.fullmatch(variable.upper()))


def write_ini(path, sections):
    parser = configparser.ConfigParser(
        interpolation=None, default_section='unused'
    )
    parser.read_dict(sections)
    with path.open('w') as file:
        parser.write(file)
    return path


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(('127.0.0.1', port)) == 0


def is_alive(process):
    try:
        return process.is_running() and process.status() != 'zombie'
    except psutil.NoSuchProcess:
        return False


class Process:
    """A command in its own process group, with its output in a file."""

    def __init__(self, name, command, directory, environment):
        self.name = name
        self.path = directory / f'{name}.log'
        with self.path.open('ab') as log:
            self._log_start = log.tell()
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        # Kills the group when the pipe closes, as it does even if pytest
        # gets SIGKILL.
        self._watchdog = subprocess.Popen(
            ['sh', '-c', f'read _; kill -s KILL -- -{self.popen.pid}'],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._root = psutil.Process(self.popen.pid)

    def log(self):
        with self.path.open('rb') as log:
            log.seek(self._log_start)
            return log.read().decode(errors='replace')

    def tail(self):
        return '\n'.join(self.log().splitlines()[-40:])

    def family(self):
        """The process and its descendants, those that are still alive."""
        try:
            members = [self._root, *self._root.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []
        return list(filter(is_alive, members))

    def kill(self):
        members = self.family()
        self._watchdog.stdin.close()
        self._watchdog.wait()
        # Erlang's helpers leave the group.
        for member in members:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self.popen.wait()


class Supervisor:
    """Owns every process and port of one cloud."""

    def __init__(self, directory):
        self.directory = directory
        self.services = []
        self._started = []
        self._reserved = []
        self._closed = False

    def free_port(self):
        """A socket that is bound, but not listening, keeps the port for us.

        A server that sets SO_REUSEADDR can still take it.
        """
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(('127.0.0.1', 0))
        self._reserved.append(holder)
        return holder.getsockname()[1]

    def start(self, name, command, **environment):
        """Starts a service. If it exits unasked, every wait fails."""
        process = self.spawn(name, command, **environment)
        self.services.append(process)
        return process

    def stop(self, process):
        """With SIGTERM and then SIGKILL, as systemd would."""
        self.services.remove(process)
        process.popen.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.popen.wait(_STOP_TIMEOUT)
        process.kill()

    def spawn(self, name, command, **environment):
        """Starts a command that is meant to end."""
        environment = {
            **os.environ,
            'HOME': str(self.directory),
            'PYTHONUNBUFFERED': '1',
            **{key: str(value) for key, value in environment.items()},
        }
        process = Process(name, command, self.directory, environment)
        self._started.append(process)
        return process

    def exit_status(self, process):
        self.wait(
            f'{process.name} to end', lambda: process.popen.poll() is not None
        )
        process.kill()
        return process.popen.returncode

    def finish(self, *commands):
        for process in commands:
            assert self.exit_status(process) == 0, process.tail()

    def wait(self, what, condition, every=0.25):
        """Returns the condition's first true value."""
        deadline = time.monotonic() + PATIENCE
        while True:
            assert not self._closed, 'the cloud has been stopped'
            for service in list(self.services):
                assert service.popen.poll() is None, (
                    f'{service.name} exited:\n{service.tail()}'
                )
            if result := condition():
                return result
            assert time.monotonic() < deadline, f'gave up waiting for {what}'
            time.sleep(every)

    def close(self):
        """No data is worth a graceful stop."""
        self._closed = True
        with contextlib.ExitStack() as stack:
            for holder in self._reserved:
                stack.callback(holder.close)
            for process in self._started:
                stack.callback(process.kill)
