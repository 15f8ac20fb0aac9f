"""Layouts drawn as text."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Callable, Iterator

from despina.language._gluon.bits import Arrangement, Axes, Shape, Spread, apply


def _grid(shape: Shape, describe: Callable[[int], str]) -> str:
    """A line for each row of the tile, and a gap after each matrix."""
    axes = Axes(shape)
    cells = [describe(axes.number(place)) for place in itertools.product(*map(range, shape))]
    width, length = max(map(len, cells)), shape[-1]
    rows = [cells[start : start + length] for start in range(0, len(cells), length)]
    per_matrix = math.prod(shape[-2:-1])
    return "\n".join(
        "\n" * (number > 0 and number % per_matrix == 0)
        + " ".join(cell.rjust(width) for cell in row)
        for number, row in enumerate(rows)
    )


def _holdings(spread: Spread) -> Iterator[tuple[int, int, int, int]]:
    """Each block, thread and register, with the element there."""
    parts = spread.blocks, spread.lanes + spread.warps, spread.registers
    for place in itertools.product(*(range(1 << len(part)) for part in parts)):
        block, thread, register = (apply(*pair) for pair in zip(parts, place, strict=True))
        yield place[0], place[1], place[2], block ^ thread ^ register


def _name(axes: Axes, element: int) -> str:
    return f"({','.join(map(str, axes.coordinates(element)))})"


def holders(spread: Spread, shape: Shape) -> str:
    """For each element, the threads and registers that hold it."""
    found = collections.defaultdict(list)
    for block, thread, register, element in _holdings(spread):
        found[element].append(f"B{block}:" * bool(spread.blocks) + f"T{thread}:{register}")
    return _grid(shape, lambda element: "|".join(found[element]))


def registers(spread: Spread, shape: Shape) -> str:
    """For each thread, the elements in its registers."""
    axes, lines = Axes(shape), []
    for (block, thread), held in itertools.groupby(_holdings(spread), lambda each: each[:2]):
        label = f"B{block}:" * bool(spread.blocks) + f"T{thread}:"
        lines.append(" ".join([label, *(_name(axes, each[3]) for each in held)]))
    return "\n".join(lines)


def _place(arrangement: Arrangement, element: int) -> int:
    return arrangement.padded(apply(arrangement.offsets, element) ^ arrangement.skew)


def places(arrangement: Arrangement, shape: Shape) -> str:
    """For each element, its offset."""
    return _grid(shape, lambda element: str(_place(arrangement, element)))


def contents(arrangement: Arrangement, shape: Shape) -> str:
    """For each offset in the first block, the element there."""
    axes = Axes(shape)
    found = {_place(arrangement, each): each for each in reversed(range(axes.size))}
    return "\n".join(
        f"{offset}: {_name(axes, found[offset]) if offset in found else 'padding'}"
        for offset in range(arrangement.span)
    )
