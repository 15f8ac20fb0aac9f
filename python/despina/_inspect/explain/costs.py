"""Estimates, from the PTX alone, how a kernel's instructions divide among its source lines."""

from __future__ import annotations

import math
import re
from collections import defaultdict

from despina._inspect.explain.ptx import places_of_lines
from despina._inspect.explain.report import Place

#: How many times a loop is taken to run.
ITERATIONS = 16
#: Roughly how many additions an SM could issue in the time of each. The first match counts.
_WEIGHTS = {
    re.compile(pattern): weight
    for pattern, weight in {
        r"ld\.param|mov\.|cvta\.": 0,
        r"(div|rem|sqrt)\.(rn|[su]\d)": 24,
        r"(div|rcp|sqrt|rsqrt|ex2|lg2|sin|cos|tanh)\.": 8,
        r"(bar|barrier|atom|red)\.": 8,
        r"(ld|st|cp)\.\S*(v4\.\w32|v2\.\w64|async\.cg)|(ld|st)matrix": 16,
        r"(ld|st|cp|shfl|redux)\.": 4,
    }.items()
}
#: How many of an instruction's multiply-adds take that time. Four warps share each `wgmma`.
_PRODUCTS_AT_ONCE = {"mma": 256, "wgmma": 4096}
_INSTRUCTION = re.compile(r"[\s{]*(?:@!?%?\w+\s+)?([a-z][\w.:]*)")


def shares_of_lines(ptx: str) -> dict[Place, float]:
    """Each line's fraction of the weighted instructions that a thread runs, the greatest first."""
    lines, costs = ptx.split("\n"), defaultdict[Place, float](float)
    loops = _loops(lines)
    for number, place in places_of_lines(ptx).items():
        depth = sum(number in loop for loop in loops)
        statements = lines[number - 1].partition("//")[0].split(";")[:-1]
        costs[place] += sum(map(_weight, statements)) * ITERATIONS**depth
    total = sum(costs.values())
    ranked = sorted(costs.items(), key=lambda item: -item[1])
    return {place: cost / total for place, cost in ranked if cost}


def _weight(statement: str) -> float:
    if not (match := _INSTRUCTION.match(statement)):
        return 0
    if shape := re.search(r"^(?:wg)?mma\S*\.m(\d+)n(\d+)k(\d+)", match[1]):
        return math.prod(map(int, shape.groups())) / _PRODUCTS_AT_ONCE[match[1].partition(".")[0]]
    return next((weight for pattern, weight in _WEIGHTS.items() if pattern.match(match[1])), 1)


def _loops(lines: list[str]) -> list[range]:
    """The lines from each of LLVM's labels to the last branch back to it, counted from 1."""
    labels: dict[str, int] = {}
    loops: dict[str, range] = {}
    for number, text in enumerate(lines, 1):
        if label := re.match(r"(\$L__BB\w+):", text):
            labels[label[1]] = number
        elif (branch := re.search(r"\bbra(?:\.uni)?\s+(\S+);", text)) and branch[1] in labels:
            loops[branch[1]] = range(labels[branch[1]], number + 1)
    return list(loops.values())
