"""Finds the commands that the README and the manual show."""

from collections.abc import Iterator
import pathlib
import re
import textwrap
from typing import NamedTuple

ROOT = pathlib.Path(__file__).parents[2]

_SHELLS = ('console', 'bash', 'shell', 'sh')
# What starts a block, and the lines that are indented further.
_BLOCK = re.compile(
    r'^(?P<indent> *)'
    r'(?:\.\. code(?:-block)?:: *(?P<language>\S*)|(?![.\s]).*::)'
    r' *\n(?P<body>(?:(?: *|(?P=indent) +.*)\n)+)',
    re.MULTILINE,
)
_PROMPT = re.compile(r'^[$#] ')
_OURS = re.compile(
    r'(?:^|[|;(&]|\b(?:do|sudo)\b)\s*(?:\w+=\S* +)*(?:openstack|rp-weigher) '
)


class Command(NamedTuple):
    page: str
    # On one line, with no prompt.
    text: str

    def __str__(self) -> str:
        return f'{self.page}: {self.text}'


def commands() -> list[Command]:
    """Those that call ``openstack`` or ``rp-weigher``, in the pages' order."""
    found = []
    for page in [ROOT / 'README.rst', *sorted(ROOT.glob('doc/source/*.rst'))]:
        source = page.read_text()
        found += [Command(page.name, text) for text in in_page(source)]
        for name in re.findall(r'literalinclude:: (\S+\.sh)', source):
            script = (page.parent / name).resolve()
            found += [
                Command(str(script.relative_to(ROOT.resolve())), text)
                for text in _lines(script.read_text(), has_prompts=False)
                if _OURS.search(text)
            ]
    return found


def in_page(source: str) -> Iterator[str]:
    start = 0
    while block := _BLOCK.search(source, start):
        # A list item that ends in "::" has prose and other blocks in its body.
        start = block.start('body')
        if block['language'] in (None, *_SHELLS):
            yield from filter(_OURS.search, _lines(_literal(block['body'])))


def _literal(body: str) -> str:
    """Up to the first line that is indented less than the block's first."""
    lines = [line for line in body.splitlines() if line.strip()]
    lines = [line for line in lines if not re.match(r' *:\w+:', line)]
    margin = len(lines[0]) - len(lines[0].lstrip()) if lines else 0
    for number, line in enumerate(lines):
        if line[:margin].strip():
            del lines[number:]
            break
    return textwrap.dedent('\n'.join(lines))


def _lines(block: str, has_prompts: bool = True) -> list[str]:
    """Where there are prompts, the other lines are output."""
    lines = re.sub(r'\s*\\\n(?:> )?\s*', ' ', block).splitlines()
    if has_prompts and lines and _PROMPT.match(lines[0]):
        lines = [line[2:] for line in lines if _PROMPT.match(line)]
    return [re.sub(r'(^|\s)# .*', '', line).strip() for line in lines]
