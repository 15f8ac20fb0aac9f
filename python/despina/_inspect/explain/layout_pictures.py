"""Draws which warp, and which thread, holds each element of a tile."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from despina._inspect.chips import WARP_SIZE
from despina._inspect.explain.markup import Markup, tag
from despina._inspect.explain.report import Layout, Tile

_COLOURS = 8
_MAP_SIDE = 176
#: In bits: the most cells along a side of the whole tile's map, and of its corner.
_MAP_CELLS = 6
_CORNER_CELLS = 4
_CELL_WIDTH, _CELL_HEIGHT = 24, 16


class Plane(NamedTuple):
    """A tile laid flat. The low `column_bits` of an element's number are its column."""

    layout: Layout
    row_bits: int
    column_bits: int
    is_folded: bool

    @classmethod
    def of(cls, tile: Tile) -> Plane:
        assert tile.layout
        long_axes = [bits for bits in tile.axis_bits if bits] or [0]
        total, columns = sum(long_axes), long_axes[-1]
        if len(long_axes) == 1:  # one long row would be too thin to see
            columns = min(total, _run_bits(tile.layout.lanes + tile.layout.warps, 0, total) + 4)
        return cls(tile.layout, total - columns, columns, len(long_axes) == 1 and columns < total)

    def cell_bits(self, images: tuple[int, ...]) -> tuple[int, int]:
        """The height and width, in bits, of the blocks within which `images` select one owner."""
        return (
            _run_bits(images, self.column_bits, self.row_bits),
            _run_bits(images, 0, self.column_bits),
        )

    def owner(self, images: tuple[int, ...], row: int, column: int) -> int:
        """The lowest index that holds the element. Each image is one bit, or zero for copies."""
        element = row << self.column_bits | column
        return sum(1 << bit for bit, image in enumerate(images) if image & element)


def _run_bits(images: tuple[int, ...], start: int, count: int) -> int:
    return next((bit for bit in range(count) if 1 << start + bit in images), count)


def warp_map(plane: Plane) -> Markup:
    """The whole tile, as far as its blocks can be told apart, coloured by warp."""
    warps = plane.layout.warps
    tall, wide = plane.cell_bits(warps)
    down, across = min(plane.row_bits - tall, _MAP_CELLS), min(plane.column_bits - wide, _MAP_CELLS)
    rows, columns = 1 << down + tall, 1 << across + wide
    longest = max(rows, columns)
    height, width = (max(_MAP_SIDE * side // longest, _MAP_SIDE // 4) for side in (rows, columns))
    step_y, step_x = height / (1 << down), width / (1 << across)

    def blocks() -> Iterator[Markup]:
        for y in range(1 << down):
            for x in range(1 << across):
                warp = plane.owner(warps, y << tall, x << wide)
                box = {"x": x * step_x, "y": y * step_y, "width": step_x, "height": step_y}
                yield tag("rect", tag("title", f"warp {warp}"), class_=_colour(warp), **box)
                if step_y >= 11 and step_x >= 20:
                    label = f"warp {warp}" if step_x >= 48 else str(warp)
                    yield tag("text", label, x=(x + 0.5) * step_x, y=(y + 0.5) * step_y)

    is_whole = down + tall == plane.row_bits and across + wide == plane.column_bits
    caption = f"Warps, over {'all' if is_whole else 'the first'} {rows} by {columns}"
    return _figure(blocks(), width, height, caption + " (folded into rows)" * plane.is_folded)


def thread_corner(plane: Plane) -> Markup:
    """The tile's first corner, with a cell for each run of elements that one thread holds."""
    threads = plane.layout.lanes + plane.layout.warps
    tall, wide = plane.cell_bits(threads)
    down = min(plane.row_bits - tall, _CORNER_CELLS)
    across = min(plane.column_bits - wide, _CORNER_CELLS)

    def cells() -> Iterator[Markup]:
        for y in range(1 << down):
            for x in range(1 << across):
                row, column = y << tall, x << wide
                thread = plane.owner(threads, row, column)
                register = plane.owner(plane.layout.registers, row, column)
                where = f"row {row}, column {column}: thread {thread}, its element {register}"
                shade = _colour(thread // WARP_SIZE) + " cell" + " again" * (register > 0)
                left, top = x * _CELL_WIDTH, y * _CELL_HEIGHT
                box = {"x": left, "y": top, "width": _CELL_WIDTH, "height": _CELL_HEIGHT}
                yield tag("rect", tag("title", where), class_=shade, **box)
                yield tag("text", str(thread), x=left + _CELL_WIDTH / 2, y=top + _CELL_HEIGHT / 2)

    caption = (
        f"Threads, over the first {1 << down + tall} by {1 << across + wide}. "
        f"A cell is {1 << tall} by {1 << wide}, and each thread's first is in full colour"
    )
    return _figure(cells(), _CELL_WIDTH << across, _CELL_HEIGHT << down, caption)


def _colour(number: int) -> str:
    return f"c{number % _COLOURS}"


def _figure(shapes: Iterator[Markup], width: int, height: int, caption: str) -> Markup:
    picture = tag("svg", shapes, width=width, height=height, role="img", aria_label=caption)
    return tag("figure", picture, tag("figcaption", caption))
