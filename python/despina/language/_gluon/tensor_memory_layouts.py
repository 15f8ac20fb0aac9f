"""How tiles lie in tensor memory, and the layouts in registers that reach them.

A place is as in `TensorMemory.h`: a lane in the upper 16 bits, and a position along it below them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from despina._base.errors import NotOfferedError
from despina.language import _types
from despina.language._constexpr import static_int, static_ints, unwrap
from despina.language._functions import primitive
from despina.language._gluon.bits import (
    WARP_SIZE,
    Axes,
    Images,
    Shape,
    Spread,
    is_power_of_2,
    powers_below,
)
from despina.language._gluon.layouts import DistributedLinearLayout, Layout

NEXT_LANE = 1 << 16
LANES, COLUMN_BYTES = 128, 4
#: Blocks of 64 rows take half of each warp's lanes, so a second one starts here.
UPPER_HALF = 16 * NEXT_LANE
#: A larger tile's places could run into the bits of the lane.
_MOST_ELEMENTS = 1 << 19
NO_CLUSTERS = "its tensor memory serves only programs of one block"
_VARIANTS = ("32x32b", "32x32b_splitn", "16x64b", "16x128b", "16x256b", "16x32bx2")


@dataclass(frozen=True, eq=False, repr=False)
class TensorMemoryLayout(Layout):
    """Blocks of 64 or 128 rows, each the result of one instruction.

    Elements are `col_stride` of their own width apart: 1 packs them, and an accumulator has one in
    each column of 32 bits.
    """

    block: list[int]
    col_stride: int
    cta_split_num: list[int] | None = None
    two_ctas: bool = False
    cga_layout: Any = None

    def _places(self, shape: Shape) -> Images:
        self._require(
            len(self.block) == 2 and self.block[0] in (64, LANES) and is_power_of_2(self.block[1]),
            "a block of 64 or 128 rows and a power of two of columns",
        )
        self._require(shape[0] >= self.block[0], f"{self.block[0]} rows or more, got {list(shape)}")
        self._require(is_power_of_2(self.col_stride), "a col_stride that is a power of two")
        axes, height, width = Axes(shape), self.block[0], min(self.block[1], shape[1])
        places = {column: column * self.col_stride for column in powers_below(width)}
        for row in powers_below(height):
            places[axes.at(0, row)] = row * NEXT_LANE * (2 if height < LANES and row >= 16 else 1)
        # Further blocks go down the rows first.
        further = [axes.at(0, height * step) for step in powers_below(shape[0] // height)]
        further += [width * step for step in powers_below(shape[1] // width)]
        starts = [width * self.col_stride << bit for bit in range(len(further))]
        places.update(zip(further, [UPPER_HALF] * (height < LANES) + starts, strict=False))
        return tuple(places[bit] for bit in powers_below(axes.size))


@dataclass(frozen=True, eq=False, repr=False)
class TensorMemoryScalesLayout(Layout):
    """The scales of `tcgen05_mma_scaled`: a row for each row or column of the result."""

    cta_split_num: list[int] | None = None
    cga_layout: Any = None
    col_stride = 1

    def _places(self, shape: Shape) -> Images:
        rows, groups = shape
        self._require(rows >= WARP_SIZE, f"{WARP_SIZE} rows or more, got {list(shape)}")
        return (
            *(each * (1 if each < 4 else rows // WARP_SIZE) for each in powers_below(groups)),
            *(each * NEXT_LANE if each < WARP_SIZE else each // 8 for each in powers_below(rows)),
        )


def places_of(layout: Any, element: _types.dtype, shape: Shape) -> Images:
    """The place of each bit of an element's number."""
    if not isinstance(layout, TensorMemoryLayout | TensorMemoryScalesLayout):
        raise TypeError(f"tensor memory needs a layout such as TensorMemoryLayout, got {layout!r}")
    is_split = max(layout.cta_split_num or [1]) > 1 or layout.cga_layout
    if is_split or getattr(layout, "two_ctas", False):
        raise NotOfferedError("tensor memory that a cluster shares", NO_CLUSTERS)
    if len(shape) != 2 or not all(map(is_power_of_2, shape)):
        raise ValueError(
            f"tensor memory holds matrices with powers of two as sides, got {[*shape]}"
        )
    if shape[0] * shape[1] > _MOST_ELEMENTS:
        raise ValueError(f"a tile of {list(shape)} is far larger than tensor memory")
    places = layout._places(shape)
    bits = 0 if element.is_ptr() else element.primitive_bitwidth
    if bits not in (8, 16, 32) or (layout.col_stride > 1 and layout.col_stride * bits != 32):
        raise ValueError(
            f"{layout} cannot hold {element}\n"
            "help: elements have 8 to 32 bits, and are either packed or one to a column of 32"
        )
    return places


