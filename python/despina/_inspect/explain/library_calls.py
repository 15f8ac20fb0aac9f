"""Finds the calls, such as `tl.topk`, that become many ops and that a reader thinks of as one."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from despina._inspect.explain.report import Op, Place
from despina._inspect.explain.sources import Excerpt

_COMPOSITE = ("argsort", "bitonic_merge", "searchsorted", "softmax", "sort", "sort_by_key", "topk")
#: The ops that they are made of.
_STEPS = ("tile.reduce", "tile.scan", "tile.gather", "tile.slice", "gpu.convert_layout")

#: The function that is called at each place and column, as the compiler counts columns.
LibraryCalls = dict[tuple[Place, int], str]


def library_calls(excerpts: Iterable[Excerpt]) -> LibraryCalls:
    """A `@jit` function of the same name does no harm, since its ops are at its own lines."""
    calls: LibraryCalls = {}
    for excerpt in excerpts:
        for node in ast.walk(excerpt.definition) if excerpt.definition else ():
            if isinstance(node, ast.Call):
                name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
                if name in _COMPOSITE:
                    calls[Place(excerpt.start.file, node.lineno), node.col_offset + 1] = name
    return calls


def is_step(op: Op, calls: LibraryCalls) -> bool:
    return op.name in _STEPS and (op.place, op.details["column"]) in calls
