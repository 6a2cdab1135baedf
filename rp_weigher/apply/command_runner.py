"""Runs one command, and adds its exit status to a file.

It is a process of its own, so that the command's end is recorded even if
``apply`` has been killed. It inherits the open file, and so the lock on it.
"""

import os
import subprocess
import sys

STARTED = 'started'
_CANNOT_RUN = 127


def _write(descriptor: int, word: object) -> None:
    os.write(descriptor, f'{word}\n'.encode())
    os.fsync(descriptor)


def main(descriptor: int, command: list[str]) -> None:
    _write(descriptor, STARTED)
    try:
        status = subprocess.call(command)
    except OSError as error:
        print(error, file=sys.stderr)
        status = _CANNOT_RUN
    _write(descriptor, status)


if __name__ == '__main__':
    main(int(sys.argv[1]), sys.argv[2:])
