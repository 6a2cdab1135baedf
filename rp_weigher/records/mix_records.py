"""The mix behind ``defragment``'s decisions, as one line in the log.

It is compressed to stay within the 8 KiB that rsyslog passes on. This module
imports no Nova.
"""

import base64
import json
import re
import time
import zlib

from rp_weigher.conf import mix_profile
from rp_weigher.scoring import mixes

MARKER = 'rp-weigher-mix '
# So that it is never far above a decision, when logs are rotated.
REPEAT_SECONDS = 3600
MAX_BYTES = mix_profile.MAX_MIB * 1024 * 1024

_LINE = re.compile(rf'{MARKER}([0-9a-f]+) ([A-Za-z0-9+/=]+)')


def line_if_due(mix: mixes.Mix) -> str | None:
    now = time.monotonic()
    if now < mix.memo.get(MARKER, now):
        return None
    mix.memo[MARKER] = now + REPEAT_SECONDS
    data = zlib.compress(json.dumps(mix.to_json()).encode())
    return f'{MARKER}{mix.id} {base64.b64encode(data).decode()}'


def from_line(line: str) -> mixes.Mix:
    """Raises ValueError."""
    try:
        if match := _LINE.search(line):
            data = base64.b64decode(match[2])
            text = zlib.decompressobj().decompress(data, MAX_BYTES)
            document = json.loads(text)
    except (ValueError, RecursionError, zlib.error):
        match = None
    if match and (mix := mix_profile.from_json(document)).id == match[1]:
        return mix
    raise ValueError('the mix is cut short or damaged')
