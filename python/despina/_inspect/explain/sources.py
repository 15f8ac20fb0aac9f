"""Finds the functions that a kernel was made from: its own, and those that it inlined."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from despina._base.source import SourceFunction
from despina._inspect.explain.report import Place


class Excerpt(NamedTuple):
    name: str
    start: Place
    lines: list[str]
    definition: ast.FunctionDef | None = None

    def holds(self, place: Place) -> bool:
        return place.file == self.start.file and 0 <= place.line - self.start.line < len(self.lines)

    def numbered(self) -> Iterator[tuple[Place, str]]:
        for offset, text in enumerate(self.lines):
            yield Place(self.start.file, self.start.line + offset), text


def excerpts(kernel: SourceFunction, places: Iterable[Place]) -> list[Excerpt]:
    """The kernel's function, then as many others as it takes to hold all of `places`."""
    found = [_excerpt(kernel._file, kernel._definition_lines, kernel._definition)]
    for place in sorted(set(places)):
        if not any(excerpt.holds(place) for excerpt in found):
            is_beside = place.file == kernel._file
            found.append(_around(place, kernel._file_lines if is_beside else None))
    return found


def _around(place: Place, lines: list[str] | None) -> Excerpt:
    lines = lines or linecache.getlines(place.file)
    try:
        nodes = list(ast.walk(ast.parse("".join(lines))))
    except (SyntaxError, ValueError):  # a notebook's cell need not be Python throughout
        nodes = []
    functions = [
        node
        for node in nodes
        if isinstance(node, ast.FunctionDef) and node.lineno <= place.line <= (node.end_lineno or 0)
    ]
    if functions:
        return _excerpt(place.file, lines, functions[-1])
    return Excerpt("", place, ["".join(lines[place.line - 1 : place.line]).strip()])


def _excerpt(file: str, lines: list[str], function: ast.FunctionDef) -> Excerpt:
    own = lines[function.lineno - 1 : function.end_lineno]
    indent = own[0][: function.col_offset]
    texts = [line.removeprefix(indent).rstrip().expandtabs(4) for line in own]
    return Excerpt(function.name, Place(file, function.lineno), texts, function)
