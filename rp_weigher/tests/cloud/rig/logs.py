"""The errors that our code has logged, in any of a cloud's services."""

import re

# oslo.log starts each line of a traceback as it does the message. So an error
# is a line with a context in brackets, and those without that follow it.
_ERROR = re.compile(
    r'^(\S+ \S+ \d+ (?:ERROR|CRITICAL) rp_weigher\S*) .*'
    r'(?:\n\1 (?!\[(?:-\]|None |req-)).*)*',
    re.MULTILINE,
)


class ErrorLog:
    def __init__(self, directory):
        self._directory = directory
        # By file: how many bytes have been read.
        self._read = {}

    def new_errors(self):
        """Each with its traceback. A service may have ended since."""
        errors = []
        for path in sorted(self._directory.glob('*.log')):
            with path.open('rb') as log:
                start = log.seek(self._read.get(path, 0))
                # The last line may not be whole yet.
                lines, end, _ = log.read().rpartition(b'\n')
            self._read[path] = start + len(lines + end)
            found = _ERROR.finditer(lines.decode(errors='replace'))
            errors += [f'{path.name}: {match[0]}' for match in found]
        return errors
