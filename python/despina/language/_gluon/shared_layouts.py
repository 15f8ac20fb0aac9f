"""Layouts in shared memory: the offset of each element of a tile."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from despina._base.errors import NotOfferedError
from despina.language._constexpr import static_ints, unwrap
from despina.language._functions import primitive
from despina.language._gluon import pictures
from despina.language._gluon.bits import (
    Arrangement,
    Axes,
    Bases,
    Dealer,
    Images,
    Shape,
    apply,
    block_images,
    invert,
    is_power_of_2,
    powers_below,
    shape_per_block,
    union,
)
from despina.language._gluon.layouts import Layout

LONGEST_BOX_SIDE = 256
_SWIZZLES = (128, 64, 32)
_SWIZZLED_ROWS = 8


@dataclass(frozen=True, eq=False, repr=False)
class SharedLayout(Layout):
    """A layout in shared memory."""

    @property
    def _rank(self) -> int:
        raise ValueError(f"{self} is not one of Gluon's shared layouts")

    def _arrange(self, shape: Shape) -> Arrangement:
        raise ValueError(f"{self} is not one of Gluon's shared layouts")

    def _permuted(self, order: Sequence[int]) -> SharedLayout | None:
        """The layout of a view with its axes in that order, if it is of this kind."""
        return None

    def _from_contents(self, contents: Sequence[int], blocks: Images, shape: Shape) -> Arrangement:
        """`contents` has the element at each offset that is a power of two."""
        size = Axes(shape).size
        inverse = invert([*contents, *filter(None, blocks)])
        if inverse is None or len(inverse) != len(powers_below(size)):
            raise ValueError(f"{self} does not give each element of {list(shape)} one place")
        own = (1 << len(contents)) - 1
        return Arrangement(tuple(inverse[bit] & own for bit in powers_below(size)), blocks=blocks)

    def format_tensor_view(self, shape: Sequence[int]) -> str:
        """A picture of the tile, with the offset of each element."""
        extents = static_ints(shape, "an extent")
        return pictures.places(arrangement_of(self, extents), extents)

    def format_hardware_view(self, shape: Sequence[int]) -> str:
        """A line for each offset, with the coordinates of the element there."""
        extents = static_ints(shape, "an extent")
        return pictures.contents(arrangement_of(self, extents), extents)


@functools.lru_cache(maxsize=1024)
def arrangement_of(layout: SharedLayout, shape: Shape) -> Arrangement:
    if layout._rank != len(shape):
        raise ValueError(
            f"{layout} has rank {layout._rank}, so it does not fit a tile of shape {list(shape)}"
        )
    if not all(map(is_power_of_2, shape)):
        raise ValueError(
            f"a tile in shared memory needs extents that are powers of two, got {list(shape)}\n"
            "note: only the axes in front of those that the layout has may have any length"
        )
    return layout._arrange(shape)


def _permute(bases: Bases, order: Sequence[int]) -> list[list[int]]:
    return [[basis[axis] for axis in order] for basis in bases]


@dataclass(frozen=True, eq=False, repr=False)
class SwizzledSharedLayout(SharedLayout):
    """Rows along `order[0]`, whose vectors of `vec` elements change places from row to row.

    Row `r` XORs the number of each vector with `r // per_phase % max_phase`.
    """

    vec: int
    per_phase: int
    max_phase: int
    order: list[int]
    cga_layout: list[list[int]] = field(default_factory=list)

    @property
    def _rank(self) -> int:
        return len(self.order)

    def _arrange(self, shape: Shape) -> Arrangement:
        self._require_order(self.order)
        self._require_cga_layout(self.cga_layout, self._rank)
        self._require(
            all(map(is_power_of_2, (self.vec, self.per_phase, self.max_phase))),
            "powers of two for vec, per_phase and max_phase",
        )
        dealer = Dealer(shape, self.cga_layout)
        columns, rows = dealer.take_rest(self.order[:1]), dealer.take_rest(self.order[1:2])
        swizzled = (
            row ^ apply(columns, (1 << bit) // self.per_phase % self.max_phase * self.vec)
            for bit, row in enumerate(rows)
        )
        contents = [*columns, *swizzled, *dealer.take_rest(self.order[2:])]
        return self._from_contents(contents, dealer.blocks, shape)

    def _permuted(self, order: Sequence[int]) -> SharedLayout:
        axes, bases = [order.index(axis) for axis in self.order], _permute(self.cga_layout, order)
        return SwizzledSharedLayout(self.vec, self.per_phase, self.max_phase, axes, bases)


@dataclass(frozen=True, eq=False, repr=False)
class NVMMASharedLayout(SharedLayout):
    """What TMA writes and tensor cores read: slabs of rows of `swizzle_byte_width` bytes.

    The last axis is contiguous, or the first if it is `transposed`.
    """

    swizzle_byte_width: int
    element_bitwidth: int
    rank: int = 2
    transposed: bool = False
    fp4_padded: bool = False
    cga_layout: list[list[int]] = field(default_factory=list)

    @staticmethod
    @primitive
    def get_default_for(
        block_shape: Sequence[int],
        dtype: Any,
        transposed: bool = False,
        fp4_padded: bool = False,
        cga_layout: Any = None,
    ) -> NVMMASharedLayout:
        """The layout with the widest swizzle that a tile of that shape and type can have."""
        bits, bases = unwrap(dtype).primitive_bitwidth, unwrap(cga_layout) or []
        own = shape_per_block(static_ints(block_shape, "an extent"), bases)
        row = own[0 if transposed else -1]
        row_bytes = row * (2 if fp4_padded else 1) * bits // 8
        fitting = [width for width in _SWIZZLES if row_bytes % width == 0]
        width = fitting[0] if fitting and math.prod(own) // row >= _SWIZZLED_ROWS else 0
        return NVMMASharedLayout(width, bits, len(own), transposed, fp4_padded, bases)

    @property
    def _rank(self) -> int:
        return self.rank

    def _slab_width(self, extent: int) -> int:
        """In elements, for rows of that `extent`."""
        return 8 * self.swizzle_byte_width // self.element_bitwidth or min(extent, LONGEST_BOX_SIDE)

    def _arrange(self, shape: Shape) -> Arrangement:
        if self.fp4_padded:
            raise NotOfferedError("fp4_padded", "it has no products that take padded 4-bit floats")
        self._require(self.swizzle_byte_width in (0, *_SWIZZLES), "a swizzle of 0, 32, 64 or 128")
        self._require(self.element_bitwidth in (8, 16, 32, 64), "elements of 8, 16, 32 or 64 bits")
        self._require_cga_layout(self.cga_layout, self.rank)
        inner = 0 if self.transposed else self.rank - 1
        row = shape_per_block(shape, self.cga_layout)[inner]
        if row < self._slab_width(row):
            raise ValueError(
                f"{self} needs {self._slab_width(row)} elements along axis {inner}, and a block "
                f"has {row} of shape {list(shape)}\n"
                "help: NVMMASharedLayout.get_default_for(shape, dtype) gives a swizzle that fits"
            )
        dealer = Dealer(shape, self.cga_layout)
        plain = dealer.take(inner, self._slab_width(row))
        plain += dealer.take_rest([axis for axis in reversed(range(self.rank)) if axis != inner])
        plain += dealer.take_rest([inner])
        size, width = self.element_bitwidth // 8, self.swizzle_byte_width or 16
        # Each 128 bytes XOR their number into that of the 16 bytes within a row.
        contents = [
            apply(plain, offset ^ (offset * size // 128 * 16 % width // size))
            for offset in powers_below(1 << len(plain))
        ]
        return self._from_contents(contents, dealer.blocks, shape)

    def _permuted(self, order: Sequence[int]) -> SharedLayout | None:
        if list(order) != [1, 0]:
            return None
        sizes, bases = (
            (self.swizzle_byte_width, self.element_bitwidth),
            _permute(self.cga_layout, order),
        )
        return NVMMASharedLayout(*sizes, 2, not self.transposed, self.fp4_padded, bases)


@dataclass(frozen=True, eq=False, repr=False)
class SharedLinearLayout(SharedLayout):
    """Any layout without padding: for each bit of an offset, the coordinates that it XORs in."""

    offset_bases: list[list[int]]
    block_bases: list[list[int]] = field(default_factory=list)
    alignment: int = 16

    @property
    def _rank(self) -> int:
        return len([*self.offset_bases, *self.block_bases, [0]][0])

    @property
    def shape(self) -> list[int]:
        columns = zip(*self.offset_bases, *self.block_bases, strict=True)
        return [1 << union(steps).bit_length() for steps in columns]

    @staticmethod
    def _of(arrangement: Arrangement, shape: Shape) -> SharedLinearLayout | None:
        """None for a slice or a padded tile."""
        own = [bit for bit in powers_below(Axes(shape).size) if not bit & union(arrangement.blocks)]
        inverse = invert(arrangement.in_one_block().offsets)
        if inverse is None or arrangement.span != 1 << len(own):
            return None
        coordinates = Axes(shape).coordinates
        contents = [coordinates(apply(own, inverse[offset])) for offset in sorted(inverse)]
        return SharedLinearLayout(contents, [*map(coordinates, arrangement.blocks)])

    def _arrange(self, shape: Shape) -> Arrangement:
        self._require_bases("offset_bases", self.offset_bases, len(shape))
        self._require_single_bits("block_bases", self.block_bases, len(shape))
        number = Axes(shape).number
        contents, blocks = [*map(number, self.offset_bases)], tuple(map(number, self.block_bases))
        return self._from_contents(contents, blocks, shape)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class PaddedSharedLayout(SharedLayout):
    """A linear layout with unused places: so many after each interval, for each of the pairs."""

    interval_padding_pairs: list[list[int]]
    offset_bases: list[list[int]]
    cga_layout: list[list[int]]
    shape: list[int]

    def __init__(
        self,
        interval_padding_pairs: Bases,
        offset_bases: Bases,
        cga_layout: Bases | None = None,
        shape: Sequence[int] = (),
        block_bases: Bases | None = None,
    ) -> None:
        """`block_bases` is an older name for `cga_layout`."""
        vars(self).update(interval_padding_pairs=interval_padding_pairs, offset_bases=offset_bases)
        vars(self).update(cga_layout=cga_layout or block_bases, shape=shape)
        self.__post_init__()
        self.verify()

    @property
    def block_bases(self) -> list[list[int]]:
        return self.cga_layout

    @staticmethod
    @primitive
    def with_identity_for(
        interval_padding_pairs: Bases,
        shape: Sequence[int],
        order: Sequence[int],
        cga_layout: Any = (),
    ) -> PaddedSharedLayout:
        """The layout whose axes lie in `order`, from the contiguous one on."""
        extents, bases = static_ints(shape, "an extent"), unwrap(cga_layout)
        contents = Dealer(extents, bases).take_rest(static_ints(order, "an axis"))
        coordinates = [*map(Axes(extents).coordinates, contents)]
        return PaddedSharedLayout(interval_padding_pairs, coordinates, bases, extents)

    def verify(self) -> None:
        """Raises ValueError if the layout is malformed."""
        pairs = self.interval_padding_pairs
        self._require(
            pairs and all(len(pair) == 2 and all(map(is_power_of_2, pair)) for pair in pairs),
            "pairs of an interval and a padding, which are powers of two",
        )
        self._require(len({pair[0] for pair in pairs}) == len(pairs), "different intervals")
        self._require_bases("offset_bases", self.offset_bases, len(self.shape))
        self._require_cga_layout(self.cga_layout, len(self.shape))

    @property
    def _rank(self) -> int:
        return len(self.shape)

    def _arrange(self, shape: Shape) -> Arrangement:
        contents = [*map(Axes(shape).number, self.offset_bases)]
        linear = self._from_contents(contents, block_images(shape, self.cga_layout), shape)
        return linear._replace(padding=tuple((a, b) for a, b in self.interval_padding_pairs))

    def _permuted(self, order: Sequence[int]) -> SharedLayout:
        bases = (_permute(each, order) for each in (self.offset_bases, self.cga_layout))
        shape = [self.shape[axis] for axis in order]
        return PaddedSharedLayout(self.interval_padding_pairs, next(bases), next(bases), shape)
