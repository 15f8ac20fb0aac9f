"""Small pieces of C source."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from pathlib import Path

_PARTS = Path(__file__).with_name("parts")
_WIDTH = 100
_BYTES_PER_LINE = 64
# An octal escape has three digits, so no digit after it can join it. `?` could begin a trigraph.
_ESCAPES = [
    chr(code) if 32 <= code < 127 and chr(code) not in '"\\?' else f"\\{code:03o}"
    for code in range(256)
]
_ESCAPES[ord("\n")], _ESCAPES[ord("\t")] = "\\n", "\\t"


def part(name: str) -> str:
    """A file that every export holds a copy of."""
    return (_PARTS / name).read_text()


def string(value: str | bytes) -> str:
    data = value.encode(errors="surrogateescape") if isinstance(value, str) else value
    return '"' + "".join(_ESCAPES[code] for code in data) + '"'


def blob(name: str, value: str | bytes) -> str:
    """Defines an array that holds `value` and a zero, aligned for the driver to read in place."""
    lines: Iterable[str | bytes]
    if isinstance(value, str):
        lines = value.splitlines(keepends=True)
    else:
        lines = (value[at : at + _BYTES_PER_LINE] for at in range(0, len(value), _BYTES_PER_LINE))
    body = "".join(f"\n    {string(line)}" for line in lines)
    return f"__attribute__((aligned(16))) static const char {name}[] ={body};\n"


def braces(*items: object) -> str:
    """An initialiser. Lists nest."""

    def spell(item: object) -> str:
        if isinstance(item, list | tuple):
            return braces(*(item or [0]))
        return str(item).lower() if isinstance(item, bool) else str(item)

    return "{" + ", ".join(map(spell, items)) + "}"


def table(kind: str, name: str, rows: Iterable[str]) -> str:
    return (
        f"static const {kind} {name}[] = {{\n" + "".join(f"    {row},\n" for row in rows) + "};\n"
    )


def comment(text: str, indent: str = "", marker: str = "//") -> str:
    # A backslash at the end of a line would continue the comment, and so would its trigraph.
    safe = text.replace("\\", "/").replace("??", "? ?")
    lines = textwrap.wrap(safe, _WIDTH - len(marker) - 1, subsequent_indent=indent)
    return "".join(f"{marker} {line}\n" for line in lines)