def _element_at(places: Images, place: int) -> int:
    return 1 << places.index(place) if place in places else 0


def usual_spread(places: Images, element_bytes: int, warps: int) -> Spread:
    """Each thread holds a row. Where there are more threads than rows, they cut the rows up."""
    if warps < 4 or not is_power_of_2(warps):
        raise ValueError(f"tensor memory takes 4, 8 or more warps to reach, got {warps}")
    word = COLUMN_BYTES // element_bytes
    if not all(place in places for place in powers_below(word)):
        raise ValueError("each row of a tile in tensor memory must fill a column of 4 bytes")
    columns = sorted(place for place in places if word <= place < NEXT_LANE)
    threads = [_element_at(places, lane * NEXT_LANE) for lane in powers_below(LANES)]

    def halve() -> int:
        return _element_at(places, columns.pop()) if columns else 0

    threads += [halve() for _ in powers_below(warps // 4)]
    threads[4] = threads[4] or halve()
    registers = [_element_at(places, place) for place in (*powers_below(word), *columns)]
    return Spread(tuple(registers), tuple(threads[:5]), tuple(threads[5:]), ())


def reaches(spread: Spread, places: Images, element_bytes: int) -> bool:
    """Whether tensor memory can be read straight into that layout."""
    word = COLUMN_BYTES // element_bytes
    for bit, element in enumerate(spread.lanes + spread.warps):
        own = _element_at(places, NEXT_LANE << bit)
        if 1 << bit >= LANES or (NEXT_LANE << bit == UPPER_HALF and not own):
            if not element or not word <= places[element.bit_length() - 1] < NEXT_LANE:
                return False
        elif element != own:
            return False
    return True


def register_layout(
    places: Images, element_bytes: int, shape: Shape, warps: int, variant: str
) -> DistributedLinearLayout:
    if variant not in _VARIANTS:
        raise ValueError(f"instr_variant must be one of {', '.join(_VARIANTS)}, got {variant!r}")
    spread, half = usual_spread(places, element_bytes, warps), shape[1] // 2
    if variant.endswith("splitn") and spread.registers and half not in spread.registers:
        trade = {half: spread.registers[-1], spread.registers[-1]: half}
        spread = spread.through([trade.get(bit, bit) for bit in powers_below(Axes(shape).size)])
    return DistributedLinearLayout._of(spread, shape)


def in_words(places: Images, stride: int) -> Images:
    """The same places, counted in columns, for elements that each have one."""
    return tuple(place // stride if place < NEXT_LANE else place for place in places)


@primitive
def get_tmem_reg_layout(
    element_ty: _types.dtype,
    shape: Sequence[int],
    layout: Any,
    num_warps: int,
    instr_variant: str = "32x32b",
    cga_layout: Any = (),
) -> DistributedLinearLayout:
    """A layout in which such a tile is loaded and stored with no conversion.

    With `"32x32b_splitn"`, each thread holds elements of both halves of a row.
    """
    if unwrap(cga_layout):
        raise NotOfferedError("tensor memory that a cluster shares", NO_CLUSTERS)
    element, layout, extents = unwrap(element_ty), unwrap(layout), static_ints(shape, "an extent")
    places = places_of(layout, element, extents)
    return register_layout(
        in_words(places, layout.col_stride),
        element.itemsize * layout.col_stride,
        extents,
        static_int(num_warps, "num_warps"),
        unwrap(instr_variant),
    )
