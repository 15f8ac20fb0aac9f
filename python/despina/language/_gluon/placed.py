"""The layout that a tile has, and how each op derives that of its result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from despina.language._gluon.bits import Axes, Shape, Spread, powers_below
from despina.language._gluon.layouts import (
    BlockedLayout,
    DistributedLayout,
    DistributedLinearLayout,
    SliceLayout,
    spread_of,
)


class Placed(NamedTuple):
    layout: DistributedLayout
    #: The file and line that gave the tile, or one that it came from, its layout.
    origin: str
    #: Nobody spelled it, so nobody could spell another to match. A tile that it meets is converted.
    is_derived: bool = False
    #: The axes that `[:, None]` added, though the layout was no slice.
    added_axes: Shape = ()

    def pin(self, side: str, shape: Shape) -> str:
        """The attribute that holds an op's `operand` or `result` to this layout."""
        return f"gpu.{side}_layout = {spread_of(self.layout, shape).text(shape)}"

    def _linear(self, spread: Spread, shape: Shape) -> Placed:
        return Placed(DistributedLinearLayout._of(spread, shape), self.origin, is_derived=True)

    def reshaped(self, source: Shape, shape: Shape) -> Placed:
        layout, expanded = self.layout, list(source)
        while isinstance(layout, SliceLayout) and len(expanded) < len(shape):
            expanded.insert(layout.dim, 1)
            layout = layout.parent
        if tuple(expanded) == shape:
            return self._replace(layout=layout)
        linear = self._linear(spread_of(self.layout, source), shape)
        added = tuple(axis for axis, extent in enumerate(shape) if extent == 1)
        if self.is_derived or tuple(extent for extent in shape if extent > 1) != source:
            return linear
        return linear._replace(is_derived=False, added_axes=added)

    def permuted(self, source: Shape, order: Sequence[int]) -> Placed:
        layout = self.layout
        if isinstance(layout, BlockedLayout):
            sizes, threads, warps, *bases = (
                [counts[axis] for axis in order]
                for counts in (
                    layout.size_per_thread,
                    layout.threads_per_warp,
                    layout.warps_per_cta,
                    *layout.cga_layout,
                )
            )
            axes = [order.index(axis) for axis in layout.order]
            return self._replace(layout=BlockedLayout(sizes, threads, warps, axes, bases))
        spread = spread_of(layout, source).through(Axes(source).permuted(order))
        return self._linear(spread, tuple(source[axis] for axis in order))

    def sliced(self, axis: int) -> Placed:
        return Placed(SliceLayout(axis, self.layout), self.origin, self.is_derived)

    def joined(self, half: Shape) -> Placed:
        spread = spread_of(self.layout, half).through(
            [2 * bit for bit in powers_below(Axes(half).size)]
        )
        return self._linear(spread._replace(registers=(1, *spread.registers)), (*half, 2))


def agree(operands: Sequence[Placed | None], shape: Shape, what: str) -> Placed | None:
    """The one layout of tiles that an op takes position by position."""
    known = sorted(filter(None, operands), key=lambda each: each.is_derived)
    for other in known[1:]:
        first, second = (spread_of(each.layout, shape).threads for each in (known[0], other))
        if first != second and not other.is_derived:
            raise ValueError(_disagreement(known[0], other, shape, what))
    return known[0] if known else None


def _disagreement(first: Placed, second: Placed, shape: Shape, what: str) -> str:
    if first.added_axes:
        first, second = second, first
    advice = "convert one of them, as in gl.convert_layout(y, x.type.layout)"
    if second.added_axes:
        fitting = "x.type.layout"
        for axis in reversed(second.added_axes):
            fitting = f"gl.SliceLayout({axis}, {fitting})"
        advice = f"to meet a tile `x` once it has the new axis, the other needs layout={fitting}"
    other = (
        "gained an axis, and was no slice of that" if second.added_axes else f"has {second.layout}"
    )
    return (
        f"{what} need one layout, and these tiles of shape {list(shape)} have two\n"
        f"note: one has {first.layout}, from {first.origin}\n"
        f"note: the other {other}, from {second.origin}\nhelp: {advice}"
    )


_ACCESSES = {"tile.load", "tile.store", "tile.atomic", "tile.compare_exchange"}
#: What these give, or take, is held to the author's layout. All else follows from that.
_PINNED_RESULTS = {*_ACCESSES, "tile.inline_asm", "tile.scan"} - {"tile.store"}
_PINNED_OPERANDS = {"tile.store", "tile.reduce", "tile.histogram", "tile.split"}


def derive(
    name: str, operands: Sequence[Placed | None], source: Shape, shape: Shape, axes: Sequence[int]
) -> tuple[Placed | None, list[str]]:
    """The layout of an op's results, and attributes for the op.

    `source` is the shape of its first operand, and `shape` that of its first result.
    """
    if name == "tile.dot":
        raise ValueError(
            "Gluon has no tl.dot\nhelp: use mma_v2, warpgroup_mma or gl.dot_fma, with their layouts"
        )
    if name == "tile.gather":
        return operands[1], [operands[1].pin("result", shape)] if operands[1] else []
    if name.startswith("gpu.") or name in ("tile.print", "tile.slice", "tile.item"):
        return None, []
    what = "the values that a variable may have" if name.startswith("scf.") else "the operands"
    placed = agree(operands, source, what)
    if placed is None:
        return None, []
    pins = [placed.pin("result", shape)] if name in _PINNED_RESULTS and shape else []
    pins += [placed.pin("operand", source)] if name in _PINNED_OPERANDS else []
    return _result(name, placed, source, shape, axes), pins


def _result(
    name: str, placed: Placed, source: Shape, shape: Shape, axes: Sequence[int]
) -> Placed | None:
    match name:
        case "tile.reshape":
            return placed.reshaped(source, shape)
        case "tile.permute":
            return placed.permuted(source, axes)
        case "tile.reduce":
            return placed.sliced(axes[0])
        case "tile.split":
            return placed.sliced(len(shape))
        case "tile.join":
            return placed.joined(source)
        case "tile.broadcast" if placed.is_derived:
            return None
        case "tile.histogram":
            return None
    return placed
