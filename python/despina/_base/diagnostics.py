"""Renders a mistake as a compiler does: the place, the reason, and the line with a marker."""

from __future__ import annotations

import linecache
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Place(NamedTuple):
    """A stretch of one source line. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    width: int = 1
    text: str | None = None


def render(message: str, stack: Iterable[Sequence[object]], notes: Iterable[str] = ()) -> str:
    """Formats `message` for a stack of places or `(file, line, column)`, the innermost first.

    Lines of `message` after the first, such as `help: ...`, follow the source line and `notes`.
    """
    places = [Place(*entry) for entry in stack]  # type: ignore[arg-type]
    reason, *advice = message.split("\n")
    if not places:
        return "\n".join([f"error: {reason}", *notes, *advice])
    lines = [*_quote(places[0], f"error: {reason}"), *notes, *advice]
    for caller in places[1:]:
        lines += _quote(caller, "note: called from here")
    return "\n".join(lines)


def note(message: str, stack: Sequence[Sequence[object]]) -> list[str]:
    """The lines that point at a second place, for the `notes` of `render`."""
    return _quote(Place(*stack[0]), f"note: {message}") if stack else []  # type: ignore[arg-type]


def _quote(place: Place, heading: str) -> list[str]:
    title = f"{place.file}:{place.line}:{place.column}: {heading}"
    text = (place.text or linecache.getline(place.file, place.line)).rstrip()
    if not text:
        return [title]
    before = text[: max(place.column - 1, 0)].lstrip()
    marker = " " * len(before) + "^" + "~" * (place.width - 1)
    return [title, "    " + text.lstrip().replace("\t", " "), "    " + marker]
